"""Run the command of a wav.scp line, and tell the ledger which files it reads if that can be known."""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from dellk.io.audio.suffixes import AUDIO_SUFFIXES
from dellk.io.store import ledger
from dellk.io.streams import check_exit, shell

# Programs that read only the files that their arguments name. A script may read anything.
_CONVERTERS = re.compile(
    "bzcat|cat|faad|ffmpeg|flac|gunzip|gzip|lame|mpg123|oggdec|opusdec|shorten|sox|sph2pipe|x?zcat"
)
_PACKED_SUFFIXES = {".bz2", ".gz", ".xz", ".raw", ".pcm", ".shn"}
_EXPANDED = re.compile(r"[$`*?\[{~|]")  # by the shell, or by sox
_NAMES_NO_FILE = re.compile(r"[\w.+=,-]+|-[\w:]+|\d[\w:.]*|pipe:\d?|[<>]|/dev/(null|stdin|stdout)")
_OPENS_OTHER_FILES = re.compile(r"concat|hls|dash|lavfi|.*movie=.*")  # in ffmpeg


@contextmanager
def piped(command: str) -> Iterator[IO[bytes]]:
    if not _note_inputs(command):
        ledger.note_stream()
    with tempfile.TemporaryFile(buffering=0) as audio, tempfile.TemporaryFile() as remarks:
        process = shell(command, stdin=subprocess.DEVNULL, stdout=audio, stderr=remarks)
        process.wait()
        remarks.seek(0)
        check_exit(command, process, remarks.read().decode(errors="replace").strip().rpartition("\n")[2][-200:])
        yield audio


def _note_inputs(command: str) -> bool:
    """Whether those were all: the command is a pipeline of converters whose other words are options or audio files."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = list(lexer)
    except ValueError:
        return False
    known, has_audio = True, False
    for before, word in zip(["|", *words], words, strict=False):
        is_audio = os.path.splitext(word)[1].lower() in AUDIO_SUFFIXES | _PACKED_SUFFIXES
        if is_file := os.path.isfile(word):
            ledger.note_input(word)
        if before == "|":
            known &= bool(_CONVERTERS.fullmatch(os.path.basename(word))) and not _EXPANDED.search(word)
        elif is_file or is_audio:
            known &= is_file and is_audio and not _EXPANDED.search(word)
            has_audio = True
        elif word != "|":
            known &= bool(_NAMES_NO_FILE.fullmatch(word)) and not _OPENS_OTHER_FILES.fullmatch(word)
    return known and has_audio
