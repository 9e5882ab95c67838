"""Every problem of a DATA directory at once."""

import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache

import numpy as np

from dellk.corpus.protocol import MIN_TRAINING_SPEAKERS
from dellk.errors import DellkError, log, naming, some
from dellk.io.audio.pipes import inspect_pipe
from dellk.io.audio.suffixes import take_name
from dellk.io.copies import find_copies
from dellk.io.kaldi.scp import LOCATION
from dellk.io.kaldi.table_reader import open_table
from dellk.io.lists.audio_checks import check_audio
from dellk.io.lists.data_dir import DataDirectory, common_index, has_file, read_locations
from dellk.io.lists.declared import UNDECLARED, ListSettings
from dellk.io.lists.rows import Row
from dellk.io.lists.text import catching, unique
from dellk.io.lists.trial_files import read_key
from dellk.scoring.curve import require_both_classes
from dellk.scoring.trials import match_names

_TRAINING_PARTS = ("train", "background", "cohort")
_EVALUATION_PARTS = ("enroll", "test")
_MODEL_PARTS = ("cohort", "enroll")
_NAMES_SHOWN = 20
_PROBLEMS_SHOWN = 200
_WHERE_PATHS_START = "relative paths start from the working directory"
Origin = tuple[str, int | str]  # a take, an archive or a command, and the channel or the place in an archive


class _Problems(list[str]):
    def add_names(self, names: Collection[str], problem: str, remedy: str) -> None:
        if names:
            self.append(f"{problem}: {some(sorted(names), _NAMES_SHOWN)}; {remedy}")


class _Part(DataDirectory):
    """A data directory whose lists are checked against each other. What --skip-failed passes over is `skippable`."""

    def __init__(
        self, folder: str, of_models: bool, index: str | None, problems: _Problems, skippable: _Problems
    ) -> None:
        super().__init__(folder, index == "wav.scp" and has_file(folder, index), problems.append)
        self.origins: dict[str, Origin] = {}
        self.files: set[str] = set()  # those that exist, by their absolute paths
        if index and not has_file(folder, index):
            problems.append(f"{folder} has no {index}; every part needs wav.scp, or else every part feats.scp")
        elif index == "feats.scp":
            self._check_features(problems, skippable)
        elif index:
            self._check_sources(skippable)
        self._check_labels(of_models, problems)

    def _check_sources(self, skippable: _Problems) -> None:
        programs: set[str] = set()
        missing: dict[str, None] = {}  # a list's own order is quick to sort
        for key, utterance in self.located.items():
            file = utterance.source
            take = file or f"{self.folder} {key}"  # with a bad line it has no source, and must equal no other
            channel: int | None = 0
            if file.endswith("|"):
                named, file, channel = inspect_pipe(file)
                programs |= named
            if file and not os.path.isfile(file):
                missing[f"{utterance.session} ({file})"] = None
            elif file and channel is not None:
                file = os.path.abspath(file)
                self.files.add(file)
                take = take_name(file)
            self.origins[key] = take, channel or utterance.channel or 0
        skippable.add_names(missing, f"{self.folder}/wav.scp names missing files", _WHERE_PATHS_START)
        absent = [name for name in programs if not shutil.which(name)]
        skippable.add_names(absent, f"{self.folder}/wav.scp names programs that are not found", "check the PATH")
        if unused := " and ".join(name for name in ("feats.scp", "vad.scp") if has_file(self.folder, name)):
            log.info("%s has a wav.scp, so a recipe starts from the audio, without %s", self.folder, unused)

    def _check_features(self, problems: _Problems, skippable: _Problems) -> None:
        feats, vad = f"{self.folder}/feats.scp", f"{self.folder}/vad.scp"
        known = len(problems) + len(skippable)
        self.origins = _read_index(feats, problems, skippable)
        self.files = {archive for archive, _ in self.origins.values()}
        if len(problems) + len(skippable) == known:
            with catching(problems.append), open_table(f"scp:{feats}", "features"):  # which checks the table's record
                pass
        if os.path.lexists(vad):
            lacking = self.origins.keys() - _read_index(vad, problems, skippable)
            skippable.add_names(lacking, f"{vad} lacks utterances", "add them, or remove them from feats.scp")

    def _check_labels(self, of_models: bool, problems: _Problems) -> None:
        utt2spk = f"{self.folder}/utt2spk"
        self.speaker_of = dict(row.fields for row in self.labels)
        if of_models:  # an utterance may enrol several models
            unique([Row(utt2spk, row.line, [" ".join(row.fields)]) for row in self.labels], problems.append)
        else:
            unique(self.labels, problems.append)
        labelled, listed = self.speaker_of.keys(), self.origins.keys()
        if listed and labelled:
            problems.add_names(
                labelled - listed, f"{utt2spk} names unknown utterances", "add their audio or remove them"
            )
            problems.add_names(listed - labelled, f"{utt2spk} lacks utterances", "add them")
        if self.sexes:
            lacking = self.speakers.difference(self.sexes)
            problems.add_names(lacking, f"{self.folder}/spk2gender lacks speakers", "add them, or delete the file")
        if self.sessions and labelled and labelled.isdisjoint(self.sessions):
            problems.append(
                f"{self.folder}/utt2recording names none of the utterances in {utt2spk}; write lines of UTT SESSION"
            )


def validate_data(
    data: str,
    skip_failed: bool,
    columns: ListSettings = UNDECLARED,
    channel: int | None = None,
    threads: int = 1,
    listen: Callable[[Mapping[str, DataDirectory]], Iterable[str]] | None = None,
) -> None:
    """Raise one error that lists all problems. `channel` is the one that extraction will be told to use.

    `listen` gives more problems of the parts. It is slow, so it runs only if there is no other.
    """
    if not os.path.isdir(data):
        raise DellkError(f"{data} is not a folder; make one with prepare-data")
    problems = _Problems()
    skippable = _Problems() if skip_failed else problems
    entries = set(os.listdir(data))
    present = entries.intersection(_TRAINING_PARTS + _EVALUATION_PARTS)
    is_one_part = entries & {"wav.scp", "feats.scp"} or ("utt2spk" in entries and not present)
    folders = {name: os.path.join(data, name) for name in sorted(present | {"train", "test"})}
    if is_one_part:
        folders = {"": data}
    index = common_index(folders.values())
    if not index:
        log.warning("%s has no wav.scp or feats.scp, so it can only label vectors from elsewhere", data)
    parts = {name: _Part(path, name in _MODEL_PARTS, index, problems, skippable) for name, path in folders.items()}
    if not is_one_part:
        with catching(problems.append):
            _check_trials(os.path.join(data, "trials"), parts.get("enroll"), parts["test"], problems, columns)
        _check_sizes(parts, problems)
        _check_leaks(parts, problems)
        without_vad = [folder for folder in folders.values() if not has_file(folder, "vad.scp")]
        if index == "feats.scp" and len(without_vad) < len(folders):
            problems.add_names(without_vad, "some parts have no vad.scp", "give all parts one, or none")
    audio = (utterance for part in parts.values() for utterance in part.located.values())
    check_audio(audio, channel, threads, skippable.append)
    if skip_failed:
        for problem in skippable:
            log.warning("%s", problem)
    if listen and not problems:
        problems.extend(listen(parts))
    if problems:
        count = len(problems)
        if count > _PROBLEMS_SHOWN:
            problems[_PROBLEMS_SHOWN:] = [f"and {count - _PROBLEMS_SHOWN} more"]
        noun = "problem" if count == 1 else "problems"
        raise DellkError("\n  ".join([f"{data} has {count} {noun}:", *problems]))
    log.info("%s has no errors", data)


def _read_index(path: str, problems: _Problems, skippable: _Problems) -> dict[str, Origin]:
    origins: dict[str, Origin] = {}
    archives, absolute = set(), cache(os.path.abspath)
    for key, location in read_locations(path, problems.append).items():
        archive, offset, _ = LOCATION.fullmatch(location).groups()  # type: ignore[union-attr]
        archives.add(archive)
        origins[key] = absolute(archive), offset
    missing = [archive for archive in archives if not archive.endswith("|") and not os.path.isfile(archive)]
    skippable.add_names(missing, f"{path} names missing files", _WHERE_PATHS_START)
    return origins


def _check_trials(path: str, enroll: _Part | None, test: _Part, problems: _Problems, columns: ListSettings) -> None:
    """With no `enroll`, both sides of a trial are utterances of `test`."""
    key, is_target = read_key(path, duplicates=problems.append, columns=columns)
    tests = sorted({*test.origins, *test.speaker_of})

    def places(names: list[str], known: list[str], problem: str, advice: str = "") -> np.ndarray:
        found = match_names(names, known)
        unknown = [name for name, place in zip(names, found, strict=True) if place < 0 and known]
        problems.add_names(unknown, f"{path} names {problem}", f"add them or remove their trials{advice}")
        return found

    second = places(key.tests.names, tests, f"tests that are not in {test.folder}")
    if enroll:
        places(key.models.names, sorted(enroll.speakers), f"models that are not in {enroll.folder}")
    else:
        first = places(key.models.names, tests, f"first ids that are not in {test.folder}", ", or add enroll/")
        # Labels that only repeat the ids are Kaldi's way to say that the speakers are unknown.
        if not problems and len(test.speakers) < len(tests):
            _, speakers = np.unique([test.speaker_of[name] for name in tests], return_inverse=True)
            is_same = speakers[first][key.models.codes] == speakers[second][key.tests.codes]
            wrong = np.flatnonzero(is_same != is_target)
            if len(wrong):
                message = "%s/utt2spk contradicts the labels of %d trials: %s; check both files"
                log.warning(message, test.folder, len(wrong), key.describe(wrong))
    with naming(path):
        require_both_classes(is_target)


def _check_sizes(parts: dict[str, _Part], problems: _Problems) -> None:
    train = parts["train"]
    count = len(train.speakers)
    if 0 < count < MIN_TRAINING_SPEAKERS and not {"background", "cohort"} <= parts.keys():
        problems.append(
            f"{train.folder} has {count} speaker(s), and a background and a cohort need {MIN_TRAINING_SPEAKERS}; "
            "add speakers who are not evaluated"
        )
    cohort = parts.get("cohort")
    if cohort and len(cohort.speakers) == 1:
        problems.append(f"{cohort.folder} has one model, and score normalisation needs two or more; add some")


def _check_leaks(parts: dict[str, _Part], problems: _Problems) -> None:
    """A speaker leaks by name. A recording leaks under its own name, through a pipe, or as a copy."""
    training = [name for name in _TRAINING_PARTS if name in parts]
    evaluation = [name for name in _EVALUATION_PARTS if name in parts]
    speakers = {speaker for name in evaluation for speaker in _speakers_of(name, parts)}
    evaluated = {origin for name in evaluation for origin in parts[name].origins.values()}
    tested = {file for name in evaluation for file in parts[name].files}
    trained = {file for name in training for file in parts[name].files}
    groups = find_copies(tested | trained, lambda group: not (tested.isdisjoint(group) or trained.isdisjoint(group)))
    copies = {take_name(file): group for group in groups for file in group}
    evaluated |= {(take_name(copy), place) for take, place in evaluated for copy in copies.get(take, [])}
    for name in training:
        part = parts[name]
        leaked = _speakers_of(name, parts) & speakers
        problems.add_names(leaked, f"evaluation speakers leak into {part.folder}", "remove them from it")
        problems.add_names(
            [key for key, origin in part.origins.items() if origin in evaluated],
            f"recordings of enroll or test leak into {part.folder}",
            "remove these utterances, which are the same files or copies of them",
        )


def _speakers_of(name: str, parts: dict[str, _Part]) -> set[str]:
    """The utt2spk of cohort and enroll names models. Their speakers are looked up in the parts that name speakers.

    Failing that, a model may have its speaker's name, or its ids may start as that speaker's other ids do.
    """
    models = parts[name]
    if name not in _MODEL_PARTS:
        return models.speakers
    labelled = [part for other, part in parts.items() if other not in _MODEL_PARTS]
    starts = {
        key[: len(speaker) + 1]
        for part in labelled
        for key, speaker in part.speaker_of.items()
        if key.startswith(speaker)
    }
    found = set()
    for row in models.labels:
        key, model = row.fields
        origin = models.origins.get(key)
        for part in labelled:
            if key in part.speaker_of and origin and part.origins.get(key) == origin:
                found.add(part.speaker_of[key])
                break
        else:
            fitting = [key[: mark.start()] for mark in re.finditer(r"[-_/]", key) if key[: mark.end()] in starts]
            found.update([model, *fitting[-1:]])  # ann-lee-1 is ann-lee's, not ann's
    return found
