"""Every problem of a DATA directory at once."""

import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from dellk.errors import DellkError, log, some
from dellk.io.copies import find_copies
from dellk.io.lists.data_dir import SEGMENT_FORM, WAV_FORM, parse_segment
from dellk.io.lists.declared import ListSettings
from dellk.io.lists.text import Row, decode, parse_rows, unique
from dellk.io.lists.trial_files import read_key
from dellk.io.streams import open_input
from dellk.scoring.curve import require_both_classes
from dellk.scoring.trials import match_names

TRAINING_PARTS, EVALUATION_PARTS = ("train", "background", "cohort"), ("enroll", "test")
_REQUIRED_PARTS, _MODEL_PARTS = ("train", "test"), ("cohort", "enroll")
_NAMES_SHOWN, _PROBLEMS_SHOWN = 20, 200
_ARCHIVE_PLACE = re.compile(r"(.*?)(:\d+)?(\[[\d:,]*\])?")
_WHERE_PATHS_START = "relative paths start from the working directory"
Report = Callable[[str], None]
Origin = tuple[str, int | str]  # a file or a command, and the channel or the place in an archive


@dataclass
class _Part:
    folder: str
    origins: dict[str, Origin | None] = field(default_factory=dict)  # of each utterance; None if its line is bad
    labels: list[tuple[str, str]] = field(default_factory=list)  # utt2spk

    @property
    def owners(self) -> set[str]:
        return {owner for _, owner in self.labels}


def validate_data(data: str, skip_failed: bool, columns: ListSettings) -> None:
    """With `skip_failed`, missing audio is only a warning, since extraction will list and skip it."""
    if not os.path.isdir(data):
        raise DellkError(f"{data} is not a folder; make one with prepare-data")
    problems: list[str] = []
    on_missing = log.warning if skip_failed else problems.append
    present = [name for name in TRAINING_PARTS + EVALUATION_PARTS if _has(data, name)]
    is_one_part = _has(data, "wav.scp") or _has(data, "feats.scp") or (_has(data, "utt2spk") and not present)
    folders = [data] if is_one_part else [f"{data}/{name}" for name in present]
    features = any(_has(folder, "feats.scp") and not _has(folder, "wav.scp") for folder in folders)
    if is_one_part:
        _read_part(data, False, features, problems.append, on_missing)
    else:
        parts = {
            name: _read_part(os.path.join(data, name), name in _MODEL_PARTS, features, problems.append, on_missing)
            for name in TRAINING_PARTS + EVALUATION_PARTS
            if name in present or name in _REQUIRED_PARTS
        }
        _check_trials(
            os.path.join(data, "trials"), parts.get("enroll"), parts["test"], problems.append, columns=columns
        )
        _check_speakers(parts, problems.append)
        _check_recordings(parts, problems.append)
    if problems:
        more = f"\n  and {len(problems) - _PROBLEMS_SHOWN} more" * (len(problems) > _PROBLEMS_SHOWN)
        listed = "".join(f"\n  {problem}" for problem in problems[:_PROBLEMS_SHOWN])
        raise DellkError(f"{data} has {len(problems)} problem{'s' * (len(problems) > 1)}:{listed}{more}")
    log.info("%s is sound", data)


def _has(folder: str, name: str) -> bool:
    return os.path.lexists(os.path.join(folder, name))


def _rows(path: str, form: str, report: Report, rest: bool = False) -> list[Row]:
    try:
        with open_input(path) as file:
            rows = parse_rows(decode(file.read(), path), path, form, rest=rest, report=report)
    except DellkError as error:
        report(str(error))
        return []
    if not rows:
        report(f"{path} has no entries; it should hold lines of {form}")
    return rows


def _map(path: str, form: str, report: Report, rest: bool = False) -> dict[str, str]:
    return {row.fields[0]: row.fields[1] for row in unique(_rows(path, form, report, rest), report)}


def _list(report: Report, names: Collection[str], problem: str, remedy: str) -> None:
    if names:
        report(f"{problem}: {some(sorted(names), _NAMES_SHOWN)}; {remedy}")


def _read_part(folder: str, of_models: bool, features: bool, report: Report, on_missing: Report) -> _Part:
    part, utt2spk, spk2gender = _Part(folder), f"{folder}/utt2spk", f"{folder}/spk2gender"
    if not os.path.isdir(folder):
        report(f"the folder {folder} is missing; it should hold utt2spk, and wav.scp or feats.scp")
        return part
    if not _has(folder, index := "feats.scp" if features else "wav.scp"):
        report(f"{folder} has no {index}; every part needs wav.scp, or else every part feats.scp")
    elif features:
        part.origins = _read_index(f"{folder}/feats.scp", report, on_missing)
        if _has(folder, "vad.scp"):
            lacking = part.origins.keys() - _read_index(f"{folder}/vad.scp", report, on_missing).keys()
            _list(on_missing, lacking, f"{folder}/vad.scp lacks utterances", "add them, or remove them from feats.scp")
    else:
        part.origins = _read_audio_lists(folder, report, on_missing)
        if unused := [name for name in ("feats.scp", "vad.scp") if _has(folder, name)]:
            log.info("%s has a wav.scp, so a recipe starts from the audio, without %s", folder, " and ".join(unused))

    rows = _rows(utt2spk, "UTT SPEAKER", report)
    if of_models:  # an utterance may enrol several models
        rows = [Row(row.source, row.line, [" ".join(row.fields), *row.fields]) for row in rows]
    part.labels = [(row.fields[-2], row.fields[-1]) for row in unique(rows, report)]
    if part.origins and rows:
        labelled, keys = {key for key, _ in part.labels}, part.origins.keys()
        _list(report, labelled - keys, f"{utt2spk} names unknown utterances", "add their audio or remove them")
        _list(report, keys - labelled, f"{utt2spk} lacks utterances", "add them")
    if os.path.exists(spk2gender):
        sexed = _map(spk2gender, "SPEAKER SEX", report).keys()
        _list(report, part.owners - sexed, f"{spk2gender} lacks speakers", "add them, or delete the file")
    return part


def _read_audio_lists(folder: str, report: Report, on_missing: Report) -> dict[str, Origin | None]:
    sources = _map(wav_scp := f"{folder}/wav.scp", WAV_FORM, report, rest=True)
    origins: dict[str, Origin | None] = {}
    if os.path.exists(segments := f"{folder}/segments"):
        used = set()
        for row in unique(_rows(segments, SEGMENT_FORM, report), report):
            origins[row.fields[0]] = None
            try:
                if sources:
                    one = parse_segment(row, sources)
                    origins[one.key] = _absolute(one.source), one.channel or 0
                    used.add(row.fields[1])
            except DellkError as error:
                report(str(error))
        sources = {key: sources[key] for key in used}
    else:
        origins = {key: (_absolute(source), 0) for key, source in sources.items()}
    absent = [f"{key} ({source})" for key, source in sources.items() if _is_missing(source)]
    _list(on_missing, absent, f"{wav_scp} names missing files", _WHERE_PATHS_START)
    return origins


def _read_index(path: str, report: Report, on_missing: Report) -> dict[str, Origin | None]:
    origins: dict[str, Origin | None] = {}
    archives: dict[str, str] = {}
    for key, entry in _map(path, "UTT ARCHIVE:OFFSET", report, rest=True).items():
        place = _ARCHIVE_PLACE.fullmatch(entry)
        archive, offset = (place[1], place[2] or "") if place else (entry, "")
        if archive not in archives:
            archives[archive] = _absolute(archive)
        origins[key] = archives[archive], offset
    _list(on_missing, list(filter(_is_missing, archives)), f"{path} names missing files", _WHERE_PATHS_START)
    return origins


def _absolute(source: str) -> str:
    return source if source.endswith("|") else os.path.abspath(source)


def _is_missing(source: str) -> bool:
    return not source.endswith("|") and not os.path.isfile(source)


def _check_trials(path: str, enroll: _Part | None, test: _Part, report: Report, columns: ListSettings) -> None:
    """With no `enroll`, both sides of a trial are utterances of `test`."""
    try:
        key, is_target = read_key(path, duplicates=report, columns=columns)
    except DellkError as error:
        return report(str(error))
    tests = sorted({*test.origins, *(key for key, _ in test.labels)})
    models = f"models that are not in {enroll.folder}" if enroll else f"first ids that are not in {test.folder}"
    for problem, names, known, remedy in (
        (models, key.models.names, sorted(enroll.owners) if enroll else tests, "" if enroll else ", or add enroll/"),
        (f"tests that are not in {test.folder}", key.tests.names, tests, ""),
    ):
        unknown = [name for name, place in zip(names, match_names(names, known), strict=True) if place < 0 and known]
        _list(report, unknown, f"{path} names {problem}", f"add them or remove their trials{remedy}")
    try:
        require_both_classes(is_target)
    except DellkError as error:
        report(f"{path}: {error}")
    return None


def _check_speakers(parts: dict[str, _Part], report: Report) -> None:
    """The utt2spk of cohort and enroll names models. Their speakers are looked up in the parts that name speakers.

    Failing that, a model may have its speaker's name, or its ids may start as that speaker's other ids do.
    """
    training = [parts[name] for name in ("train", "background") if name in parts]
    starts = {
        key[: len(speaker) + 1]
        for part in [*training, parts["test"]]
        for key, speaker in part.labels
        if key.startswith(speaker)
    }

    def speakers_of(name: str) -> set[str]:
        own, found = parts[name], set()
        if name not in _MODEL_PARTS:
            return own.owners
        listed = {
            key: speaker
            for part in (training if name == "cohort" else [parts["test"]])
            for key, speaker in part.labels
            if key in own.origins and own.origins[key] == part.origins.get(key)
        }
        for key, model in own.labels:
            if key in listed:
                found.add(listed[key])
            else:
                fitting = [key[: mark.start()] for mark in re.finditer(r"[-_/]", key) if key[: mark.end()] in starts]
                found.update([model, *fitting[-1:]])  # ann-lee-1 is ann-lee's, not ann's
        return found

    evaluated = {speaker for name in EVALUATION_PARTS if name in parts for speaker in speakers_of(name)}
    for name in filter(parts.__contains__, TRAINING_PARTS):
        problem = f"evaluation speakers leak into {parts[name].folder}"
        _list(report, speakers_of(name) & evaluated, problem, "remove them from it")


def _check_recordings(parts: dict[str, _Part], report: Report) -> None:
    """A recording leaks under its own name, or as a copy."""

    def origins_of(names: Collection[str]) -> set[Origin]:
        return {origin for name in names if name in parts for origin in parts[name].origins.values() if origin}

    evaluated = origins_of(EVALUATION_PARTS)
    tested, trained = {file for file, _ in evaluated}, {file for file, _ in origins_of(TRAINING_PARTS)}
    groups = find_copies(tested | trained, lambda group: not (tested.isdisjoint(group) or trained.isdisjoint(group)))
    original = {file: group[0] for group in groups for file in group}
    evaluated = {(original.get(file, file), place) for file, place in evaluated}
    for part in (parts[name] for name in TRAINING_PARTS if name in parts):
        shared = [key for key, at in part.origins.items() if at and (original.get(at[0], at[0]), at[1]) in evaluated]
        problem = f"recordings of enroll or test leak into {part.folder}"
        _list(report, shared, problem, "remove these utterances, which are the same files or copies of them")
