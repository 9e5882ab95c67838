"""What a DATA directory, or EXP/lists, can tell about the trials. No audio is decoded and no command is run."""

from collections import Counter
from functools import cache
from pathlib import Path

from dellk.corpus.grouping import grouped
from dellk.corpus.sampling import drawn
from dellk.errors import DellkError, log, some
from dellk.io.lists.audio_checks import header_seconds
from dellk.io.lists.data_dir import Utterance, has_file, read_data

Inventory = dict[str, list[Utterance]]  # by part

# How many files' headers are read in each part. Past that, a sample stands for the rest.
_MAX_HEADERS = {"train": 200, "background": 200, "cohort": 200, "enroll": 200, "test": 2000}


def read_inventory(data: str) -> Inventory:
    if not has_file(f"{data}/test", "utt2spk"):
        raise DellkError(f"{data}/test/utt2spk is missing; give the DATA directory of these trials, or EXP/lists")
    parts = {}
    file_seconds = cache(header_seconds)
    problems: list[str] = []  # a list that the experiment did without must not cost it its report
    for name, max_headers in _MAX_HEADERS.items():
        if has_file(f"{data}/{name}", "utt2spk"):
            parts[name] = read_data(f"{data}/{name}", problems.append)
            untimed = [utterance for utterance in parts[name] if utterance.source and not utterance.seconds]
            for utterance in drawn(untimed, max_headers):
                whole = file_seconds(utterance.source)
                if whole > utterance.start:
                    utterance.seconds = whole - utterance.start
    if problems:
        log.warning("going on without a list: %s", some(problems))
    _name_sessions_by_file(parts.get("enroll", []) + parts["test"])
    return parts


def _name_sessions_by_file(utterances: list[Utterance]) -> None:
    """EXP/lists calls a session after its first segment, which differs from part to part."""
    keys = {utterance.key for utterance in utterances}
    segments = [cut for cut in utterances if cut.session in keys and cut.source and (cut.start or cut.end)]
    stems = Counter(Path(source).stem for source in {cut.source for cut in segments})
    names = {}
    for session, (source, *others) in grouped({(cut.session, cut.source) for cut in segments}).items():
        if not others and not source.endswith("|"):
            stem = Path(source).stem
            names[session] = stem if stems[stem] == 1 else source
    for utterance in utterances:
        utterance.session = names.get(utterance.session, utterance.session)
