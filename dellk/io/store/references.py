"""How one stored file points to another, so that a later change of that file is noticed."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import xxhash

from dellk.errors import DellkError
from dellk.io.kaldi.scp import parse_scp
from dellk.io.kaldi.specifiers import parse_read
from dellk.io.store.fingerprints import Mark, fingerprint, mark_of, matches
from dellk.io.streams import is_stream


@dataclass(frozen=True)
class FileRef:
    """A file as it was when it was used. It is stored relative to the file that names it, so both can move."""

    path: str  # absolute; empty for a stream, which cannot be read again
    content: Mark = field(default_factory=dict)
    is_scp: bool = False

    @classmethod
    def to(cls, specifier: str) -> FileRef:
        spec = parse_read(specifier)
        if is_stream(spec.source):
            return cls("")
        behind = {"archives": _archives_fingerprint(spec.source)} if spec.is_scp else {}
        return cls(os.path.realpath(spec.source), mark_of(spec.source) | behind, spec.is_scp)

    @classmethod
    def from_json(cls, stored: dict[str, Any], folder: str) -> FileRef:
        path = stored["path"] and os.path.normpath(os.path.join(folder, stored["path"]))
        return cls(path, dict(stored["content"]), stored.get("is_scp", False))

    def to_json(self, folder: str) -> dict[str, Any]:
        stored = {"path": self.path and os.path.relpath(self.path, folder), "content": self.content}
        return stored | ({"is_scp": True} if self.is_scp else {})

    def checked_path(self) -> str:
        """The path, if the file is still what it was. It is never a pipe, whatever a stored file says."""
        if not self.path:
            raise DellkError("one of its inputs came through a pipe; run that step on files")
        if is_stream(self.path) or not (os.path.isfile(self.path) and matches(self.path, self.content)):
            raise DellkError(
                f"it points to {self.path}, which is gone or has changed since; restore that file, or make both again"
            )
        if "archives" in self.content and _archives_fingerprint(self.path) != self.content["archives"]:
            raise DellkError(
                f"it points to {self.path}, and a file that this lists has changed since or cannot be found; "
                "restore that file, or make this one again"
            )
        return self.path


def _archives_fingerprint(scp: str) -> str:
    """Of all the files that an scp lists. Its own text stays the same when they get other values."""
    _, sources, _ = parse_scp(Path(scp).read_bytes(), scp)
    paths = dict.fromkeys(path for path, _ in sources)
    return xxhash.xxh3_128_hexdigest("".join(fingerprint(path) for path in paths if os.path.isfile(path)).encode())


@dataclass(frozen=True)
class StageRef:
    """A stage that was run, without its arrays. `stages.resolve` finds them in `files`."""

    kind: str
    settings: dict[str, Any] = field(default_factory=dict)
    files: dict[str, FileRef] = field(default_factory=dict)

    @classmethod
    def of(cls, kind: str, settings: dict[str, Any], **files: str | None) -> StageRef:
        return cls(kind, settings, {role: FileRef.to(path) for role, path in files.items() if path})

    @classmethod
    def from_json(cls, stored: dict[str, Any], folder: str) -> StageRef:
        files = {name: FileRef.from_json(file, folder) for name, file in stored["files"].items()}
        return cls(stored["kind"], dict(stored["settings"]), files)


def as_json(value: object, folder: str) -> Any:
    """Plain data, in which a dataclass is its fields and the paths of files start from `folder`."""

    def plain(item: object) -> dict[str, Any]:
        return item.to_json(folder) if isinstance(item, FileRef) else vars(item)

    return json.loads(json.dumps(value, default=plain))
