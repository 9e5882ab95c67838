"""Write Kaldi tables, with a record beside the archive."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from dellk.errors import DellkError
from dellk.io.kaldi.index_check import with_archives
from dellk.io.kaldi.objects import BINARY, binary_object, compressed_object, text_object
from dellk.io.kaldi.specifiers import parse_write
from dellk.io.store.atomic import is_output_stream, open_output, refuse_input
from dellk.io.store.fingerprints import fingerprint
from dellk.io.store.records import Record, record_path, write_record
from dellk.io.streams import portable_path
from dellk.sparse import SparseVector, Value


@contextmanager
def recorded_output(
    target: str, record: Record, archives: Collection[str] = (), pipes: bool = False
) -> Iterator[IO[bytes]]:
    """The record is written at the end, so it may be filled in meanwhile. `archives` are what an scp points into.

    It lands before the data: a run killed in between leaves a record that describes no file, which readers ignore.
    """
    with open_output(target, pipes) as file:
        yield file
        if is_output_stream(target):
            return
        file.flush()
        refuse_input(target)
        written = write_record(target, with_archives(record, archives), file.name)
    fingerprint(target, known=written)


@contextmanager
def table_writer(specifier: str, record: Record, compress: bool = False) -> Iterator[Callable[[str, Value], None]]:
    """Yields `write(key, value)`."""
    spec = parse_write(specifier)
    if spec.scp and (is_output_stream(spec.ark) or os.path.realpath(spec.ark) == os.path.realpath(spec.scp)):
        raise DellkError(f"`{specifier}`: an scp needs an archive in a file of its own")
    if spec.ark_is_implied and os.path.exists(spec.ark) and not os.path.exists(record_path(spec.ark)):
        raise DellkError(f"writing {spec.scp} would replace {spec.ark}, which dellk did not make; use ark,scp:ARK,SCP")
    # Kaldi keeps the path as typed. A plain x.scp gets an absolute one, and so works from any folder.
    ark_name = portable_path(spec.ark) if spec.ark_is_implied else spec.ark
    with ExitStack() as stack:
        scp = stack.enter_context(recorded_output(spec.scp, record, [ark_name], pipes=True)) if spec.scp else None
        ark = stack.enter_context(recorded_output(spec.ark, record, pipes=True))

        def write(key: str, value: Value) -> None:
            if key.split() != [key]:
                raise DellkError(f"the key {key!r} is empty or holds white space, which archives cannot store")
            ark.write(key.encode() + b" ")
            if scp:
                scp.write(os.fsencode(f"{key} {ark_name}:{ark.tell()}\n"))
            encode = compressed_object if compress else binary_object
            ark.writelines([text_object(value)] if spec.text else [BINARY, *encode(value)])
            if spec.flush:
                ark.flush()

        yield write
        ark.flush()
        if scp and spec.scp and not is_output_stream(spec.scp):
            # Old offsets must never meet the new archive, even if the run is killed between the two renames.
            scp.flush()
            refuse_input(spec.scp)
            refuse_input(spec.ark)
            Path(spec.scp).resolve().unlink(missing_ok=True)


def write_table(specifier: str, entries: Iterable[tuple[str, Value]]) -> None:
    """Kaldi stores matrices and vectors of floats, and vectors of 32-bit integers."""
    with table_writer(os.fspath(specifier), Record()) as write:
        for key, value in entries:
            if value.ndim not in (1, 2):
                raise DellkError(f"{key} has the shape {value.shape}; a table holds vectors and matrices")
            write(key, value if isinstance(value, SparseVector) else _storable(value))


def _storable(array: np.ndarray) -> np.ndarray:
    if array.ndim == 1 and array.dtype.kind in "iu":
        return array.astype(np.int32, casting="same_value")
    return array.astype(np.result_type(array.dtype, np.float32), copy=False)
