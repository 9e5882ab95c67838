"""The command of a wav.scp line: what its words tell without running it, and running it."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO

from dellk.io.audio.suffixes import AUDIO_SUFFIXES
from dellk.io.store import ledger
from dellk.io.streams import check_exit, shell

_BARE_WORDS = re.compile(r"[\w\s./:,=+@%|-]*")
_WORD = re.compile(r"""(?:[^\s'"\\|<>&;()]+|\\.|'[^']*'|"[^"]*")+|\S""")
_QUOTING = re.compile(r"""\\(.)|'([^']*)'|"([^"]*)["]""")
_NOT_PLAIN = re.compile(r"""[$`*?\[{~|]|^[&;()'"\\]$|^#""")  # the shell, or sox, would do more than pass the word on
_PROGRAM = re.compile(r"(?!(command|exec|time)$)[\w./+@-]+")  # and not a word of the shell's own
# Programs that read only the files that their arguments name. A script may read anything.
_CONVERTER = re.compile(
    "(.*/)?(bzcat|cat|faad|ffmpeg|flac|gunzip|gzip|lame|mpg123|oggdec|opusdec|shorten|sox|sph2pipe|x?zcat)"
)
_SUFFIXES = (*AUDIO_SUFFIXES, ".bz2", ".gz", ".xz", ".raw", ".pcm", ".shn")
# The words that it rules out make ffmpeg open other files.
_NAMES_NO_FILE = re.compile(
    r"(?!(concat|hls|dash|lavfi|.*movie=.*)$)([\w.+=,-]+|-[\w:]+|\d[\w:.]*|pipe:\d?|[<>]|/dev/(null|stdin|stdout))"
)


@contextmanager
def piped(command: str) -> Iterator[IO[bytes]]:
    _note_inputs(command)
    with tempfile.TemporaryFile(buffering=0) as audio, tempfile.TemporaryFile() as remarks:
        process = shell(command, stdin=subprocess.DEVNULL, stdout=audio, stderr=remarks)
        process.wait()
        remarks.seek(0)
        last_remark = remarks.read().decode(errors="replace").strip().rpartition("\n")[2]
        check_exit(command, process, last_remark[-200:])
        yield audio


def absent_from_commands(commands: Iterable[str]) -> set[str]:
    """The programs and audio files that plain pipelines name and that do not exist. No command is run."""
    programs: set[str] = set()
    absent = set()
    for command in commands:
        stages, is_plain = _stages(command.removesuffix("|"))
        if not is_plain:
            continue
        for stage in stages:
            programs.add(stage[0])
        program, *words = stages[0]
        paths = [word for word in words if "." in word and ":" not in word and _is_audio(word)]
        # Another program may look for its files elsewhere, as ssh does.
        if _CONVERTER.fullmatch(program) and paths and not os.access(paths[0], os.F_OK):
            absent.add(paths[0])
    return absent | {name for name in programs if _PROGRAM.fullmatch(name) and not shutil.which(name)}


def _stages(command: str) -> tuple[list[list[str]], bool]:
    """The words between its bars, and whether it is a plain pipeline, which the shell runs just as they stand."""
    if _BARE_WORDS.fullmatch(command):  # as nearly all are; word by word, VoxCeleb's million lines take far longer
        stages = [stage.split() for stage in command.split("|")]
        return stages, all(stages)
    stages = [[]]
    is_plain = True
    for word in _WORD.findall(command):
        if word == "|":
            stages.append([])
        else:
            stages[-1].append(_QUOTING.sub(r"\1\2\3", word))
            is_plain &= not _NOT_PLAIN.search(word)
    return stages, is_plain and all(stages)


def _note_inputs(command: str) -> None:
    """They are all known only if it is a pipeline of converters whose other words are options or audio files."""
    stages, is_plain = _stages(command)
    files = [word for stage in stages for word in stage if os.path.isfile(word)]
    for path in files:
        ledger.note_input(path)
    named = {
        word
        for stage in stages
        for word in stage[1:]
        if word in files or _is_audio(word) or not _NAMES_NO_FILE.fullmatch(word)
    }
    only_converts = is_plain and all(_CONVERTER.fullmatch(program) for program, *_ in stages)
    if not (only_converts and named and named <= set(filter(_is_audio, files))):
        ledger.note_stream()


def _is_audio(word: str) -> bool:
    return word.lower().endswith(_SUFFIXES)
