"""The lines of an scp: `KEY PATH[:OFFSET][[RANGES]]`."""

import re

from dellk.io.lists.text import decode, read_rows, unique

Source = tuple[str, str | None]  # a path, and the ranges to take from it

WHOLE_FILE = -1  # in place of an offset
LOCATION = re.compile(r"(?P<path>.*?)(?::(?P<offset>\d{1,18}))?(?:\[(?P<ranges>[\d:, -]*)\])?", re.ASCII | re.DOTALL)
# As programs write it, with nothing that could be a heading, a comment, a quote or another separator.
_PLAIN = re.compile(rb"(?:[\w./+@-]++ [\w./+@=-]++:\d{1,18}\n)*+")


def parse_scp(raw: bytes, name: str) -> tuple[list[str], list[Source], list[int]]:
    """Each line's key, source and offset."""
    if _PLAIN.fullmatch(raw):  # splitting is many times faster than parsing each line
        words = raw.replace(b":", b" ").decode().split()
        keys, paths = words[::3], words[1::3]
        if len(set(keys)) == len(keys):
            source_of = {path: (path, None) for path in set(paths)}
            return keys, list(map(source_of.__getitem__, paths)), list(map(int, words[2::3]))
    keys, offsets = [], []
    sources: list[Source] = []
    for row in unique(read_rows(name, "KEY LOCATION", decode(raw, name), rest=True)):
        key, location = row.fields
        path, offset, ranges = LOCATION.fullmatch(location).groups()  # type: ignore[union-attr]
        keys.append(key)
        sources.append((path, ranges))
        offsets.append(int(offset or WHOLE_FILE))
    return keys, sources, offsets
