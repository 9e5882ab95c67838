"""The record beside each output, which says what made it, so that artefacts that do not belong together are refused."""

import json
import operator
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dellk import __version__
from dellk.errors import DellkError
from dellk.io.store import ledger, old_marks
from dellk.io.store.atomic import write_text
from dellk.io.store.fingerprints import Mark, hash_file, matches
from dellk.io.store.lineage import Lineage, common_lineage, completed
from dellk.io.store.references import FileRef, StageRef, as_json
from dellk.io.streams import is_stream

FORMAT_VERSION = 4

_SAMPLES, _SAMPLE_BYTES = 8, 4096


@dataclass
class Record:
    kind: str | None = None  # features, statistics, vectors, models or scores; None for other tools' tables
    lineage: Lineage = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    job: Sequence[int] | None = None
    failed: dict[str, str] = field(default_factory=dict)  # key -> why it was skipped, here or upstream
    stages: list[StageRef] = field(default_factory=list)  # what made it, in order
    files: dict[str, FileRef] = field(default_factory=dict)  # other files that it depends on, by their role

    def derived(self, kind: str, job: tuple[int, int] | None = None, **lineage: Any) -> Record:
        """The record of an output made from this input. What is made from a whole shard is a shard too."""
        return Record(kind, self.lineage | lineage, {}, job or self.job, dict(self.failed), list(self.stages))

    @classmethod
    def from_json(cls, body: dict[str, Any], folder: str) -> Record:
        """Version 1 has no stages and no files."""
        stages = [StageRef.from_json(stage, folder) for stage in body.get("stages", [])]
        files = {role: FileRef.from_json(file, folder) for role, file in body.get("files", {}).items()}
        lineage = completed(body["lineage"])
        if body["kind"] == "vectors":
            lineage.setdefault("transform", "none")
        return cls(body["kind"], lineage, dict(body["settings"]), body["job"], dict(body["failed"]), stages, files)


def record_path(path: str) -> str:
    return os.path.realpath(path) + ".json"


def write_record(path: str, record: Record, content_path: str) -> str:
    """`content_path` holds the bytes that are about to become `path`. Returns their fingerprint."""
    with ledger.untraced():
        content = _outline(content_path) | {"xxh3": hash_file(content_path)}
    write_json(record_path(path), "record", as_json(record, os.path.dirname(record_path(path))) | {"content": content})
    return content["xxh3"]


def format_header(kind: str) -> dict[str, Any]:
    return {"format": f"dellk-{kind}", "version": FORMAT_VERSION, "dellk": __version__}


def write_json(path: str, kind: str, body: dict[str, Any]) -> None:
    write_text(path, json.dumps(format_header(kind) | body, indent=1, ensure_ascii=False) + "\n")


def read_record(path: str, editable: bool = False) -> Record:
    """An empty record where `find_record` finds none."""
    return find_record(path, editable) or Record()


def find_record(path: str, editable: bool = False) -> Record | None:
    """None if the file has no record, or if another tool has since replaced the file.

    A file that was cut short or changed within is refused, unless it is an `editable` list, which people do change.
    """
    sidecar = record_path(path)
    if is_stream(path) or not (ledger.is_file(sidecar) and os.path.isfile(path)):
        return None
    try:
        body = json.loads(Path(sidecar).read_bytes())
        if not isinstance(body, dict) or body.get("format") != "dellk-record":
            return None
        check_version(sidecar, body["version"])
        recorded = body["content"]
        if matches(path, recorded):
            return Record.from_json(body, os.path.dirname(sidecar))
        is_damaged = not editable and _is_damaged(_outline(path), recorded)
    except ValueError, KeyError, TypeError, AttributeError:
        raise DellkError(f"{sidecar} is damaged; make {path} again, or delete the record to use it unchecked") from None
    if is_damaged:
        raise DellkError(
            f"{path} has changed since it was written, and may be truncated or damaged; "
            f"copy or make it again (or delete {sidecar} if that was on purpose)"
        )
    return None


def _outline(path: str) -> Mark:
    """What tells a damaged file from another tool's: its size, its head, and checksums of evenly spaced samples."""
    outline = old_marks.ends(path)
    step = outline["bytes"] // _SAMPLES
    with open(path, "rb") as file:
        samples = [os.pread(file.fileno(), min(step, _SAMPLE_BYTES), step * number) for number in range(_SAMPLES)]
    return outline | {"samples": list(map(zlib.crc32, samples))}


def _is_damaged(found: Mark, recorded: Mark) -> bool:
    """An older record has no samples. At the same size it cannot tell the two apart, and refusing is safer."""
    starts_alike = found["head"] == recorded["head"] or not found["bytes"]
    if found["bytes"] != recorded["bytes"]:
        return starts_alike and found["bytes"] < recorded["bytes"]
    changed = sum(map(operator.ne, found["samples"], recorded.get("samples", ()), strict=False))
    return starts_alike or changed < _SAMPLES / 2


def check_version(path: str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise DellkError(f"{path} has format version {version}, from a newer dellk; upgrade dellk to read it")


def combined_record(records: dict[str, Record]) -> Record:
    """The record of several files' entries together, by file name."""
    kinds = {record.kind: name for name, record in records.items() if record.kind}
    if len(kinds) > 1:
        found = " but ".join(f"{name} holds {kind}" for kind, name in kinds.items())
        raise DellkError(f"{found}; do not mix them")
    whole = Record(lineage=common_lineage(*((name, record.lineage) for name, record in records.items())))
    for record in records.values():
        whole.kind = whole.kind or record.kind
        whole.settings = whole.settings or record.settings
        whole.stages = whole.stages or record.stages
        whole.failed |= record.failed
        if record.kind == "models":
            whole.files = whole.files or record.files
    return whole
