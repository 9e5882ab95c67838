"""Read a DATA directory, or EXP/lists, for what it can tell. No audio is decoded and no command is run."""

import logging
import math
import os
import random
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from dellk.corpus.inventory import Entry, Inventory, Part
from dellk.errors import DellkError
from dellk.io.lists.cells import is_number
from dellk.io.lists.data_dir import SEGMENT_FORM, WAV_FORM, Utterance, parse_segment
from dellk.io.lists.parts import has_file
from dellk.io.lists.text import read_map, read_rows

# How many files' headers each part may cost. Past that, a sample stands for the rest.
_MOST_HEADERS = {"train": 200, "background": 200, "cohort": 200, "enroll": 200, "test": 2000}


def read_inventory(data: str) -> Inventory:
    parts = {name: _read_part(f"{data}/{name}") for name in _MOST_HEADERS if has_file(f"{data}/{name}", "utt2spk")}
    if "test" not in parts:
        raise DellkError(f"{data}/test/utt2spk is missing; give the DATA directory of these trials, or EXP/lists")
    length = cache(_header_seconds)
    for name, part in parts.items():
        unknown = [entry for entry in part.entries if entry.seconds is None and entry.source]
        for entry in random.Random(0).sample(unknown, min(len(unknown), _MOST_HEADERS[name])):
            if (whole := length(entry.source)) and whole > entry.start:
                entry.seconds = whole - entry.start
    _name_by_file([entry for name in ("enroll", "test") if name in parts for entry in parts[name].entries])
    return parts


def _read_part(folder: str) -> Part:
    def optional(name: str, read: Callable[[str], dict[str, Any]]) -> dict[str, Any]:
        """A list that the experiment did without must not cost it its report."""
        try:
            return read(f"{folder}/{name}") if has_file(folder, name) else {}
        except DellkError as error:
            logging.getLogger("dellk").warning("going on without %s: %s", name, error)
            return {}

    def read_segments(path: str) -> dict[str, tuple[str, Utterance]]:
        rows = read_rows(path, SEGMENT_FORM)
        known = {row.fields[1]: "" for row in rows} | sources  # with features, there is no wav.scp
        return {row.fields[0]: (row.fields[1], parse_segment(row, known)) for row in rows}

    sources = optional(
        "wav.scp", lambda path: {row.fields[0]: row.fields[1] for row in read_rows(path, WAV_FORM, rest=True)}
    )
    segments = optional("segments", read_segments)
    groups = optional("utt2recording", partial(read_map, form="UTT RECORDING"))
    durations = optional("utt2dur", partial(read_map, form="UTT DURATION"))
    entries = []
    for key, label in (row.fields for row in read_rows(f"{folder}/utt2spk", "UTT SPEAKER")):
        entry = Entry(key, label, key, sources.get(key, ""))
        if key in segments:
            entry.recording, cut = segments[key]
            entry.source, entry.start, entry.end = cut.source, cut.start, cut.end
        entry.recording = groups.get(key, entry.recording)
        if entry.end:
            entry.seconds = entry.end - entry.start
        elif is_number(stated := durations.get(key, "")) and 0 < float(stated) < math.inf:
            entry.seconds = float(stated)
        entries.append(entry)
    return Part(entries, optional("spk2gender", partial(read_map, form="SPEAKER SEX")))


def _header_seconds(path: str) -> float | None:
    import soundfile

    try:
        if not os.path.isfile(path):
            return None
        with soundfile.SoundFile(os.fsencode(path)) as sound:
            return sound.frames / sound.samplerate if sound.frames < 1 << 62 else None
    except (soundfile.SoundFileError, TypeError):  # the second is for a file called .raw
        return None


def _name_by_file(entries: list[Entry]) -> None:
    """dellk's own lists call a recording after its first segment, which differs from part to part."""
    keys, files = {entry.key for entry in entries}, dict[str, set[str]]()
    cut = [entry for entry in entries if entry.recording in keys and entry.source and (entry.start or entry.end)]
    for entry in cut:
        files.setdefault(entry.recording, set()).add(entry.source)
    stems = {source: Path(source).stem for own in files.values() for source in own}
    uses = Counter(stems.values())
    for entry in cut:
        if len(files[entry.recording]) == 1 and not entry.source.endswith("|"):
            entry.recording = stems[entry.source] if uses[stems[entry.source]] == 1 else entry.source
