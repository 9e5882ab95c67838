"""Which existing files a command may replace without --overwrite. This is decided before the command starts.

A command may replace a file of the kind that it writes, and its own earlier output. Where the kind does not show that
a file is that output, a hidden note beside the file does.
"""

import contextlib
import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import click

from dellk.errors import DellkError
from dellk.io.kaldi.specifiers import parse_write
from dellk.io.store.atomic import hidden_beside, is_output_stream, write_text
from dellk.io.store.fingerprints import mark_of, matches
from dellk.io.store.kinds import (
    LIST,
    LISTS,
    PICTURE,
    SCORES,
    TABLE,
    file_kind,
)
from dellk.io.store.records import find_record, record_path

_SPEAKER = "speaker"  # the audio may be gone, so only a new enrolment from some of it replaces a speaker

_OPTIONS = {"det": PICTURE, "decisions": LIST}  # those that name a further output
_REMEDY = "end with the name of the output, or pass --overwrite to replace this file"


class Declared(Protocol):
    """What `@command` says of a command."""

    name: str | None
    params: list[click.Parameter]
    writes: str | Collection[str] | Callable[[Mapping[str, Any]], Collection[str]]
    files: Callable[[str], list[str | None]] | None
    has_record: bool


class Outputs:
    """The files that a command line names as outputs, each with the kinds that it may replace."""

    def __init__(self, command: Declared, given: Mapping[str, Any]) -> None:
        self.command = command.name
        # The arguments of which the command takes any number.
        self.inputs = next((given[param.name] for param in command.params if param.nargs == -1), ())
        kinds = command.writes(given) if callable(command.writes) else command.writes
        if isinstance(kinds, str):
            kinds = {kinds}
        paths = [given["output"]]
        if command.files:
            paths = command.files(given["output"])
        elif TABLE in kinds:
            paths = _table_files(given["output"], self.inputs)
        self.main = dict.fromkeys(filter(None, paths), kinds)
        self.further = {given[option]: {kind} for option, kind in _OPTIONS.items() if given.get(option)}
        self.has_records = command.has_record or TABLE in kinds or SCORES in kinds
        self.other_words = [*self.inputs, *(word for name, word in given.items() if name not in ("output", *_OPTIONS))]

    def check(self, is_rerun: bool) -> None:
        """In a rerun of a --resume step the main output is known to be that step's."""
        files = self.further if is_rerun else self.main | self.further
        for path, kinds in files.items():
            found = _unexpected_kind(path, kinds)
            if found and not self._is_earlier_output(path, found):
                if path in self.other_words:  # --overwrite would not help
                    raise DellkError(f"the output {path} is also an input; give the output another name")
                problem = f"is not known as an earlier output of {self.command}, so it may be one more input"
                if kinds:
                    problem = f"its kind is {found}, not {' or '.join(sorted(kinds))}"
                raise DellkError(f"{path} exists and {problem}; {_REMEDY}")
            if self.has_records and path in self.main and _unexpected_kind(record_path(path), {"record"}):
                raise DellkError(f"{record_path(path)} exists, and the record of {path} would replace it; {_REMEDY}")

    def note(self, written: Collection[str]) -> None:
        for path, kinds in (self.main | self.further).items():
            if path in written and (found := _unexpected_kind(path, kinds)):
                inputs = [mark_of(source) for source in self.inputs if found == _SPEAKER and os.path.isfile(source)]
                note = {"command": self.command, "content": mark_of(path), "inputs": inputs}
                write_text(hidden_beside(path, "origin"), json.dumps(note))

    def _is_earlier_output(self, path: str, kind: str) -> bool:
        try:
            note = json.loads(Path(hidden_beside(path, "origin")).read_bytes())
            if note["command"] != self.command or not matches(path, note["content"]):
                return False
            files = filter(os.path.isfile, self.inputs)
            if kind == _SPEAKER and not any(matches(source, mark) for source in files for mark in note["inputs"]):
                raise DellkError(f"{path} is a speaker who was enrolled from other audio files; {_REMEDY}")
        except OSError, ValueError, TypeError, KeyError, AttributeError:
            return False
        return True


def _table_files(output: str, inputs: Sequence[str]) -> list[str | None]:
    """{} in the output stands for the name of each input."""
    targets = [output.replace("{}", Path(source).stem) for source in inputs] or [output]
    return [path for spec in map(parse_write, targets) for path in (spec.scp, spec.ark)]


def _unexpected_kind(path: str, expected: Collection[str]) -> str | None:
    """The kind of the file at `path`, if there is one and it is not as expected."""
    if is_output_stream(path) or not os.path.isfile(path) or not os.path.getsize(path):
        return None
    found = file_kind(path)
    # A text table of integers, or an scp of whole files, looks like a list.
    if found in LISTS:
        with contextlib.suppress(DellkError):
            if record := find_record(path, editable=True):
                found = SCORES if record.kind == SCORES else TABLE
    return None if found in expected else found
