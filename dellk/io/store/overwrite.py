"""Which existing files a command may replace without --overwrite.

A file of another kind is never replaced. Nor is one that may be the last of several inputs, with the output's name
forgotten, unless the same command wrote it; a hidden note beside the file says so.
"""

import contextlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dellk.errors import DellkError
from dellk.io.kaldi.specifiers import parse_read
from dellk.io.store import ledger
from dellk.io.store.atomic import same_bytes, write_text
from dellk.io.store.kinds import AUDIO, LIST, LISTS, SCORES, TABLE, file_kind
from dellk.io.store.records import read_record, record_path
from dellk.io.store.references import content_mark

_REMEDY = "end with the name of the output, or pass --overwrite to replace this file"
_SPEAKER = "speaker"  # its recordings may be gone, so only a new enrolment from some of them replaces it


@dataclass
class Guard:
    command: str
    several: Sequence[str] = ()  # the inputs, if the command takes any number of them before its output
    overwrite: bool = False
    own: set[str] = field(default_factory=set)  # real paths that an earlier run of this step wrote

    def check_kind(self, target: str, kind: str) -> None:
        if not self._is_protected(target) or (found := _kind_of(target)) == kind:
            return
        # A text table of integers, copied from another tool, looks like a list and has no kind in its record.
        if not (kind == TABLE and file_kind(target) in LISTS and _has_kindless_record(target)):
            raise DellkError(f"{target} exists and is {_named(found)}, not {_named(kind)}; {_REMEDY}")

    def check_result(self, target: str, kind: str | None, written: str) -> None:
        """`written` holds the bytes that are about to become `target`, and tells their kind if the caller cannot."""
        if not self._is_protected(target) or same_bytes(target, written):
            return
        found = _kind_of(target)
        if kind or _family(found) != _family(file_kind(written)):
            self.check_kind(target, kind or file_kind(written))
        if not self._may_be_an_input(found):
            return
        note = _read_note(target)
        if note.get("command") != self.command or note.get("content") != content_mark(target):
            raise DellkError(
                f"{target} exists and is not known as an earlier output of {self.command}, so it may be one more "
                f"input; {_REMEDY}"
            )
        if found == _SPEAKER and not any(mark in note["inputs"] for mark in self._input_marks()):
            raise DellkError(f"{target} is a speaker who was enrolled from other recordings; {_REMEDY}")

    def note_result(self, target: str, kind: str | None) -> None:
        if self.several and self._may_be_an_input(kind := kind or file_kind(target)):
            inputs = self._input_marks() if kind == _SPEAKER else []
            note = {"command": self.command, "content": content_mark(target), "inputs": inputs}
            with ledger.untraced():
                write_text(_note_path(target), json.dumps(note))

    def _is_protected(self, target: str) -> bool:
        exempt = self.overwrite or os.path.realpath(target) in self.own
        return not exempt and os.path.isfile(target) and os.path.getsize(target) > 0

    def _may_be_an_input(self, kind: str) -> bool:
        if not self.several or kind == "record":
            return False
        last = parse_read(self.several[-1]).source
        if kind == _SPEAKER or not os.path.isfile(last) or not os.path.getsize(last):
            return not os.path.isdir(last)
        return _family(_kind_of(last)) == _family(kind) or kind == SCORES or (kind == TABLE and last.endswith(".scp"))

    def _input_marks(self) -> list[dict[str, Any]]:
        return [content_mark(path) for path in self.several if os.path.isfile(path)]


def _kind_of(path: str) -> str:
    with ledger.untraced(), contextlib.suppress(DellkError):
        if (record := read_record(path, editable=True)).kind:
            return SCORES if record.kind == SCORES else TABLE
    return file_kind(path)


def _has_kindless_record(path: str) -> bool:
    with ledger.untraced():
        return os.path.isfile(record_path(path)) and not read_record(path, editable=True).kind


def _family(kind: str) -> str:
    return LIST if kind == SCORES else kind


def _named(kind: str) -> str:
    if kind in (AUDIO, SCORES, "text") or kind.endswith(" data"):
        return kind
    article = "an" if kind[0] in "aeio" else "a"
    return f"{article} {kind}" if kind in (TABLE, LIST) or " " in kind else f"{article} {kind} file"


def _note_path(target: str) -> str:
    folder, name = os.path.split(os.path.realpath(target))
    return os.path.join(folder, f".{name[:200]}.origin")


def _read_note(target: str) -> dict[str, Any]:
    try:
        return dict(json.loads(Path(_note_path(target)).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
