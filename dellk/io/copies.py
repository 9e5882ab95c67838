"""Find files that hold the same bytes, reading as little as possible."""

import os
from collections.abc import Callable, Iterable

import xxhash

from dellk.io.store.fingerprints import hash_file

_SAMPLE_BYTES = 4096


def find_copies(paths: Iterable[str], matters: Callable[[list[str]], bool] = bool) -> list[list[str]]:
    """Groups of equal files, in the order given. Those that cannot be read, or are empty, equal no other.

    A group of suspects is given up as soon as `matters` says no.
    """
    groups = [list(paths)]
    for describe in (os.path.getsize, _middle, hash_file):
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
        return xxhash.xxh3_128_digest(file.read(_SAMPLE_BYTES))
