"""Check the marks that format versions 1 and 2 stored. They cover only parts of a large file."""

import hashlib
import os
import zlib
from typing import Any

_END_BYTES = 4096
_BLOCK_BYTES, _BLOCKS = 1 << 16, 512


def ends(path: str) -> dict[str, Any]:
    """A file's size, and hashes of its first and last bytes."""
    with open(path, "rb") as file:
        head, size = file.read(_END_BYTES), file.seek(0, os.SEEK_END)
        file.seek(max(size - _END_BYTES, 0))
        return {"bytes": size, "head": short_sha256(head), "tail": short_sha256(file.read())}


def short_sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def matches(path: str, mark: dict[str, Any]) -> bool:
    return ends(path).items() <= mark.items() and ("crc" not in mark or _sampled_checksum(path) == mark["crc"])


def _sampled_checksum(path: str) -> int:
    checksum = 0
    size = os.path.getsize(path)
    with open(path, "rb") as file:
        for start in range(0, size, max(_BLOCK_BYTES, size // _BLOCKS)):
            checksum = zlib.crc32(os.pread(file.fileno(), _BLOCK_BYTES, start), checksum)
    return checksum
