"""Which utterances enrol which model: Kaldi's utt2spk, NIST's .trn, or a table with a header."""

import re

from dellk.errors import DellkError
from dellk.io.lists.text import column_name, decode, parse_rows
from dellk.io.streams import open_input

_NIST_SEGMENTS = re.compile(r"([^\s,]+(\.sph|:[ABab]),?)+")


def read_enrolments(source: str) -> dict[str, list[str]]:
    """Model -> utterances. A NIST side stays in the utterance's name, as in segment:A."""
    with open_input(source.removeprefix("ark:"), by_content=True) as file:
        lines = decode(file.read(), source)
    rows = [re.split(r"[\s,]+", line) for _, line in lines]
    names = [column_name(field).removesuffix("id") for field in rows[0]] if rows else []
    pairs: list[tuple[str, str]]
    if {"model", "segment"} <= set(names):
        for (number, _), row in zip(lines, rows, strict=True):
            if len(row) != len(names):
                raise DellkError(f"{source}, line {number}: expected the header's {len(names)} fields")
        cells = [dict(zip(names, row, strict=True)) for row in rows[1:]]
        pairs = [(row["model"], row["segment"] + (f":{row['side'].upper()}" if "side" in row else "")) for row in cells]
    elif (
        rows
        and all(len(row) > 1 and _NIST_SEGMENTS.fullmatch(",".join(row[1:])) for row in rows)
        and not all(_NIST_SEGMENTS.fullmatch(row[0]) for row in rows)
    ):
        pairs = [(row[0], segment) for row in rows for segment in row[1:] if segment]
    else:
        pairs = [(row.fields[1], row.fields[0]) for row in parse_rows(lines, source, "UTT MODEL")]
    models: dict[str, dict[str, None]] = {}
    for model, utterance in pairs:
        if utterance in models.setdefault(model, {}):
            raise DellkError(f"{source}: {utterance} is listed twice for the model {model}; keep one line")
        models[model][utterance] = None
    if not models:
        raise DellkError(f"{source} is empty; it should hold lines of UTT MODEL")
    return {model: list(utterances) for model, utterances in models.items()}
