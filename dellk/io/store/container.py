"""dellk's model files: a NumPy .npz, without pickles, whose `header` entry is JSON."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from dellk import __version__
from dellk.errors import DellkError, naming
from dellk.io.store.atomic import open_output
from dellk.io.store.records import FORMAT_VERSION, check_version
from dellk.io.streams import seekable_input

MAGIC = b"PK\3\4"
_DAMAGE = (zipfile.BadZipFile, zlib.error, ValueError, KeyError, TypeError, EOFError, OSError, RuntimeError)


@dataclass(frozen=True)
class Container:
    kind: str
    header: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def part(self, prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): array for name, array in self.arrays.items() if name.startswith(prefix)}


def prefixed(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {prefix + name: array for name, array in arrays.items()}


def write_container(path: str, container: Container) -> None:
    header = {"format": f"dellk-{container.kind}", "version": FORMAT_VERSION, "dellk": __version__} | container.header
    arrays = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)} | container.arrays
    with open_output(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():  # a bare ZipInfo has a fixed date, so a rerun gives the same bytes
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def is_container(file: IO[bytes]) -> bool:
    magic = file.read(len(MAGIC))
    file.seek(0)
    return magic == MAGIC


@contextmanager
def parsing(file: IO[bytes], name: str, *kinds: str, leave_out: str | None = None) -> Iterator[Container]:
    """A missing or misshapen part that the caller meets is reported as damage too."""
    wanted = f"a dellk {' or '.join(kinds)} file"
    with naming(name):
        if not is_container(file):
            raise DellkError(f"this is not {wanted}; check the order of the arguments")
        try:
            with np.load(file, allow_pickle=False) as archive:
                header = json.loads(archive["header"].tobytes())
                kind = header["format"].removeprefix("dellk-")
                check_version("it", header["version"])
                if kinds and kind not in kinds:
                    raise DellkError(f"this is a {kind} file, not {wanted}; check the order of the arguments")
                wanted_members = (name for name in archive.files if not (leave_out and name.endswith(leave_out)))
                arrays = {member: archive[member] for member in wanted_members if member != "header"}
            yield Container(kind, header, arrays)
        except _DAMAGE:
            raise DellkError("the file is truncated, damaged or not dellk's; copy or make it again") from None


@contextmanager
def open_container(path: str, *kinds: str, leave_out: str | None = None) -> Iterator[Container]:
    with seekable_input(path, by_content=True) as file, parsing(file, path, *kinds, leave_out=leave_out) as container:
        yield container
