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
        parts = {"head": head, "tail": file.read()}
    return {"bytes": size} | {name: hashlib.sha256(part).hexdigest()[:16] for name, part in parts.items()}


def matches(path: str, mark: dict[str, Any]) -> bool:
    return ends(path).items() <= mark.items() and ("crc" not in mark or _sampled_checksum(path) == mark["crc"])


def _sampled_checksum(path: str) -> int:
    checksum = 0
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        for start in range(0, size, max(_BLOCK_BYTES, size // _BLOCKS)):
            checksum = zlib.crc32(os.pread(file.fileno(), _BLOCK_BYTES, start), checksum)
    return checksum
