"""dellk's model files: a NumPy .npz, without pickles, whose `header` entry is JSON."""

import json
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from dellk.errors import DellkError, naming
from dellk.io.store.atomic import open_output
from dellk.io.store.records import check_version, format_header
from dellk.io.streams import seekable_input

MAGIC = b"PK\3\4"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    SyntaxError,
    ValueError,
    KeyError,
    TypeError,
    EOFError,
    OSError,
    RuntimeError,
)
# dellk stores arrays plainly. Real ones that NumPy has compressed since are a few times smaller, at most.
_MAX_INFLATION, _INFLATION_SLACK = 10, 1 << 24


@dataclass(frozen=True)
class Container:
    kind: str
    header: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def part(self, prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): array for name, array in self.arrays.items() if name.startswith(prefix)}


def prefixed(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {prefix + name: array for name, array in arrays.items()}


def write_container(path: str, container: Container, private: bool = False) -> None:
    header = format_header(container.kind) | container.header
    arrays = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)} | container.arrays
    with open_output(path, private=private) as file:
        np.savez(file, allow_pickle=False, **arrays)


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
            with zipfile.ZipFile(file) as archive:
                _refuse_inflation(archive, os.fstat(file.fileno()).st_size)
                header = json.loads(_read_array(archive, "header").tobytes())
                kind = str(header["format"]).removeprefix("dellk-")
                check_version("it", header["version"])
                if kinds and kind not in kinds:
                    raise DellkError(f"this is a {kind} file, not {wanted}; check the order of the arguments")
                members = [member.removesuffix(".npy") for member in archive.namelist() if member != "header.npy"]
                kept = [member for member in members if leave_out is None or not member.endswith(leave_out)]
                arrays = {member: _read_array(archive, member) for member in kept}
            yield Container(kind, header, arrays)
        except _DAMAGE:
            raise DellkError("the file is truncated, damaged or not dellk's; copy or make it again") from None


@contextmanager
def open_container(path: str, *kinds: str, leave_out: str | None = None) -> Iterator[Container]:
    if path.endswith("|"):
        raise DellkError(f"`{path}` is not run, as a dellk model file cannot be a pipe; give a file's name")
    with seekable_input(path, by_content=True) as file, parsing(file, path, *kinds, leave_out=leave_out) as container:
        yield container


def _refuse_inflation(archive: zipfile.ZipFile, size: int) -> None:
    members = archive.infolist()
    claimed = sum(member.file_size for member in members)
    if claimed > _MAX_INFLATION * size + _INFLATION_SLACK:
        raise DellkError(
            f"its {size} bytes would inflate to {claimed}; dellk did not write it so, and will not open it"
        )
    # Python inflates the other methods without a bound, whatever size a member states.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise ValueError("not NumPy's compression")


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """NumPy allocates what an array's header asks for, so that is compared with the member's size first."""
    member = archive.getinfo(f"{name}.npy")
    with archive.open(member) as file:
        npy.read_magic(file)
        shape, _, dtype = npy.read_array_header_1_0(file)  # later versions are for tables with many columns
        if not dtype.itemsize or math.prod(shape) * dtype.itemsize != member.file_size - file.tell():
            raise ValueError(name)
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)
