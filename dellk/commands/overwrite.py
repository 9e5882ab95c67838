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
from dellk.io.store import ledger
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
from dellk.runner.resume import has_started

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


def guarded(action: Callable[[], None], command: Declared, given: Mapping[str, Any]) -> Callable[[], None]:
    """Refuse the outputs that may not be replaced. The result does the action, and then leaves the notes."""
    output = given["output"]
    # The arguments of which the command takes any number.
    inputs = next((given[param.name] for param in command.params if param.nargs == -1), ())
    kinds = command.writes(given) if callable(command.writes) else command.writes
    if isinstance(kinds, str):
        kinds = {kinds}
    paths = [output]
    if command.files:
        paths = command.files(output)
    elif TABLE in kinds:
        paths = _table_files(output, inputs)
    # Each file that the command line names as an output, with the kinds that it may replace.
    main = dict.fromkeys(filter(None, paths), kinds)
    further = {given[option]: {kind} for option, kind in _OPTIONS.items() if given.get(option)}
    with_records = main if command.has_record or TABLE in kinds or SCORES in kinds else {}
    other_words = [*inputs, *(word for name, word in given.items() if name not in ("output", *_OPTIONS))]
    name = str(command.name)

    def check(path: str, expected: Collection[str]) -> None:
        found = _unexpected_kind(path, expected)
        if found and not _is_earlier_output(path, found, name, inputs):
            if path in other_words:  # --overwrite would not help
                raise DellkError(f"the output {path} is also an input; give the output another name")
            problem = f"is not known as an earlier output of {name}, so it may be one more input"
            if expected:
                problem = f"its kind is {found}, not {' or '.join(sorted(expected))}"
            raise DellkError(f"{path} exists and {problem}; {_REMEDY}")
        if path in with_records and _unexpected_kind(record_path(path), {"record"}):
            raise DellkError(f"{record_path(path)} exists, and the record of {path} would replace it; {_REMEDY}")

    def noted_action() -> None:
        action()
        written = ledger.current()[-1].outputs
        with ledger.untraced():
            for path, expected in (main | further).items():
                if path in written and (found := _unexpected_kind(path, expected)):
                    marks = [mark_of(source) for source in inputs if found == _SPEAKER and os.path.isfile(source)]
                    note = {"command": name, "content": mark_of(path), "inputs": marks}
                    write_text(hidden_beside(path, "origin"), json.dumps(note))

    if not given["overwrite"]:
        is_rerun = given["resume"] and has_started(name, output)  # the main output is then known to be this step's
        for path, expected in (further if is_rerun else main | further).items():
            check(path, expected)
    return noted_action


def _is_earlier_output(path: str, kind: str, command: str, inputs: Sequence[str]) -> bool:
    try:
        note = json.loads(Path(hidden_beside(path, "origin")).read_bytes())
        if note["command"] != command or not matches(path, note["content"]):
            return False
        files = filter(os.path.isfile, inputs)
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
