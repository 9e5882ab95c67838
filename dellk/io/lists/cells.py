"""What the cells of a trial list can hold."""

import re
from collections import Counter

_VERDICTS = dict.fromkeys(["target", "tgt"], True)
_VERDICTS |= dict.fromkeys(["nontarget", "non-target", "non_target", "nontgt", "imp", "impostor", "imposter"], False)
_TRUTHS = {"true": True, "false": False, "1": True, "0": False}
LABEL_WORDS, SIDES = _VERDICTS | _TRUTHS, ("a", "b")
LABELS = LABEL_WORDS | {"1.0": True, "0.0": False}  # as pandas writes a column of floats
FLAGS = _TRUTHS | {"y": True, "n": False, "yes": True, "no": False}

LABEL_KINDS, NUMBER_KINDS = {"verdict", "truth", "bit"}, {"bit", "integer", "real"}
VALUE_KINDS = LABEL_KINDS | NUMBER_KINDS
_WORDS = {"verdict": _VERDICTS, "bit": ("0", "1"), "truth": _TRUTHS, "flag": FLAGS, "side": SIDES, "sex": ("m", "f")}


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)", text, re.ASCII | re.IGNORECASE))


def cell_kind(cell: str) -> str:
    for kind, words in _WORDS.items():
        if cell.lower() in words:
            return kind
    if not is_number(cell.replace(",", ".")):  # a decimal comma is refused later, as a bad score
        return "text"
    return "integer" if cell.lstrip("+-").isdigit() else "real"


def column_kinds(rows: list[list[str]], width: int) -> list[str]:
    """What most cells of each column hold, so that one bad line does not change how the others are read."""
    kinds = []
    for index in range(width):
        counts = Counter(cell_kind(row[index]) for row in rows if index < len(row))
        if 2 * sum(counts[kind] for kind in NUMBER_KINDS) > counts.total():
            kinds.append(next(kind for kind in ("real", "integer", "bit") if counts[kind]))
        else:
            kinds.append(next((kind for kind, count in counts.items() if 2 * count > counts.total()), "text"))
    return kinds
