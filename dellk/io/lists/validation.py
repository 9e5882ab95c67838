"""Every problem of a DATA directory at once."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from dellk.corpus.protocol import MIN_TRAINING_SPEAKERS
from dellk.errors import DellkError, log, naming, some
from dellk.io.copies import find_copies
from dellk.io.kaldi.table_reader import open_table
from dellk.io.lists.audio_checks import absent_from_commands, check_audio
from dellk.io.lists.data_dir import SEGMENT_FORM, WAV_FORM, Utterance, parse_segment
from dellk.io.lists.declared import UNDECLARED, ListSettings
from dellk.io.lists.rows import Row
from dellk.io.lists.text import read_rows, require_one_spelling, unique
from dellk.io.lists.trial_files import read_key
from dellk.scoring.curve import require_both_classes
from dellk.scoring.trials import match_names

_TRAINING_PARTS, _EVALUATION_PARTS = ("train", "background", "cohort"), ("enroll", "test")
_MODEL_PARTS = ("cohort", "enroll")
_NAMES_SHOWN, _PROBLEMS_SHOWN = 20, 200
_ARCHIVE_PLACE = re.compile(r"(.*?)(:\d+)?(\[[\d:,]*\])?", re.DOTALL)
_WHERE_PATHS_START = "relative paths start from the working directory"
Origin = tuple[str, int | str]  # a file or a command, and the channel or the place in an archive


@dataclass
class _Problems:
    skip_failed: bool
    found: list[str] = field(default_factory=list)

    def add(self, problem: str) -> None:
        self.found.append(problem)

    def add_skippable(self, problem: str) -> None:
        """Of an utterance that a step with --skip-failed lists and goes on without."""
        if self.skip_failed:
            log.warning("%s", problem)
        else:
            self.add(problem)

    def add_names(self, names: Collection[str], problem: str, remedy: str, skippable: bool = False) -> None:
        if names:
            (self.add_skippable if skippable else self.add)(f"{problem}: {some(sorted(names), _NAMES_SHOWN)}; {remedy}")

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except DellkError as error:
            self.add(str(error))

    def read_rows(self, path: str, form: str, rest: bool = False) -> list[Row]:
        with self.catching():
            if rows := read_rows(path, form, rest=rest, report=self.add):
                return rows
            self.add(f"{path} has no entries; it should hold lines of {form}")
        return []

    def read_map(self, path: str, form: str, rest: bool = False) -> dict[str, str]:
        return {row.fields[0]: row.fields[1] for row in unique(self.read_rows(path, form, rest), self.add)}


@dataclass
class _Part:
    folder: str
    origins: dict[str, Origin | None] = field(default_factory=dict)  # of each utterance; None if its line is bad
    audio: list[Utterance] = field(default_factory=list)
    labels: list[tuple[str, str]] = field(default_factory=list)  # utt2spk

    @property
    def speakers(self) -> set[str]:
        return {speaker for _, speaker in self.labels}


def validate_data(
    data: str, skip_failed: bool, columns: ListSettings = UNDECLARED, channel: int | None = None, threads: int = 1
) -> None:
    """Raise one error that lists all problems. `channel` is the one that extraction will be told to use."""
    if not os.path.isdir(data):
        raise DellkError(f"{data} is not a folder; make one with prepare-data")
    problems = _Problems(skip_failed)
    present = [name for name in _TRAINING_PARTS + _EVALUATION_PARTS if _has(data, name)]
    is_one_part = _has(data, "wav.scp") or _has(data, "feats.scp") or (_has(data, "utt2spk") and not present)
    names = dict.fromkeys([*present, "train", "test"])
    folders = {"": data} if is_one_part else {name: os.path.join(data, name) for name in names}
    features = any(_has(folder, "feats.scp") and not _has(folder, "wav.scp") for folder in folders.values())
    parts = {name: _read_part(folder, name in _MODEL_PARTS, features, problems) for name, folder in folders.items()}
    if not is_one_part:
        with problems.catching():
            _check_trials(os.path.join(data, "trials"), parts.get("enroll"), parts["test"], problems, columns)
        _check_sizes(parts, problems)
        _check_speakers(parts, problems)
        _check_recordings(parts, problems)
        without_vad = [folder for folder in folders.values() if not _has(folder, "vad.scp")]
        if features and len(without_vad) < len(folders):
            problems.add_names(without_vad, "some parts have no vad.scp", "give all parts one, or none")
    audio = [utterance for part in parts.values() for utterance in part.audio]
    check_audio(audio, channel, threads, problems.add_skippable)
    if count := len(problems.found):
        lines = problems.found[:_PROBLEMS_SHOWN] + [f"and {count - _PROBLEMS_SHOWN} more"] * (count > _PROBLEMS_SHOWN)
        raise DellkError("\n  ".join([f"{data} has {count} problem{'s' * (count > 1)}:", *lines]))
    log.info("%s has no errors", data)


def _has(folder: str, name: str) -> bool:
    return os.path.lexists(os.path.join(folder, name))


def _read_part(folder: str, of_models: bool, features: bool, problems: _Problems) -> _Part:
    part, utt2spk, spk2gender = _Part(folder), f"{folder}/utt2spk", f"{folder}/spk2gender"
    if not os.path.isdir(folder):
        problems.add(f"the folder {folder} is missing; it should hold utt2spk, and wav.scp or feats.scp")
        return part
    if not _has(folder, index := "feats.scp" if features else "wav.scp"):
        problems.add(f"{folder} has no {index}; every part needs wav.scp, or else every part feats.scp")
    elif features:
        _read_features(part, problems)
    else:
        _read_audio_lists(part, problems)

    rows = problems.read_rows(utt2spk, "UTT SPEAKER")
    if of_models:  # an utterance may enrol several models
        rows = [Row(row.source, row.line, [" ".join(row.fields), *row.fields]) for row in rows]
    part.labels = [(row.fields[-2], row.fields[-1]) for row in unique(rows, problems.add)]
    with problems.catching():
        require_one_spelling(part.speakers, utt2spk)
    labelled, keys = {key for key, _ in part.labels}, part.origins.keys()
    if keys and labelled:
        problems.add_names(labelled - keys, f"{utt2spk} names unknown utterances", "add their audio or remove them")
        problems.add_names(keys - labelled, f"{utt2spk} lacks utterances", "add them")
    if os.path.exists(spk2gender):
        lacking = part.speakers - problems.read_map(spk2gender, "SPEAKER SEX").keys()
        problems.add_names(lacking, f"{spk2gender} lacks speakers", "add them, or delete the file")
    if os.path.exists(path := f"{folder}/utt2recording") and (sessions := problems.read_map(path, "UTT RECORDING")):
        with problems.catching():
            require_one_spelling(set(sessions.values()), path)
        if labelled and labelled.isdisjoint(sessions):
            problems.add(f"{path} names none of the utterances in {utt2spk}; write lines of UTT SESSION")
    return part


def _read_audio_lists(part: _Part, problems: _Problems) -> None:
    sources = problems.read_map(wav_scp := f"{part.folder}/wav.scp", WAV_FORM, rest=True)
    if os.path.exists(segments := f"{part.folder}/segments"):
        for row in unique(problems.read_rows(segments, SEGMENT_FORM), problems.add):
            part.origins[row.fields[0]] = None
            with problems.catching():
                part.audio += [parse_segment(row, sources)] if sources else []
    else:
        part.audio = [Utterance(key, source, recording=key) for key, source in sources.items()]
    part.origins |= {cut.key: (_absolute(cut.source), cut.channel or 0) for cut in part.audio}
    used = {cut.recording: cut.source for cut in part.audio}
    absent = [f"{key} ({source})" for key, source in used.items() if _is_missing(source)]
    problems.add_names(absent, f"{wav_scp} names missing files", _WHERE_PATHS_START, skippable=True)
    absent = list(absent_from_commands(source for source in used.values() if source.endswith("|")))
    problem = f"the commands in {wav_scp} name programs or files that are not found"
    problems.add_names(absent, problem, f"check the PATH, and note that {_WHERE_PATHS_START}", skippable=True)
    if unused := [name for name in ("feats.scp", "vad.scp") if _has(part.folder, name)]:
        log.info("%s has a wav.scp, so a recipe starts from the audio, without %s", part.folder, " and ".join(unused))


def _read_features(part: _Part, problems: _Problems) -> None:
    known = len(problems.found)
    part.origins = _read_index(feats := f"{part.folder}/feats.scp", problems)
    if len(problems.found) == known:
        with problems.catching(), open_table(f"scp:{feats}", "features"):  # which checks the table's record
            pass
    if _has(part.folder, "vad.scp"):
        lacking = part.origins.keys() - _read_index(vad := f"{part.folder}/vad.scp", problems).keys()
        problems.add_names(lacking, f"{vad} lacks utterances", "add them, or remove them from feats.scp", True)
    if _has(part.folder, "segments"):
        problems.read_rows(f"{part.folder}/segments", SEGMENT_FORM)


def _read_index(path: str, problems: _Problems) -> dict[str, Origin | None]:
    origins: dict[str, Origin | None] = {}
    archives: dict[str, str] = {}
    for key, entry in problems.read_map(path, "UTT ARCHIVE:OFFSET", rest=True).items():
        place = _ARCHIVE_PLACE.fullmatch(entry)
        assert place
        if place[1] not in archives:
            archives[place[1]] = _absolute(place[1])
        origins[key] = archives[place[1]], place[2] or ""
    problems.add_names(list(filter(_is_missing, archives)), f"{path} names missing files", _WHERE_PATHS_START, True)
    return origins


def _absolute(source: str) -> str:
    return source if source.endswith("|") else os.path.abspath(source)


def _is_missing(source: str) -> bool:
    return not source.endswith("|") and not os.path.isfile(source)


def _check_trials(path: str, enroll: _Part | None, test: _Part, problems: _Problems, columns: ListSettings) -> None:
    """With no `enroll`, both sides of a trial are utterances of `test`."""
    key, is_target = read_key(path, duplicates=problems.add, columns=columns)
    tests = sorted({*test.origins, *(utterance for utterance, _ in test.labels)})

    def places(names: list[str], known: list[str], problem: str, remedy: str) -> np.ndarray:
        found = match_names(names, known)
        unknown = [name for name, place in zip(names, found, strict=True) if place < 0 and known]
        problems.add_names(unknown, f"{path} names {problem}", remedy)
        return found

    remedy = "add them or remove their trials"
    second = places(key.tests.names, tests, f"tests that are not in {test.folder}", remedy)[key.tests.codes]
    if enroll:
        places(key.models.names, sorted(enroll.speakers), f"models that are not in {enroll.folder}", remedy)
    else:
        problem = f"first ids that are not in {test.folder}"
        first = places(key.models.names, tests, problem, f"{remedy}, or add enroll/")[key.models.codes]
        # Labels that only repeat the ids are Kaldi's way to say that the speakers are unknown.
        if not problems.found and len(test.speakers) < len(tests):
            speakers = np.unique([speaker for _, speaker in sorted(test.labels)], return_inverse=True)[1]
            if len(wrong := np.flatnonzero((speakers[first] == speakers[second]) != is_target)):
                message = "%s/utt2spk contradicts the labels of %d trials: %s; check both files"
                log.warning(message, test.folder, len(wrong), key.describe(wrong))
    with naming(path):
        require_both_classes(is_target)


def _check_sizes(parts: dict[str, _Part], problems: _Problems) -> None:
    train, count = parts["train"], len(parts["train"].speakers)
    if 0 < count < MIN_TRAINING_SPEAKERS and not {"background", "cohort"} <= parts.keys():
        problems.add(
            f"{train.folder} has {count} speaker(s), and a background and a cohort need {MIN_TRAINING_SPEAKERS}; "
            "add speakers who are not evaluated"
        )
    if count and count == len(train.labels):
        log.warning("no speaker of %s has two utterances, so training NAP, LDA or PLDA will be refused", train.folder)
    if "cohort" in parts and len(parts["cohort"].speakers) == 1:
        problems.add(f"{parts['cohort'].folder} has one model, and score normalisation needs two or more; add some")


def _check_speakers(parts: dict[str, _Part], problems: _Problems) -> None:
    """The utt2spk of cohort and enroll names models. Their speakers are looked up in the parts that name speakers.

    Failing that, a model may have its speaker's name, or its ids may start as that speaker's other ids do.
    """
    training = [parts[name] for name in ("train", "background") if name in parts]
    labels = [label for part in [*training, parts["test"]] for label in part.labels]
    starts = {key[: len(speaker) + 1] for key, speaker in labels if key.startswith(speaker)}

    def speakers_of(name: str) -> set[str]:
        models, found = parts[name], set()
        if name not in _MODEL_PARTS:
            return models.speakers
        listed: dict[str, str] = {}
        for part in training if name == "cohort" else [parts["test"]]:
            shared = {key for key, origin in models.origins.items() if origin == part.origins.get(key)}
            listed |= {key: speaker for key, speaker in part.labels if key in shared}
        for key, model in models.labels:
            if key in listed:
                found.add(listed[key])
            else:
                fitting = [key[: mark.start()] for mark in re.finditer(r"[-_/]", key) if key[: mark.end()] in starts]
                found.update([model, *fitting[-1:]])  # ann-lee-1 is ann-lee's, not ann's
        return found

    evaluated = {speaker for name in _EVALUATION_PARTS if name in parts for speaker in speakers_of(name)}
    for name in _TRAINING_PARTS:
        if name in parts:
            problem = f"evaluation speakers leak into {parts[name].folder}"
            problems.add_names(speakers_of(name) & evaluated, problem, "remove them from it")


def _check_recordings(parts: dict[str, _Part], problems: _Problems) -> None:
    """A recording leaks under its own name, or as a copy."""

    def origins_of(names: Collection[str]) -> set[Origin]:
        return {origin for name in names if name in parts for origin in parts[name].origins.values() if origin}

    evaluated = origins_of(_EVALUATION_PARTS)
    tested, trained = {file for file, _ in evaluated}, {file for file, _ in origins_of(_TRAINING_PARTS)}
    groups = find_copies(tested | trained, lambda group: not (tested.isdisjoint(group) or trained.isdisjoint(group)))
    original = {file: group[0] for group in groups for file in group}
    evaluated = {(original.get(file, file), place) for file, place in evaluated}
    for part in (parts[name] for name in _TRAINING_PARTS if name in parts):
        shared = [key for key, at in part.origins.items() if at and (original.get(at[0], at[0]), at[1]) in evaluated]
        problem = f"recordings of enroll or test leak into {part.folder}"
        problems.add_names(shared, problem, "remove these utterances, which are the same files or copies of them")
