"""sbatch, squeue and scancel, whatever a site's wrappers and a user's variables make them print."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from dellk.errors import DellkError, log

_ANSWER_SECONDS = 120
_FILTERS = ("SQUEUE_", "SCANCEL_", "SBATCH_WAIT=")  # variables that would hide the array, or block
_SUBMITTED = re.compile(r"^(?:Submitted batch job )?(\d+)(?:(?:;| on cluster )(\S+))?\s*$", re.MULTILINE)


@dataclass(frozen=True)
class QueuedTask:
    """One line of squeue."""

    task: str  # a number, or a range in brackets
    state: str
    reason: str


@dataclass(frozen=True)
class Job:
    number: str
    where: list[str]  # the option that names its cluster, if sbatch named one

    @classmethod
    def submit(cls, options: Sequence[str], script: str) -> Job:
        for program in ("sbatch", "squeue"):
            if not shutil.which(program):
                raise DellkError(f"{program} is not on the PATH; run this on a Slurm submit host, or without --slurm")
        answer = _call(["sbatch", "--parsable", *options], script, seconds=None)  # it waits while the queue is full
        if not (found := _SUBMITTED.findall(answer)):
            raise DellkError(
                f"sbatch gave no job id, but {answer[-300:]!r}; look for the job with squeue and cancel it"
            )
        number, cluster = found[-1]
        return cls(number, [f"--clusters={cluster}"] if cluster else [])

    def queued_tasks(self) -> list[QueuedTask]:
        """None are left some minutes after the array has ended."""
        options = ["--noheader", "--all", "--states=all", "--format=%i %T %r", f"--jobs={self.number}"]
        try:
            answer = _call(["squeue", *self.where, *options])
        except DellkError as error:
            if "Invalid job id" in str(error):
                return []
            raise
        line = rf"^ *{self.number}(?:_(\S+)|\b) *(\S*) *(.*)"
        return [QueuedTask(*fields) for fields in re.findall(line, answer, re.MULTILINE)]

    def cancel(self) -> None:
        try:
            _call(["scancel", *self.where, self.number])
        except DellkError as error:
            log.warning("%s; cancel job %s by hand", error, self.number)


def _call(command: list[str], stdin: str = "", seconds: float | None = _ANSWER_SECONDS) -> str:
    environment = {name: value for name, value in os.environ.items() if not f"{name}=".startswith(_FILTERS)}
    try:
        done = subprocess.run(
            command, input=stdin, capture_output=True, errors="surrogateescape", env=environment, timeout=seconds
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise DellkError(f"{command[0]} failed: {error}") from None
    if done.returncode:
        raise DellkError(f"{command[0]} failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout
