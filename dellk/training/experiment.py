"""An experiment's folder: its lock, its variants, and the commands that run in it."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from dellk.errors import DellkError
from dellk.io.store.locks import lock

_RECIPE = "# best"  # the first line of EXP/settings
_DELLK = [sys.executable, "-m", "dellk"]
_LOG_LINES = 30


class Experiment:
    def __init__(self, folder: str, settings: dict[str, object], threads: int) -> None:
        """`settings` are those that make a variant if they differ from the first finished run's."""
        self.folder, self._threads = folder, threads
        self._settings = {name: str(value) for name, value in settings.items()}
        self._first_run = self._settings
        if os.path.isfile(path := f"{folder}/settings"):
            recipe, *lines = Path(path).read_text().splitlines() or [""]
            if recipe != _RECIPE:
                raise DellkError(f"{folder} belongs to the recipe {recipe[2:]}; give this one another EXP")
            self._first_run = self._settings | dict(line.split("=", 1) for line in lines if "=" in line)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        os.makedirs(f"{self.folder}/log", exist_ok=True)
        with open(f"{self.folder}/log/lock", "a") as file:
            if not lock(file, wait=False):
                raise DellkError(f"another run is working in {self.folder}; wait for it, or give another EXP")
            yield

    def variant(self, *names: str) -> str:
        """+name=value for each setting that differs. It ends a stage's folder, so variants share earlier stages."""
        suffix = ""
        for name in names or self._settings:
            if (value := self._settings[name]) != self._first_run[name]:
                is_plain = re.fullmatch(r"[a-z0-9.]{1,20}", value.lower())
                suffix += f"+{name}={value.lower() if is_plain else zlib.crc32(value.encode())}"
        return suffix

    def settings_text(self) -> str:
        return "".join([f"{_RECIPE}\n", *(f"{name}={value}\n" for name, value in self._first_run.items())])

    def run(self, name: str, command: str, *words: str) -> None:
        """A dellk command that does nothing if its output is up to date. Its messages go to log/NAME.log."""
        self._call(name, [*_DELLK, command, "--resume", f"--threads={self._threads}", *words])

    def run_array(self, name: str, launcher: str, jobs: int, command: str, *words: str) -> None:
        """As `run`, in shards. JOB in the words stands for a shard's number."""
        if jobs == 1 and launcher == "dellk run":
            return self.run(name, command, *words[:-1], words[-1].replace("JOB", "1"))
        # A script, as Kaldi's launchers pass their words through a shell and replace JOB wherever it stands.
        output = '"$1"'.join(map(shlex.quote, words[-1].split("JOB")))
        line = f'{shlex.join([*_DELLK, command, "--resume", *words[:-1]])} --job "$1/{jobs}" {output}'
        script = Path(f"{self.folder}/log/{name}.sh")
        script.write_text(f"cd {shlex.quote(os.getcwd())} && exec {line}\n")
        program, *options = launcher.split()
        array = [f"JOB=1:{jobs}", f"{self.folder}/log/{name}.JOB.log", "sh", str(script), "JOB"]
        return self._call(name, [*(_DELLK if program == "dellk" else [program]), *options, *array])

    def _call(self, name: str, words: Sequence[str]) -> None:
        path = Path(f"{self.folder}/log/{name}.log")
        with path.open("wb") as log, subprocess.Popen(words, stdout=log, stderr=log) as process:
            try:
                status = process.wait()
            finally:
                process.terminate()  # if this program is stopped, so that the other cleans up and stops too
        if status:
            tail = "\n".join(path.read_text(errors="replace").splitlines()[-_LOG_LINES:])
            raise DellkError(f"the step {name} failed. Its log, {path}, ends in:\n{tail}")
