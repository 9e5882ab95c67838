"""An experiment's folder: its lock, its variants, and the commands that run in it.

The shell recipes get their locks and variants from here too, through `lock-experiment`.
"""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from dellk.errors import DellkError
from dellk.io.store import ledger
from dellk.io.store.locks import lock

_DELLK = [sys.executable, "-P", "-m", "dellk"]  # with -P, no file in the working folder is imported
_LOG_LINES = 30


def plain_path(path: str | os.PathLike[str]) -> str:
    """DATA or EXP, which must not look like an option or a table specifier to the commands that get it."""
    text = re.sub(r"(?<=.)/+$", "", os.fspath(path))
    return f"./{text}" if re.match(r"[-|]|[a-z,]+:", text) else text


def check_for_launcher(folder: str, launcher: str) -> None:
    if found := re.search(r"JOB|\{}", folder):
        raise DellkError(f"EXP must not contain {found[0]}, which stands for a part of the name of a task's output")
    if not re.match(r"(.*/)?dellk run( |$)", launcher) and re.search(r"[^\w./+,=@-]", folder):
        raise DellkError(f"{launcher} may pass EXP through a shell; choose an EXP without spaces or special characters")


def take_lock(folder: str, descriptor: int) -> None:
    """`descriptor` is that of the open file log/lock."""
    for _ in range(20):  # the steps of a run that was just killed may take a moment to end
        if lock(descriptor, wait=False):
            return
        time.sleep(0.1)
    raise DellkError(f"another run is working in {folder}; wait for it, or give another EXP")


class Experiment:
    def __init__(self, folder: str, settings: Mapping[str, object], threads: int = 1, recipe: str = "best") -> None:
        """`settings` are those that make a variant if they differ from the first finished run's."""
        self.folder, self._threads, self._recipe = folder, threads, recipe
        self.settings = {name: str(value) for name, value in settings.items()}
        self._first_run = self.settings
        stored = Path(folder, "settings")
        if stored.is_file():
            heading, *lines = os.fsdecode(stored.read_bytes()).split("\n")
            if heading != f"# {recipe}":
                raise DellkError(f"{folder} belongs to the recipe {heading[2:]}; give this one another EXP")
            self._first_run = self.settings | dict(line.split("=", 1) for line in lines if "=" in line)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        os.makedirs(f"{self.folder}/log", exist_ok=True)
        with open(f"{self.folder}/log/lock", "a") as file, ledger.untraced():  # each step traces its own files
            take_lock(self.folder, file.fileno())
            yield

    def variant(self, *names: str) -> str:
        """+name=value for each setting that differs. It ends a stage's folder, so variants share earlier stages."""
        suffix = ""
        for name in names:
            value = self.settings[name]
            if value != self._first_run[name]:
                is_plain = re.fullmatch(r"[a-z0-9.]{1,20}", value.lower())
                label = value.lower() if is_plain else zlib.crc32(os.fsencode(value))
                suffix += f"+{name}={label}"
        return suffix

    def settings_text(self) -> str:
        lines = "".join(f"{name}={value}\n" for name, value in self._first_run.items())
        return f"# {self._recipe}\n{lines}"

    def run(self, name: str, command: str, *words: str) -> None:
        """A dellk command that does nothing if its output is up to date. Its messages go to log/NAME.log."""
        self._call(name, [*_DELLK, command, "--resume", f"--threads={self._threads}", *words])

    def run_array(self, name: str, launcher: str, jobs: int, command: list[str], output: str) -> None:
        """As `run`, in shards. JOB in the output stands for a shard's number."""
        if jobs == 1 and launcher == "dellk run":
            self.run(name, *command, output.replace("JOB", "1"))
            return
        # A script, as Kaldi's launchers pass their words through a shell and replace JOB wherever it stands.
        start = shlex.join([*_DELLK, *command, "--resume"])
        shard = '"$1"'.join(map(shlex.quote, output.split("JOB")))
        stem = f"{self.folder}/log/{name}"
        Path(f"{stem}.sh").write_text(f'cd {shlex.quote(os.getcwd())} && exec {start} --job "$1/{jobs}" {shard}\n')
        launch = launcher.split()
        if launch[0] == "dellk":
            launch[:1] = _DELLK
        self._call(name, [*launch, f"JOB=1:{jobs}", f"{stem}.JOB.log", "sh", f"{stem}.sh", "JOB"])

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
