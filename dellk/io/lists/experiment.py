"""Any layout of DATA as the lists that recipes work from."""

import os
import random
from dataclasses import replace
from itertools import chain, product
from pathlib import Path

import numpy as np

from dellk.corpus.protocol import Parts, training_parts
from dellk.errors import DellkError, log, naming
from dellk.io.kaldi.table_reader import open_table
from dellk.io.lists.data_dir import (
    Utterance,
    audio_lists,
    common_index,
    has_file,
    pair_lines,
    part_files,
    read_locations,
    read_part,
)
from dellk.io.lists.declared import UNDECLARED, ListSettings
from dellk.io.lists.trial_files import read_key, write_columns
from dellk.io.store.atomic import open_output, write_text
from dellk.scoring.trials import Column, find_names
from dellk.settings.corpus import ProtocolSettings

_PARTS = ("test", "enroll", "train", "background", "cohort")  # in the order in which they keep their ids
_MAX_BACKGROUND = 8000
_OPTIONAL_LISTS = ("wav.scp", "segments", "feats.scp", "cepstra.scp", "vad.scp", "spk2gender", "utt2recording")


def write_experiment_lists(data: str, target: str, columns: ListSettings = UNDECLARED) -> None:
    given = [name for name in _PARTS if name in ("train", "test") or has_file(f"{data}/{name}", "utt2spk")]
    if any(os.path.realpath(f"{target}/{name}") == os.path.realpath(f"{data}/{name}") for name in given):
        raise DellkError(f"{target} would overwrite the lists of {data}; give another folder")
    index = common_index([f"{data}/{name}" for name in given])
    audio = index == "wav.scp"

    as_given = {name: read_part(f"{data}/{name}", index) for name in given}
    parts = _with_distinct_ids(as_given)
    key, is_target = read_key(f"{data}/trials", columns=columns)
    if "enroll" not in parts:
        parts["enroll"] = _pair_models(key.models.names, parts["test"], data)
    parts = with_training_parts(parts, data)

    folders = {name: part_files(part, audio) for name, part in parts.items()}
    if audio:
        folders["all"] = audio_lists(chain(*parts.values()))
        folders["evaluated"] = audio_lists(parts["enroll"] + parts["test"])
    elif index:
        folders["all"] = _feature_lists(data, as_given, parts)
    # Lists of an earlier layout go, since recipes act on which files there are.
    for folder, name in product(("all", "evaluated", *_PARTS), _OPTIONAL_LISTS):
        if name not in folders.get(folder, ()):
            Path(target, folder, name).unlink(missing_ok=True)
    write_folders(target, folders)
    with open_output(f"{target}/trials") as file:
        write_columns(file, [key.models, key.tests, Column(["nontarget", "target"], is_target.astype(np.int8))])
    log_sizes(parts)


def with_training_parts(parts: Parts, data: str) -> Parts:
    """A background and a cohort are drawn from train where they are lacking."""
    if {"background", "cohort"} <= parts.keys():
        return parts
    with naming(f"{data}/train"):
        derived = training_parts(parts["train"], ProtocolSettings())
    if len(derived["background"]) > _MAX_BACKGROUND:
        derived["background"] = random.Random(0).sample(derived["background"], _MAX_BACKGROUND)
    return derived | parts


def write_folders(target: str | os.PathLike[str], folders: dict[str, dict[str, str]]) -> None:
    for folder, files in folders.items():
        for name, text in files.items():
            write_text(f"{target}/{folder}/{name}", text)


def log_sizes(parts: Parts) -> None:
    for name, part in parts.items():
        log.info("%s: %d utterances, %d labels", name, len(part), len({utterance.speaker for utterance in part}))


def _with_distinct_ids(parts: Parts) -> Parts:
    """All parts go into one table. Where an id stands for different audio in two, the later part's gets a suffix."""
    known: dict[str, tuple[object, ...]] = {}
    distinct: Parts = {name: [] for name in parts}
    for name, part in parts.items():
        for clip in part:
            audio = clip.source, clip.start, clip.end, clip.channel
            while known.setdefault(clip.key, audio) != audio:
                clip = replace(clip, key=f"{clip.key}@{name}")
            distinct[name].append(clip)
    return distinct


def _pair_models(names: list[str], tests: list[Utterance], data: str) -> list[Utterance]:
    """In a pair list, the first utterance of a trial enrols a model by itself."""
    places = find_names(
        names,
        [clip.key for clip in tests],
        "first ids of the trials",
        f"{data}/test",
        "add them, or list the models in enroll/",
    )
    return [replace(tests[place], speaker=tests[place].key) for place in places]


def _feature_lists(data: str, as_given: Parts, parts: Parts) -> dict[str, str]:
    """feats.scp if dellk has post-processed the features; else cepstra.scp, and vad.scp if there are decisions."""
    with open_table(f"scp:{data}/train/feats.scp", "features") as table:
        lineage = table.record.lineage
    index = pair_lines({clip.key: clip.source for clip in chain(*parts.values())}.items())
    if "finish-feats setting" in lineage or not lineage.get("front end", {"kaldi": True}).get("kaldi"):
        log.info("the features are used as they are")
        return {"feats.scp": index}
    if not any(has_file(f"{data}/{name}", "vad.scp") for name in as_given):
        log.info("the features are used without a VAD, as there is no vad.scp")
        return {"cepstra.scp": index}
    decisions: dict[str, str] = {}
    for name, part in as_given.items():
        places = read_locations(f"{data}/{name}/vad.scp")
        for old, new in zip(part, parts[name], strict=True):
            if old.key in places:
                decisions[new.key] = places[old.key]
    return {"cepstra.scp": index, "vad.scp": pair_lines(decisions.items())}
