"""validate: every problem of a DATA directory at once."""

import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from dellk.errors import DellkError, some
from dellk.io.lists.data_dir import SEGMENT_FORM, WAV_FORM, Utterance, parse_segment
from dellk.io.lists.text import Row, decode, parse_rows, unique
from dellk.io.lists.trial_files import read_key
from dellk.io.streams import open_input
from dellk.runner.loop import log
from dellk.scoring.curve import require_both_classes
from dellk.scoring.trials import match_names

TRAINING_PARTS, EVALUATION_PARTS = ("train", "background", "cohort"), ("enroll", "test")
_MODEL_PARTS = ("cohort", "enroll")
_NAMES_SHOWN, _PROBLEMS_SHOWN = 20, 200

Report = Callable[[str], None]


@dataclass
class _Part:
    folder: str
    utterances: dict[str, Utterance] = field(default_factory=dict)
    labels: list[tuple[str, str]] = field(default_factory=list)  # utt2spk

    @property
    def owners(self) -> set[str]:
        return {owner for _, owner in self.labels}


def validate(data: str, skip_failed: bool) -> None:
    """With `skip_failed`, missing audio is only a warning, since extraction will list and skip it."""
    if not os.path.isdir(data):
        raise DellkError(f"{data} is not a folder; make one with prepare-data")
    problems: list[str] = []
    on_missing_audio = log.warning if skip_failed else problems.append
    if os.path.exists(os.path.join(data, "wav.scp")):
        _read_part(data, False, problems.append, on_missing_audio)
    else:
        parts = {
            name: _read_part(os.path.join(data, name), name in _MODEL_PARTS, problems.append, on_missing_audio)
            for name in TRAINING_PARTS + EVALUATION_PARTS
        }
        _check_trials(os.path.join(data, "trials"), parts["enroll"], parts["test"], problems.append)
        for name in TRAINING_PARTS:
            _check_leaks(parts[name], parts["enroll"], parts["test"], problems.append)
    if problems:
        more = f"\n  and {len(problems) - _PROBLEMS_SHOWN} more" * (len(problems) > _PROBLEMS_SHOWN)
        listed = "".join(f"\n  {problem}" for problem in problems[:_PROBLEMS_SHOWN])
        raise DellkError(f"{data} has {len(problems)} problem{'s' * (len(problems) > 1)}:{listed}{more}")
    log.info("%s is sound", data)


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


def _list(report: Report, names: Collection[str], problem: str, remedy: str) -> None:
    if names:
        report(f"{problem}: {some(sorted(names), _NAMES_SHOWN)}; {remedy}")


def _read_part(folder: str, of_models: bool, report: Report, on_missing_audio: Report) -> _Part:
    part = _Part(folder)
    if not os.path.isdir(folder):
        report(f"the folder {folder} is missing; it should hold wav.scp and utt2spk")
        return part
    wav_scp, segments, utt2spk, spk2gender = (
        f"{folder}/{name}" for name in ("wav.scp", "segments", "utt2spk", "spk2gender")
    )
    sources = {row.fields[0]: row.fields[1] for row in unique(_rows(wav_scp, WAV_FORM, report, rest=True), report)}
    if os.path.exists(segments):
        rows = unique(_rows(segments, SEGMENT_FORM, report), report)
        keys = {row.fields[0] for row in rows}
        for row in rows if sources else []:
            try:
                part.utterances[row.fields[0]] = parse_segment(row, sources)
            except DellkError as error:
                report(str(error))
    else:
        part.utterances, keys = {key: Utterance(key, source) for key, source in sources.items()}, set(sources)
    used = {utterance.source for utterance in part.utterances.values() if not utterance.source.endswith("|")}
    absent = [f"{key} ({source})" for key, source in sources.items() if source in used and not os.path.isfile(source)]
    _list(on_missing_audio, absent, f"{wav_scp} names missing files", "relative paths start from the working directory")

    rows = _rows(utt2spk, "UTT SPEAKER", report)
    # An utterance may enrol several models.
    rows = unique(
        [Row(row.source, row.line, [" ".join(row.fields[: 1 + of_models]), *row.fields]) for row in rows], report
    )
    part.labels = [(row.fields[1], row.fields[2]) for row in rows]
    if keys and rows:
        labelled = {key for key, _ in part.labels}
        _list(report, labelled - keys, f"{utt2spk} names unknown utterances", "add their audio or remove them")
        _list(report, keys - labelled, f"{utt2spk} lacks utterances", "add them")
    if os.path.exists(spk2gender):
        sexed = {row.fields[0] for row in unique(_rows(spk2gender, "SPEAKER SEX", report), report)}
        _list(report, part.owners - sexed, f"{spk2gender} lacks speakers", "add them, or delete the file")
    return part


def _check_trials(path: str, enroll: _Part, test: _Part, report: Report) -> None:
    try:
        key, is_target = read_key(path, duplicates=report)
    except DellkError as error:
        return report(str(error))
    for side, names, known, folder in (
        ("models", key.models.names, sorted(enroll.owners), enroll.folder),
        ("tests", key.tests.names, sorted({*test.utterances, *(key for key, _ in test.labels)}), test.folder),
    ):
        unknown = [name for name, place in zip(names, match_names(names, known), strict=True) if place < 0 and known]
        _list(report, unknown, f"{path} names {side} that are not in {folder}", "add them or remove their trials")
    try:
        require_both_classes(is_target)
    except DellkError as error:
        report(f"{path}: {error}")
    return None


def _check_leaks(part: _Part, enroll: _Part, test: _Part, report: Report) -> None:
    """A cohort's utt2spk names models, not speakers, so Kaldi's rule that ids start with the speaker's is used too."""
    speakers = test.owners | enroll.owners
    leaked = part.owners & speakers
    prefixed = {speaker for key, speaker in test.labels if speaker in _prefixes(key)}
    if os.path.basename(part.folder) in _MODEL_PARTS:
        leaked |= {prefix for key, _ in part.labels for prefix in _prefixes(key) if prefix in prefixed}
    else:
        trained = {speaker for key, speaker in part.labels if speaker in _prefixes(key)}
        leaked |= {prefix for key, _ in enroll.labels for prefix in _prefixes(key) if prefix in trained}
    _list(report, leaked, f"evaluation speakers leak into {part.folder}", "remove them from it")
    evaluated = {_sound(one) for side in (enroll, test) for one in side.utterances.values()}
    shared = [key for key, one in part.utterances.items() if _sound(one) in evaluated]
    _list(report, shared, f"recordings of enroll or test leak into {part.folder}", "remove these utterances from it")


def _prefixes(key: str) -> list[str]:
    return [key[: mark.start()] for mark in re.finditer(r"[-_/]", key)]


def _sound(utterance: Utterance) -> tuple[str, int]:
    return utterance.source if utterance.source.endswith("|") else os.path.abspath(
        utterance.source
    ), utterance.channel or 0
