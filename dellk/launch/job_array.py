"""Kaldi's `JOB=1:N log command` convention."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dellk.errors import DellkError

_OPERATORS = {"|", "||", "&&", ";", "<", ">", ">>", "2>", "2>>", "2>&1"}
_MAX_TASKS = 100_000
_NO_PLACEHOLDER = "\0"  # no word of a command can hold it


@dataclass(frozen=True)
class JobArray:
    placeholder: str
    tasks: range
    log: str
    command: Sequence[str]

    @classmethod
    def parse(cls, words: Sequence[str]) -> JobArray:
        # BSD's wc pads its count, so scripts give `JOB=1:   8`.
        span = re.fullmatch(r"([A-Za-z_]\w*)=(\d{1,9})(?:: *(\d{1,9}))?", words[0]) if words else None
        rest = words[1:] if span else words
        if len(rest) < 2 or (not span and re.match(r"\w+=", rest[0])):
            raise DellkError("expected [JOB=1:N] LOG COMMAND...")
        log, *command = rest
        placeholder, first, last = span.groups() if span else (_NO_PLACEHOLDER, "1", "1")
        tasks = range(int(first), int(last or first) + 1)
        if not 0 < len(tasks) <= _MAX_TASKS or 0 in tasks:
            raise DellkError(f"{words[0]} must count upwards from 1 or more, with at most {_MAX_TASKS} tasks")
        if len(tasks) > 1 and placeholder not in log:
            raise DellkError(f"the log name {log} must contain {placeholder}, or the tasks would share one log")
        return cls(placeholder, tasks, log, command)

    def log_of(self, task: int) -> Path:
        return Path(self.log.replace(self.placeholder, str(task)))

    def script(self, threads: str) -> str:
        """Bash that runs task number $task, and sets $status and $log. `threads` is shell code.

        Words stay text, except for the shell operators that stand alone.
        """

        def quoted(word: str) -> str:
            parts = word.split(self.placeholder)
            return '"$task"'.join(map(shlex.quote, parts))

        command = " ".join(word if word in _OPERATORS else quoted(word) for word in self.command)
        return f"""log={quoted(self.log)}
exec >>"$log" 2>&1 </dev/null
printf '# %s\\n' {quoted(" ".join(self.command))} "Started on $(uname -n) at $(date)"
export OMP_NUM_THREADS={threads}
(set -o pipefail; {command})
status=$?
printf '\\n# Ended (code %d) at %s, after %d seconds\\n' "$status" "$(date)" "$SECONDS"
"""
