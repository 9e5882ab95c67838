"""What people call each column in a header."""

import re
from collections.abc import Iterable

from dellk.errors import DellkError

TRIAL_COLUMNS = ("label", "score", "model", "test", "side", "is_scored")
_UTT, _SPEAKER, _RECORDING = "utt(erance)?|seg(ment)?", "(speaker|spk)(label)?", "rec(o|ording)?"
_PATH = "(wav|audio|file)?(path|location) (wav|audio|extended)?file wav|audio"
_ITEM = "(utt(erance)?|seg(ment)?|file|path|wav|audio|id)"

# For each column, patterns from the surest to the vaguest. Any may be followed by s, id or name.
_SPELLINGS = {
    "UTT": f"{_UTT} key|id {_RECORDING} {_PATH} clip|sample name",
    "KEY": f"key {_UTT} id {_RECORDING} {_SPEAKER} name",
    "RECORDING": f"{_RECORDING} {_UTT} key|id (wav|audio|file)id name file wav|audio session",
    "PATH": f"{_PATH} command|source|value",
    "LOCATION": f"{_PATH} ark|scp|feat|value",
    "SPEAKER": f"{_SPEAKER} model client|person|class|label id name value",
    "MODEL": f"model {_SPEAKER} enrol+(ment)? class|label id name value",
    "CLASS": f"class label lang(uage)? {_SPEAKER} value",
    "SEX": "sex|gender",
    "START": "(start|begin)(time|sec|second)?",
    "END": "(end|stop)(time|sec|second)?",
    "CHANNEL": "channel|side",
    "SYMBOLS": "symbol|text|transcript(ion)?|token|phone|word",
    "ANYTHING": f"{_SPEAKER} {_PATH} {_RECORDING} label|value",
    # Trial lists, keys and scores
    "model": f"model (enrol+(ment)?|ref(erence)?){_ITEM}? {_ITEM}[1a] (speaker|spk)[1a] (claimed|target)?{_SPEAKER}",
    "test": f"(test|probe){_ITEM}? seg(ment)? {_ITEM}[2b] (speaker|spk)[2b] utt(erance)? {_PATH} trial",
    "side": "(segment)?side (segment)?channel",
    "label": "targettype|trialstatus (true)?label (is)?target (ground)?truth|answer (is)?same(speaker)? key class|type",
    "score": "llr|score similarity|cosine [a-z]+(score|llr|similarity)",
    "is_scored": "(is)?scored",
}


def plain_name(field: str) -> str:
    """`Start time (s)` becomes starttime. Dots and slashes stay, since they mark a path."""
    return re.sub(r"[\s_-]|\(\w*\)$|^#", "", field.lower())


def named_columns(fields: list[str], columns: Iterable[str], where: str) -> dict[str, int]:
    """The position of each of `columns` that has a name among `fields`."""
    free = dict(enumerate(map(plain_name, fields)))
    found = {}
    for column in columns:
        for pattern in _SPELLINGS.get(column, column.lower()).split():
            places = [place for place, name in free.items() if re.fullmatch(f"({pattern})(s|id|name)?", name)]
            if len(places) > 1 and len(fields) > 2:
                rivals = " and ".join(fields[place] for place in places)
                raise DellkError(f"{where}: both {rivals} could be the {column.lower()} column; rename one of them")
            if places:
                found[column] = places[0]
                del free[places[0]]
                break
    return found
