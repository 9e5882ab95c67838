"""Who and what is on each side of the trials: from the lists where there are any, or else from the key alone."""

from dataclasses import dataclass

import numpy as np

from dellk.corpus.inventory import Entry, Inventory
from dellk.errors import DellkError, some
from dellk.scoring.faults import Grouping
from dellk.scoring.metrics import linked_speakers
from dellk.scoring.trials import Column, match_names


@dataclass(frozen=True, eq=False)
class Sides:
    models: Column
    tests: Column
    speakers: Grouping
    recordings: Grouping
    speaker_of_recording: list[str]
    files_of_recording: list[list[str]]
    enrolments: list[list[Entry]]  # for each model
    test_entries: list[Entry]  # for each test


def find_sides(models: Column, tests: Column, is_target: np.ndarray, inventory: Inventory) -> Sides:
    enrolments, test_entries = _entries(models.names, tests.names, inventory)
    linked = np.concatenate(linked_speakers(models, tests, is_target)).tolist()
    names = _speaker_names(linked, [*models.names, *tests.names], enrolments, test_entries)
    speakers: dict[str, int] = {}
    recordings: dict[tuple[str, str], int] = {}  # a conversation is a recording of each of its speakers
    files: dict[int, dict[str, None]] = {}
    codes = []
    for number, own in zip(linked, [*enrolments, *([entry] for entry in test_entries)], strict=True):
        sources = list(dict.fromkeys(entry.recording for entry in own))
        recording = recordings.setdefault(
            (sources[0] if len(sources) == 1 else own[0].label, names[number]), len(recordings)
        )
        files.setdefault(recording, {}).update({entry.source: None for entry in own if entry.source})
        codes.append((speakers.setdefault(names[number], len(speakers)), recording))
    of_model, of_test = (side.T for side in np.split(np.array(codes, np.int32), [len(models.names)]))
    return Sides(
        models,
        tests,
        Grouping(list(speakers), of_model[0][models.codes], of_test[0][tests.codes]),
        Grouping([name for name, _ in recordings], of_model[1][models.codes], of_test[1][tests.codes]),
        [speaker for _, speaker in recordings],
        [list(own) for own in files.values()],
        enrolments,
        test_entries,
    )


def _speaker_names(
    linked: list[int], ids: list[str], enrolments: list[list[Entry]], tests: list[Entry]
) -> dict[int, str]:
    """By the tests' labels, unless those only repeat the ids. A speaker who has no test goes by the first model."""
    labelled = [pair for pair in zip(linked[len(enrolments) :], tests, strict=True) if pair[1].label != pair[1].key]
    names = {number: entry.label for number, entry in labelled}
    heard: dict[str, set[str]] = {}
    for _, entry in labelled:
        heard.setdefault(entry.recording, set()).add(entry.label)
    for number, (entry, *_) in zip(linked, enrolments, strict=False):  # models without a target trial
        if len(voices := heard.get(entry.recording, set())) == 1:
            names.setdefault(number, min(voices))
        elif entry.label != entry.key:
            names.setdefault(number, entry.label)
    return dict(zip(reversed(linked), reversed(ids), strict=True)) | names


def _entries(models: list[str], tests: list[str], inventory: Inventory) -> tuple[list[list[Entry]], list[Entry]]:
    """An id that the lists lack is a recording by itself. In a pair list, a model is one of the test utterances."""
    listed = list({entry.key: entry for entry in inventory["test"].entries}.values()) if inventory else []

    def utterances(names: list[str]) -> list[Entry | None]:
        return [listed[place] if place >= 0 else None for place in match_names(names, [one.key for one in listed])]

    found = utterances(tests)
    if inventory and not any(found):
        raise DellkError(
            f"test/utt2spk has none of the trials' tests ({some(tests, 3)}); give the DATA of these trials"
        )
    enrolled: dict[str, list[Entry]] = {}
    for entry in inventory["enroll"].entries if "enroll" in inventory else []:
        enrolled.setdefault(entry.label, []).append(entry)
    groups = list(enrolled.values())
    places = zip(models, match_names(models, list(enrolled)), utterances(models), strict=True)
    enrolments = [groups[place] if place >= 0 else [alone or Entry(name, name, name)] for name, place, alone in places]
    return enrolments, [entry or Entry(name, name, name) for name, entry in zip(tests, found, strict=True)]
