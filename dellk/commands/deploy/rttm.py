"""Turns as RTTM, whose ten fields are parted by spaces."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from dellk.deploy.timeline import Turn
from dellk.io.store.atomic import write_text

# What would part a field, start a comment or a quotation, read as <NA>, or not be UTF-8; and a stranger's hyphen.
_UNSAFE = re.compile(r"""[\s%;#"<\x00-\x1f\udc80-\udcff]|(?<=^unknown)-""")


def file_ids(paths: Sequence[str]) -> dict[str, str]:
    """Each file's name without its folder and extension, as references have it, unless two would then be alike."""
    stems = {path: Path(path).stem for path in paths}
    return stems if len(set(stems.values())) == len(stems) else {path: path for path in paths}


def write_rttm(ids: dict[str, str], channel: int | None, path: str, turn: Turn) -> None:
    voice = _field(turn.name) if turn.name else f"unknown-{turn.stranger}"
    place = f"{_field(ids[path])} {max(channel or 0, 0) + 1} {turn.start:.2f} {turn.end - turn.start:.2f}"
    write_text("-", f"SPEAKER {place} <NA> <NA> {voice} <NA> <NA>\n")


def _field(text: str) -> str:
    """With escapes as in a URL, so that no two texts give one field."""
    return _UNSAFE.sub(lambda found: "%" + os.fsencode(found[0]).hex("%").upper(), text)
