"""Which words of a command line may be pipes. Any other that looks like one is refused, and never reaches a shell."""

import os
import re
from collections.abc import Iterable

import click

from dellk.errors import DellkError

_TABLE = re.compile(r"(\w+,)*(ark|scp)(,\w+)*:")
_KALDI_MODELS = ("UBM", "UBMS...", "PLDA")  # Kaldi's scripts give these as `command |`


def refuse_pipe(word: str) -> None:
    if word.startswith("|") or word.endswith("|"):
        raise DellkError(
            f"`{word}` looks like a pipe, and is not run here; pipe a table as ark:COMMAND | or ark:| COMMAND, and "
            "other input as <(COMMAND), or rename the file"
        )


def refuse_stray_pipes(parameters: Iterable[click.Parameter], given: dict[str, object]) -> None:
    for parameter in parameters:
        value = given.get(parameter.name)
        words = value if isinstance(value, tuple) else [value]
        shown = parameter.metavar or ""
        for word in words:
            if not isinstance(word, str) or parameter.name == "title":
                continue
            if os.path.lexists(word):  # a file, whatever it looks like; only the audio reader takes it as one
                permitted = shown.startswith("AUDIO")
            else:
                permitted = bool(_TABLE.match(word)) or (shown in _KALDI_MODELS and parameter.name != "output")
            if not permitted:
                refuse_pipe(word)
