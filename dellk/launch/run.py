"""run: start a job array, and name the tasks that failed."""

from collections.abc import Sequence
from pathlib import Path

from dellk.errors import DellkError, some
from dellk.launch.job_array import JobArray
from dellk.launch.local import run_locally
from dellk.launch.slurm import run_on_slurm
from dellk.settings.launch import LaunchSettings

_LOG_LINES, _LOGS_SHOWN = 12, 3
_TAIL_BYTES = 1 << 16


def launch(words: Sequence[str], settings: LaunchSettings, sbatch_options: Sequence[str] = ()) -> None:
    if sbatch_options and not settings.slurm:
        raise DellkError(f"{sbatch_options[0]} is no option of dellk run; for sbatch to get it, add --slurm")
    array = JobArray.parse(words)
    for task in array.tasks:
        log = array.log_of(task)
        log.parent.mkdir(parents=True, exist_ok=True)
        log.unlink(missing_ok=True)  # an old log must not speak for a task that never started
    failed = run_on_slurm(array, settings, sbatch_options) if settings.slurm else run_locally(array, settings)
    if failed:
        message = f"{len(failed)} of {len(array.tasks)} tasks failed: {some(failed, 20)}"
        for task in list(failed)[:_LOGS_SHOWN]:
            log = array.log_of(task)
            cause = f" ({failed[task]})" if failed[task] else ""
            message += f"\n--- task {task}: {log}{cause}\n{_tail(log)}"
        raise DellkError(message)


def _tail(log: Path) -> str:
    """The command's last lines, without what a site's epilogue has added below them."""
    if not log.exists():
        return "(no log: the task never started)"
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - _TAIL_BYTES, 0))
        lines = file.read().decode(errors="replace").strip().splitlines()
    ends = [number for number, line in enumerate(lines, 1) if line.startswith("# Ended (code ")]
    own_lines = lines[: max(ends, default=None)]
    return "\n".join(own_lines[-_LOG_LINES:])
