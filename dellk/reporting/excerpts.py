"""Audio to listen to, in a table's cell: as text for a terminal, and as links for the report."""

import os
from pathlib import Path
from typing import Self
from urllib.parse import quote

from dellk.errors import some
from dellk.io.lists.data_dir import Utterance
from dellk.io.store import ledger

_SHOWN = 2
_BROWSER_FORMATS = {".aac", ".flac", ".m4a", ".mp3", ".mp4", ".oga", ".ogg", ".opus", ".wav", ".weba", ".webm"}


class Excerpts(str):
    """The text names the first few utterances' files and times."""

    shown: list[Utterance]
    more: int

    @classmethod
    def of(cls, utterances: list[Utterance]) -> Self | None:
        """None if the lists name no audio."""
        places = {utterance.source + _times(utterance): utterance for utterance in utterances if utterance.source}
        if not places:
            return None
        cell = cls(some(places, _SHOWN))
        cell.shown = list(places.values())[:_SHOWN]
        cell.more = len(places) - len(cell.shown)
        return cell


def player(utterance: Utterance, page_folder: str) -> tuple[str, list[str]]:
    """A short name, and the addresses of the audio if a browser can play it.

    The relative address survives when the page and the audio move together, and the absolute one when the page moves
    alone.
    """
    if utterance.source.endswith("|"):
        return utterance.key, []
    path = Path(utterance.source)
    addresses = []
    if path.suffix.lower() in _BROWSER_FORMATS and ledger.is_file(utterance.source):
        end = f",{utterance.end}" if utterance.end else ""
        fragment = f"#t={utterance.start}{end}" if _times(utterance) else ""
        relative = "./" + quote(os.fsencode(os.path.relpath(path, page_folder)))
        addresses = [relative + fragment, path.resolve().as_uri() + fragment]
    # Corpora reuse names such as 00001.wav, and then only the folder tells two files apart.
    name = path.name if len(path.stem) > 8 else os.path.join(path.parent.name, path.name)
    return name + _times(utterance), addresses


def _times(utterance: Utterance) -> str:
    if utterance.end:
        return f" ({utterance.start:g}-{utterance.end:g} s)"
    return f" ({utterance.start:g} s on)" if utterance.start else ""
