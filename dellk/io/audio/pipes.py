"""The command of a wav.scp line: what its words tell without running it, and running it."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import IO

from dellk.io.audio.suffixes import AUDIO_SUFFIXES
from dellk.io.store import ledger
from dellk.io.streams import check_exit, shell

# Around the name of the first stage's first file, unless that is quoted.
_STEM = re.compile(r"([^ |]*+[^|.]* )([0-9A-Za-z_./@+,\xa1-\uffff-]+)(\.[0-9A-Za-z]+[ |].*)")
_ANY_STEM = "\0"
_PICKS_FROM_1 = re.compile(r"(?:sph2pipe.* -c ?|remix )(\d)")
_PICKS_FROM_0 = re.compile(r"(?:-map_channel \d\.\d\.|-map 0:a:|channelmap=)(\d)")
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


def inspect_pipe(source: str) -> tuple[frozenset[str], str, int | None]:
    """Of a plain pipeline: its programs, the first audio file that it converts, and which channel.

    The file is empty if the words do not tell it, and the channel is None if there are several files.
    """
    match = _STEM.match(source)
    if not match:
        return _inspected(source)
    # A corpus's commands differ only in their files. Word by word, VoxCeleb's million would take far longer.
    before, stem, after = match.groups()
    programs, file, channel = _inspected(f"{before}{_ANY_STEM}{after}")
    return programs, file.replace(_ANY_STEM, stem), channel


@lru_cache
def _inspected(source: str) -> tuple[frozenset[str], str, int | None]:
    stages, is_plain = _stages(source.removesuffix("|"))
    if not is_plain:
        return frozenset(), "", None
    programs = frozenset(stage[0] for stage in stages if _PROGRAM.fullmatch(stage[0]))
    program, *words = stages[0]
    files = [word for word in words if ":" not in word and _is_audio(word)]
    if not (files and _CONVERTER.fullmatch(program)):  # another may look for its files elsewhere, as ssh does
        return programs, "", None
    if len(files) > 1:
        return programs, files[0], None
    if picked := _PICKS_FROM_1.search(source):
        return programs, files[0], int(picked[1]) - 1
    picked = _PICKS_FROM_0.search(source)
    return programs, files[0], int(picked[1]) if picked else 0


def _stages(command: str) -> tuple[list[list[str]], bool]:
    """The words between its bars, and whether it is a plain pipeline, which the shell runs just as they stand."""
    stages: list[list[str]] = [[]]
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
