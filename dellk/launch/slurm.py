"""Run a job array on Slurm.

Each task leaves its exit status in a file of its own, and those files decide. The queue is asked, seldom, only whether
tasks that have left none may still do so.
"""

import contextlib
import glob
import os
import re
import shlex
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dellk.errors import DellkError, log
from dellk.launch.job_array import JobArray
from dellk.launch.slurm_commands import Job, QueuedTask
from dellk.settings.launch import LaunchSettings

_RESERVED = re.compile(r"--(array|output|chdir|wrap|wait|test-only|quiet|hold)(=|$)|-[aoDWQH]")
_NEVER_STARTS = "DependencyNeverSatisfied"  # any other reason may pass, as when an administrator lifts a limit
_ENDED = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "REVOKED",
    "TIMEOUT",
}
_SIGNALLED = 128  # from here up a status may be that of a task that Slurm is about to requeue


@dataclass(frozen=True)
class Patience:
    """All in seconds. The time between looks is a tenth of the time waited so far, within these bounds."""

    files_every: tuple[float, float] = (0.2, 5)
    queue_every: tuple[float, float] = (5, 60)
    lag: float = 150  # for a network file system to show what a task has written
    first_answer: float = 60  # for a squeue that has never worked
    outage: float = 1800  # for one that has: a restarting controller must not end hours of work


PATIENCE = Patience()


def run_on_slurm(array: JobArray, settings: LaunchSettings, extra: Sequence[str]) -> dict[int, str]:
    """The tasks that failed, each with what is known of the cause besides its log."""
    if reserved := [option for option in extra if _RESERVED.match(option)]:
        raise DellkError(f"with sbatch's {reserved[0]}, dellk run could not follow the array; leave it out")
    threads = settings.num_threads or 1
    folder = array.log_of(array.tasks[0]).parent.absolute() / f".status.{os.urandom(6).hex()}"
    script = f"""#!/usr/bin/env bash
task=$SLURM_ARRAY_TASK_ID
{array.script(f"${{SLURM_CPUS_PER_TASK:-{threads}}}")}
folder={shlex.quote(str(folder))}
mkdir -p "$folder"
echo "$status" $(wc -c <"$log") >"$folder/$task"
exit "$status"
"""
    folder.mkdir()
    try:
        job = Job.submit([*_options(array, settings, threads), *extra], script)
        try:
            return _Follower(array, job, folder).wait()
        except KeyboardInterrupt, SystemExit:
            job.cancel()
            raise
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _options(array: JobArray, settings: LaunchSettings, threads: int) -> list[str]:
    limit = f"%{settings.max_jobs_run}" if settings.max_jobs_run else ""
    # Slurm's own remarks, such as a time limit, go to the task's log as well. A backslash turns its patterns off.
    pattern = os.devnull if "\\" in array.log else array.log.replace("%", "%%")
    options = {
        "mem": settings.mem,
        "time": settings.time,
        "partition": settings.partition,
        "gres": settings.gpu and f"gpu:{settings.gpu}",
        "cpus-per-task": threads,
        "array": f"{array.tasks[0]}-{array.tasks[-1]}{limit}",
        "job-name": Path(array.log).name.partition(".")[0],
        "output": pattern.replace(array.placeholder, "%a"),
        "open-mode": "append",
    }
    return [f"--{name}={value}" for name, value in options.items() if value]


class _Follower:
    def __init__(self, array: JobArray, job: Job, folder: Path) -> None:
        self.array, self.job, self.folder = array, job, folder
        self.statuses: dict[int, int] = {}
        self.awaited = set(array.tasks)  # their status may yet come or change, or their log is not all visible
        self.queued: list[QueuedTask] = []
        self.reasons = {"", "None"}  # for waiting, which need not be reported again
        self.started = time.monotonic()
        self.answered: float | None = None
        self.gone_since: float | None = None

    def wait(self) -> dict[int, str]:
        next_question = self.started + PATIENCE.queue_every[0]
        while True:
            self._read_statuses()
            if not self.awaited or self._nothing_more_can_come():
                break
            if time.monotonic() >= next_question:
                self._ask_queue()
                next_question = time.monotonic() + self._pause(*PATIENCE.queue_every)
            time.sleep(self._pause(*PATIENCE.files_every))
        said = {queued.task: f"Slurm says {queued.state}" for queued in self.queued}
        failed = {}
        for task in self.array.tasks:
            if self.statuses.get(task) != 0:
                cause = "" if task in self.statuses else "it left no exit status"
                failed[task] = said.get(str(task), cause)
        return failed

    def _pause(self, shortest: float, longest: float) -> float:
        return min(max((time.monotonic() - self.started) / 10, shortest), longest)

    def _read_statuses(self) -> None:
        with contextlib.suppress(OSError):  # a file server may fail for a moment
            os.utime(self.folder)  # makes an NFS client drop its cached listing
        for name in glob.glob("*", root_dir=self.folder):
            with contextlib.suppress(OSError, ValueError):
                if int(name) in self.awaited:
                    self._read_status(int(name))

    def _read_status(self, task: int) -> None:
        whole = re.fullmatch(rb"(\d+) ?(\d*)\n", (self.folder / str(task)).read_bytes())
        if not whole:
            return
        status, log_bytes = int(whole[1]), int(whole[2] or 0)
        self.statuses[task] = status
        # Once all of the log shows, what the task wrote before it is likely to show as well.
        has_arrived = not log_bytes or self.array.log_of(task).stat().st_size >= log_bytes
        if has_arrived and (status < _SIGNALLED or self.gone_since):
            self.awaited.remove(task)

    def _nothing_more_can_come(self) -> bool:
        if not self.gone_since:
            return False
        # A task that Slurm has killed writes no status, so there is little to wait for.
        killed = any(task.state not in ("COMPLETED", "FAILED") for task in self.queued)
        return time.monotonic() - self.gone_since > (PATIENCE.queue_every[0] if killed else PATIENCE.lag)

    def _ask_queue(self) -> None:
        now = time.monotonic()
        try:
            self.queued, self.answered = self.job.queued_tasks(), now
        except DellkError as error:
            limit = PATIENCE.outage if self.answered else PATIENCE.first_answer
            if now - (self.answered or self.started) > limit:
                raise DellkError(
                    f"{error}, and has for {limit:g} s. Job {self.job.number} is left in the queue; "
                    "wait for it or cancel it, and then run this again"
                ) from None
            return
        active = [task for task in self.queued if task.state not in _ENDED]
        self.gone_since = None if active else self.gone_since or now
        for task in active:
            if task.reason == _NEVER_STARTS:
                self.job.cancel()
                raise DellkError(f"job {self.job.number} can never start, and is cancelled: Slurm says {task.reason}")
            if task.reason not in self.reasons and task.state != "RUNNING":
                self.reasons.add(task.reason)
                log.info("job %s is waiting: Slurm says %s (%s)", self.job.number, task.state, task.reason)
