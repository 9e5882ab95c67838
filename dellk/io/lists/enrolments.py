"""Which utterances enrol which model: Kaldi's utt2spk, a table with a header, or a model followed by its files."""

import re
from collections import Counter
from collections.abc import Sequence

from dellk.corpus.grouping import grouped
from dellk.errors import DellkError
from dellk.io.lists.cells import SIDES
from dellk.io.lists.text import Line, read_lines, read_rows, require_one_spelling, without_ark
from dellk.scoring.trials import is_file_name, match_names


def read_enrolments(source: str, known: Sequence[str] = ()) -> dict[str, list[str]]:
    """Model -> utterances. A NIST side stays in the utterance's name, as in segment:A.

    With the `known` utterances, a list whose columns are swapped is refused as such.
    """
    lines = list(read_lines(without_ark(source)))
    pairs = _model_then_files(lines) or _table(lines, source)
    if not pairs:
        raise DellkError(f"{source} is empty; it should hold lines of UTT MODEL")
    [((model, utterance), count)] = Counter(pairs).most_common(1)
    if count > 1:
        raise DellkError(f"{source}: {utterance} is listed twice for the model {model}; keep one line")
    models = grouped(pairs)
    require_one_spelling(models, source)
    utterances = [utterance for _, utterance in pairs]
    if known and match_names(utterances, known).max() < 0 <= match_names(list(models), known).max():
        raise DellkError(
            f"{source}: the columns seem swapped, as {model} stands where the model should; "
            "write lines of UTT MODEL, or add the header line `model utt`"
        )
    return models


def _model_then_files(lines: list[Line]) -> list[tuple[str, str]]:
    """NIST's .trn and CN-Celeb's lists: MODEL [m|f] FILE[,FILE...]. Empty if the list is of another kind."""
    pairs = []
    for _, line in lines:
        model, *files = (cell.strip('"') for cell in re.split(r"[\s,;]+", line.rstrip(",; ")))
        if files and files[0].lower() in ("m", "f"):
            del files[0]
        if not files or not all(map(is_file_name, files)):
            return []
        pairs += [(model, name) for name in files]
    return [] if all(is_file_name(model) for model, _ in pairs) else pairs


def _table(lines: list[Line], source: str) -> list[tuple[str, str]]:
    sided = any(re.search(r"(^|[\s,;])\"?side\"?($|[\s,;])", line, re.IGNORECASE) for _, line in lines[:3])
    form = "UTT MODEL [CHANNEL]" if sided else "UTT MODEL"
    rows = [row.fields for row in read_rows(source, form, lines)]
    if any(fields[2:] and fields[2].lower() not in SIDES for fields in rows):
        raise DellkError(f"{source}: expected a header that names the model, segment and side, then sides of A or B")
    return [(model, f"{utterance}:{side[0].upper()}" if side else utterance) for utterance, model, *side in rows]
