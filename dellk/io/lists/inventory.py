"""What a DATA directory, or EXP/lists, can tell about the trials. No audio is decoded and no command is run."""

import os
import random
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

from dellk.errors import DellkError, log
from dellk.io.lists.audio_checks import header_seconds
from dellk.io.lists.data_dir import Utterance, has_file, read_data

Inventory = dict[str, list[Utterance]]  # by part

# How many files' headers are read in each part. Past that, a sample stands for the rest.
_MAX_HEADERS = {"train": 200, "background": 200, "cohort": 200, "enroll": 200, "test": 2000}


def read_inventory(data: str) -> Inventory:
    if not has_file(f"{data}/test", "utt2spk"):
        raise DellkError(f"{data}/test/utt2spk is missing; give the DATA directory of these trials, or EXP/lists")
    parts, length = {}, cache(header_seconds)
    for name, max_headers in _MAX_HEADERS.items():
        if has_file(folder := os.path.join(data, name), "utt2spk"):
            # A list that the experiment did without must not cost it its report.
            parts[name] = part = read_data(folder, lambda problem: log.warning("going on without a list: %s", problem))
            untimed = [place for place, utterance in enumerate(part) if utterance.source and not utterance.seconds]
            for place in random.Random(0).sample(untimed, min(len(untimed), max_headers)):
                if (whole := length(part[place].source)) and whole > part[place].start:
                    part[place] = replace(part[place], seconds=whole - part[place].start)
    _name_sessions_by_file([parts.get("enroll", []), parts["test"]])
    return parts


def _name_sessions_by_file(parts: list[list[Utterance]]) -> None:
    """EXP/lists calls a session after its first segment, which differs from part to part."""
    keys = {utterance.key for part in parts for utterance in part}
    files: dict[str, set[str]] = {}
    for utterance in (utterance for part in parts for utterance in part):
        if utterance.session in keys and utterance.source and (utterance.start or utterance.end):
            files.setdefault(utterance.session, set()).add(utterance.source)
    stems = Counter(Path(source).stem for source in set().union(*files.values()))
    names = {}
    for session, (source, *others) in files.items():
        if not others and not source.endswith("|"):
            names[session] = Path(source).stem if stems[Path(source).stem] == 1 else source
    for part in parts:
        for place, utterance in enumerate(part):
            if utterance.session in names:
                part[place] = replace(utterance, session=names[utterance.session])
