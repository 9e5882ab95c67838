"""What the cells of a trial list can hold."""

import re
from collections import Counter

from dellk.io.lists.rows import Row

_VERDICTS = dict.fromkeys(["target", "tgt"], True)
_VERDICTS |= dict.fromkeys(["nontarget", "non-target", "non_target", "nontgt", "imp", "impostor", "imposter"], False)
_TRUTHS = {"true": True, "false": False, "1": True, "0": False}
SIDES = ("a", "b")
LABEL_WORDS = _VERDICTS | _TRUTHS
LABELS = LABEL_WORDS | {"1.0": True, "0.0": False}  # as pandas writes a column of floats
FLAGS = _TRUTHS | {"y": True, "n": False, "yes": True, "no": False}

# A letter stands for each kind of cell. Besides these, I is an integer, R a real number, and W any other word.
_WORDS = {
    "V": _VERDICTS,
    "B": ("0", "1"),  # a bit
    "T": _TRUTHS,
    "F": FLAGS,
    "S": SIDES,
    "G": ("m", "f"),  # a gender
}
LABEL_KINDS = {"V", "T", "B"}
NUMBER_KINDS = {"B", "I", "R"}
VALUE_KINDS = LABEL_KINDS | NUMBER_KINDS


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)", text, re.ASCII | re.IGNORECASE))


def cell_kind(cell: str) -> str:
    for kind, words in _WORDS.items():
        if cell.lower() in words:
            return kind
    if not is_number(cell.replace(",", ".")):  # a decimal comma is refused later, as a bad score
        return "W"
    return "I" if cell.lstrip("+-").isdigit() else "R"


def column_kinds(rows: list[Row], width: int) -> str:
    """What most cells of each column hold, so that one bad line does not change how the others are read."""
    kinds = ""
    for place in range(width):
        counts = Counter(cell_kind(row.fields[place]) for row in rows if place < len(row.fields))
        half = counts.total() / 2
        if sum(counts[kind] for kind in NUMBER_KINDS) > half:
            kinds += next(kind for kind in "RIB" if counts[kind])
        else:
            kinds += next((kind for kind in counts if counts[kind] > half), "W")
    return kinds
