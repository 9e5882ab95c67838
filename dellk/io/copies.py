"""Find files that hold the same bytes, reading as little as possible."""

import hashlib
import os
from collections.abc import Callable, Iterable

_SAMPLE_BYTES = 4096


def find_copies(paths: Iterable[str], matters: Callable[[list[str]], bool] = bool) -> list[list[str]]:
    """Groups of equal files, in the order given. Those that cannot be read, or are empty, equal no other.

    A group of suspects is given up as soon as `matters` says no.
    """
    groups = [list(paths)]
    for describe in (os.path.getsize, _middle, _digest):
        alike: dict[tuple[int, object], list[str]] = {}
        for number, group in enumerate(groups):
            for path in group:
                try:
                    if mark := describe(path):
                        alike.setdefault((number, mark), []).append(path)
                except OSError, ValueError:
                    continue  # whatever decodes it will say why
        groups = [group for group in alike.values() if len(group) > 1 and matters(group)]
    return groups


def _middle(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        file.seek(file.seek(0, os.SEEK_END) // 2)
        return hashlib.sha256(file.read(_SAMPLE_BYTES)).digest()


def _digest(path: str) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
