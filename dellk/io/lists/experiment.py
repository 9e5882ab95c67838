"""Any layout of DATA as the lists that recipes work from."""

import os
import random
from dataclasses import replace

import numpy as np

from dellk.corpus.protocol import Clip, training_parts
from dellk.errors import DellkError, log, naming
from dellk.io.kaldi.table_reader import open_table
from dellk.io.lists.data_dir import pair_lines, part_files
from dellk.io.lists.declared import UNDECLARED, ListSettings
from dellk.io.lists.parts import audio_lists, has_file, read_locations, read_part
from dellk.io.lists.trial_files import read_key, write_columns
from dellk.io.store.atomic import open_output, write_text
from dellk.scoring.trials import Column, match_names, require_names
from dellk.settings.corpus import ProtocolSettings

Part = list[tuple[Clip, str]]
_PARTS = ("test", "enroll", "train", "background", "cohort")  # in the order in which they keep their ids
_MAX_BACKGROUND = 8000
_SOURCES = ("wav.scp", "segments", "feats.scp", "cepstra.scp", "vad.scp")


def write_experiment_lists(data: str, target: str, columns: ListSettings = UNDECLARED) -> None:
    given = [name for name in _PARTS if has_file(f"{data}/{name}", "utt2spk")]
    if absent := [name for name in ("train", "test") if name not in given]:
        raise DellkError(f"{data}/{absent[0]}/utt2spk is missing; DATA needs train/, test/ and trials")
    features = not all(has_file(f"{data}/{name}", "wav.scp") for name in given)
    if features and (lacking := [name for name in given if not has_file(f"{data}/{name}", "feats.scp")]):
        raise DellkError(f"every part of {data} needs wav.scp, or else every part feats.scp; {lacking[0]} has none")
    if not features and any(has_file(f"{data}/{name}", file) for name in given for file in ("feats.scp", "vad.scp")):
        log.info("the audio is used, not feats.scp or vad.scp; to use those, leave wav.scp out")
    as_given = {name: read_part(f"{data}/{name}", features) for name in given}
    parts = _with_distinct_ids(as_given)
    key, is_target = read_key(f"{data}/trials", columns=columns)
    if "enroll" not in parts:
        parts["enroll"] = _pair_models(key.models.names, parts["test"], data)
    if not {"background", "cohort"} <= parts.keys():
        with naming(f"{data}/train"):
            parts = _derived(parts["train"]) | parts

    clips = {clip.key: clip for part in parts.values() for clip, _ in part}.values()
    files = _feature_lists(data, as_given, parts) if features else audio_lists(clips)
    files = {f"all/{name}": text for name, text in files.items()}
    if not features:
        evaluated = {clip.key: clip for name in ("enroll", "test") for clip, _ in parts[name]}.values()
        files |= {f"evaluated/{name}": text for name, text in audio_lists(evaluated).items()}
    for name, part in parts.items():
        lists = part_files(part)
        files |= {f"{name}/{file}": text for file, text in lists.items() if not (features and file in _SOURCES)}
        log.info("%s: %d utterances, %d labels", name, len(part), len({label for _, label in part}))
    if any(os.path.realpath(f"{target}/{name}") == os.path.realpath(f"{data}/{name}") for name in given):
        raise DellkError(f"{target} would overwrite the lists of {data}; give another folder")
    _write(target, files)
    with open_output(f"{target}/trials") as file:
        write_columns(file, [key.models, key.tests, Column(["nontarget", "target"], is_target.astype(np.int8))])


def _with_distinct_ids(parts: dict[str, Part]) -> dict[str, Part]:
    """All parts go into one table. Where an id stands for different audio in two, the later part's gets a suffix."""
    known: dict[str, tuple[object, ...]] = {}

    def renamed(clip: Clip, part: str) -> Clip:
        audio, key = (clip.source, clip.start, clip.end, clip.channel), clip.key
        while known.setdefault(key, audio) != audio:
            key = f"{key}@{part}"
        return clip if key == clip.key else replace(clip, key=key)

    return {name: [(renamed(clip, name), label) for clip, label in part] for name, part in parts.items()}


def _pair_models(names: list[str], tests: Part, data: str) -> Part:
    """In a pair list, the first utterance of a trial enrols a model by itself."""
    places = match_names(names, [clip.key for clip, _ in tests])
    require_names(names, places, "first ids of the trials", f"{data}/test", "add them, or list the models in enroll/")
    return [(tests[place][0], tests[place][0].key) for place in places]


def _derived(train: Part) -> dict[str, Part]:
    parts = training_parts([clip for clip, _ in train], ProtocolSettings())
    if len(background := parts["background"]) > _MAX_BACKGROUND:
        parts["background"] = random.Random(0).sample(background, _MAX_BACKGROUND)
    return parts


def _feature_lists(data: str, as_given: dict[str, Part], parts: dict[str, Part]) -> dict[str, str]:
    """feats.scp if dellk has post-processed the features; else cepstra.scp, and vad.scp if there are decisions."""
    with open_table(f"scp:{data}/train/feats.scp", "features") as table:
        lineage = table.record.lineage
    processed = "finish-feats setting" in lineage or not lineage.get("front end", {"kaldi": True}).get("kaldi")
    places = {clip.key: clip.source for part in parts.values() for clip, _ in part}
    files = {"feats.scp" if processed else "cepstra.scp": pair_lines(places.items())}
    with_vad = [name for name in as_given if has_file(f"{data}/{name}", "vad.scp")]
    if processed or not with_vad:
        log.info("the features are used %s", "as they are" if processed else "without a VAD, as there is no vad.scp")
        return files
    if len(with_vad) < len(as_given):
        raise DellkError(f"only some parts of {data} have a vad.scp ({', '.join(with_vad)}); give all one, or none")
    decisions: dict[str, str] = {}
    for name, part in as_given.items():
        places = read_locations(f"{data}/{name}/vad.scp")
        pairs = zip(part, parts[name], strict=True)
        decisions |= {new.key: places[old.key] for (old, _), (new, _) in pairs if old.key in places}
    return files | {"vad.scp": pair_lines(decisions.items())}


def _write(target: str, files: dict[str, str]) -> None:
    """Lists of an earlier layout go, since recipes act on which files there are."""
    for folder in ("all", "evaluated", *_PARTS):
        for name in (*_SOURCES, "spk2gender", "utt2recording"):
            if f"{folder}/{name}" not in files and os.path.exists(stale := f"{target}/{folder}/{name}"):
                os.unlink(stale)
    for name, text in files.items():
        write_text(f"{target}/{name}", text)
