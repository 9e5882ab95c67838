"""The fingerprint of a file: XXH3 of all its bytes.

A large file's fingerprint is cached with its size and times, so that the tasks of a job array do not each read every
archive. The times include that of the last status change, which no program can set back.
"""

import contextlib
import hashlib
import os
import sys
from typing import Any

import xxhash

from dellk.io.store import old_marks
from dellk.io.store.locks import lock
from dellk.native.location import cache_folder

Mark = dict[str, Any]  # a file's size and fingerprint, as other files store them

SIGNATURE_EVENT = "dellk.signature"  # tells the ledger of a file that a cache saves from being opened

_MIN_CACHED_BYTES = 1 << 20


def signature(path: str) -> str:
    """Changes whenever the file is written, and also when it is copied or moved."""
    sys.audit(SIGNATURE_EVENT, path)
    try:
        status = os.stat(path)
    except OSError, ValueError:
        return "absent"
    return f"stat:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def names_fingerprint(folder: str) -> str:
    """Hidden files are nobody's input."""
    names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    return xxhash.xxh3_128_hexdigest(os.fsencode("/".join(names)))


def hash_file(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def fingerprint(path: str, known: str | None = None) -> str:
    """The writer of a file gives the fingerprint that it knows, and spares the first reader the work."""
    if os.path.getsize(path) < _MIN_CACHED_BYTES:
        return known or hash_file(path)
    entry = cache_folder() / "fingerprints" / xxhash.xxh3_128_hexdigest(os.fsencode(os.path.realpath(path)))
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # of the tasks that start together, one hashes while the others wait
            entry.parent.mkdir(parents=True, exist_ok=True)
            lock(stack.enter_context(entry.open("a")))
        before = signature(path)
        with contextlib.suppress(OSError, ValueError):
            cached, cached_signature = entry.read_text().split()
            if cached_signature == before:
                return cached
        found = known or hash_file(path)
        with contextlib.suppress(OSError):  # an unwritable cache costs time, never the run
            entry.write_text(f"{found} {before}")
        return found


def mark_of(path: str) -> Mark:
    return {"bytes": os.path.getsize(path), "xxh3": fingerprint(path)}


def matches(path: str, mark: Mark) -> bool:
    if mark.get("seen") == signature(path):
        return True
    if "xxh3" not in mark:
        return old_marks.matches(path, mark)
    return os.path.getsize(path) == mark["bytes"] and fingerprint(path) == mark["xxh3"]
