"""run: Kaldi's `JOB=1:N log command` convention, on this machine or as a Slurm job array."""

import contextlib
import os
import re
import shlex
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from dellk.errors import DellkError, some
from dellk.parallel import granted_cores
from dellk.settings.launch import LaunchSettings

_OPERATORS = {"|", "||", "&&", ";", "<", ">", ">>", "2>", "2>&1"}
_MAX_TASKS = 100_000
_LOG_LINES, _LOGS_SHOWN = 12, 3
_LOG_GRACE_SECONDS = 15  # a network file system may show a finished task's log late


@dataclass(frozen=True)
class Array:
    placeholder: str | None
    tasks: range
    log: str
    command: Sequence[str]

    @classmethod
    def parse(cls, words: Sequence[str]) -> "Array":
        span = re.fullmatch(r"([A-Za-z_]\w*)=(\d{1,9})(?::(\d{1,9}))?", words[0]) if words else None
        rest = words[bool(span) :]
        if len(rest) < 2 or (not span and re.match(r"\w+=", rest[0])):
            raise DellkError("expected [JOB=1:N] LOG COMMAND...")
        tasks = range(int(span[2]), int(span[3] or span[2]) + 1) if span else range(1, 2)
        if not 0 < len(tasks) <= _MAX_TASKS or not tasks[0]:
            raise DellkError(f"{words[0]} must count upwards from 1 or more, with at most {_MAX_TASKS} tasks")
        if span and len(tasks) > 1 and span[1] not in rest[0]:
            raise DellkError(f"the log name {rest[0]} must contain {span[1]}, or the tasks would share one log")
        return cls(span and span[1], tasks, rest[0], rest[1:])

    def log_of(self, task: int) -> Path:
        return Path(self.log.replace(self.placeholder, str(task)) if self.placeholder else self.log)

    def script(self, threads: int) -> str:
        """Bash that runs task number $task. Words stay text, except for the shell operators that stand alone."""

        def quoted(word: str) -> str:
            parts = word.split(self.placeholder) if self.placeholder else [word]
            return '"$task"'.join(shlex.quote(part) if part or not word else "" for part in parts)

        command = " ".join(word if word in _OPERATORS else quoted(word) for word in self.command)
        return f"""exec >>{quoted(self.log)} 2>&1 </dev/null
printf '# %s\\n' {quoted(" ".join(self.command))} "Started on $(uname -n) at $(date)"
export OMP_NUM_THREADS={threads}
(set -o pipefail; {command})
status=$?
printf '\\n# Ended (code %d) at %s, after %d seconds\\n' "$status" "$(date)" "$SECONDS"
exit "$status"
"""


def launch(words: Sequence[str], settings: LaunchSettings) -> None:
    array = Array.parse(words)
    for task in array.tasks:
        array.log_of(task).parent.mkdir(parents=True, exist_ok=True)
        array.log_of(task).unlink(missing_ok=True)  # an old log must not vouch for a task that never started
    failed = _on_slurm(array, settings) if settings.slurm else _locally(array, settings)
    if failed:
        ends = "".join(
            f"\n--- task {task}: {array.log_of(task)}\n{_tail(array.log_of(task))}" for task in failed[:_LOGS_SHOWN]
        )
        raise DellkError(f"{len(failed)} of {len(array.tasks)} tasks failed: {some(failed, 20)}{ends}")


def _locally(array: Array, settings: LaunchSettings) -> list[int]:
    cores = granted_cores()
    at_once = min(len(array.tasks), settings.max_jobs_run or max(cores // (settings.num_threads or 1), 1))
    # Each task's process group is ended when its pipe closes: on an interrupt, and even if this process is killed.
    lifeline, held_end = os.pipe()
    script = f"(read -r -u {lifeline}; kill -TERM 0) >/dev/null 2>&1 &\ntrap 'kill $!' EXIT\n"
    script += array.script(settings.num_threads or max(cores // at_once, 1))

    def run_task(task: int) -> int:
        return subprocess.call(["bash", "-c", f"task={task}\n{script}"], pass_fds=[lifeline], process_group=0)

    pool = ThreadPoolExecutor(at_once)
    try:
        return [task for task, status in zip(array.tasks, pool.map(run_task, array.tasks), strict=True) if status]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        os.close(held_end)
        pool.shutdown()
        os.close(lifeline)


def _on_slurm(array: Array, settings: LaunchSettings) -> list[int]:
    threads = settings.num_threads or 1
    limit = f"%{settings.max_jobs_run}" if settings.max_jobs_run else ""
    options = {"mem": settings.mem, "time": settings.time, "partition": settings.partition, "cpus-per-task": threads}
    options |= {
        "array": f"{array.tasks[0]}-{array.tasks[-1]}{limit}",
        "job-name": Path(array.log).name.partition(".")[0],
    }
    # Slurm's own remarks, such as a time limit, go to the task's log as well.
    pattern = array.log.replace("%", "%%")
    options |= {
        "output": pattern.replace(array.placeholder, "%a") if array.placeholder else pattern,
        "open-mode": "append",
    }
    flags = [f"--{name}={value}" for name, value in options.items() if value]
    script = "#!/usr/bin/env bash\ntask=$SLURM_ARRAY_TASK_ID\n" + array.script(threads)
    job = _slurm("sbatch", "--parsable", *flags, stdin=script).partition(";")[0]
    try:
        pause = 0.2
        while _is_queued(job):
            time.sleep(pause := min(pause * 1.1, 15))
    except BaseException:
        with contextlib.suppress(DellkError):
            _slurm("scancel", job)
        raise
    deadline = time.monotonic() + _LOG_GRACE_SECONDS
    while any(_status(array.log_of(task)) is None for task in array.tasks) and time.monotonic() < deadline:
        time.sleep(0.5)
    return [task for task in array.tasks if _status(array.log_of(task)) != 0]


def _is_queued(job: str) -> bool:
    try:
        return bool(_slurm("squeue", "--noheader", "--format=%i", f"--jobs={job}"))
    except DellkError as error:
        return "Invalid job id" not in str(error)  # a busy controller must not end hours of work


def _slurm(*command: str, stdin: str = "") -> str:
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, errors="surrogateescape")
    except FileNotFoundError:
        raise DellkError(
            f"{command[0]} is not on the PATH; run this on a Slurm submit host, or without --slurm"
        ) from None
    if done.returncode:
        raise DellkError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout.strip()


def _tail(log: Path) -> str:
    if not log.exists():
        return "(no log: the task never started)"
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - 8192, 0))
        return "\n".join(file.read().decode(errors="replace").strip().splitlines()[-_LOG_LINES:])


def _status(log: Path) -> int | None:
    ended = re.findall(r"^# Ended \(code (\d+)\)", _tail(log), re.MULTILINE)
    return int(ended[-1]) if ended else None
