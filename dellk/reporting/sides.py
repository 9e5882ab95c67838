"""The speaker, session and utterance on each side of the trials: from the lists if there are any, or from the key."""

from dataclasses import dataclass

import numpy as np

from dellk.errors import DellkError, some
from dellk.io.lists.data_dir import Utterance
from dellk.io.lists.inventory import Inventory
from dellk.reporting.results import System
from dellk.scoring.faults import Grouping
from dellk.scoring.metrics import linked_speakers
from dellk.scoring.trials import match_names

Audio = list[Utterance]


@dataclass(frozen=True, eq=False)
class Level:
    """The scored trials, grouped by the speaker, the session or the utterance of each side."""

    noun: str
    groups: Grouping
    speakers: list[str]  # of each group
    audio: list[Audio]  # of each group


@dataclass(frozen=True, eq=False)
class Sides:
    speakers: Level
    sessions: Level  # the very same as `utterances`, where no session has several
    utterances: Level  # a model of several utterances counts as one
    enrolments: list[Audio]  # of each model
    tests: Audio


def find_sides(system: System, inventory: Inventory) -> Sides:
    enrolments, tests = _listed_audio(system.models.names, system.tests.names, inventory)
    # These lists run over the models and then the tests.
    ids = [*system.models.names, *system.tests.names]
    audio = [*enrolments, *([test] for test in tests)]
    linked = np.concatenate(linked_speakers(system.models, system.tests, system.is_target)).tolist()
    speakers = _speaker_names(linked, ids, enrolments, tests)

    def level(noun: str, names: list[str]) -> Level:
        numbers: dict[tuple[str, str], int] = {}  # a conversation is a session of each of its speakers
        codes = np.array([numbers.setdefault(pair, len(numbers)) for pair in zip(names, speakers, strict=True)], "i4")
        members: list[Audio] = [[] for _ in numbers]
        for code, utterances in zip(codes, audio, strict=True):
            members[code] += utterances
        of_model = codes[: len(enrolments)][system.models.codes[system.scored]]
        of_test = codes[len(enrolments) :][system.tests.codes[system.scored]]
        groups = Grouping([name for name, _ in numbers], of_model, of_test)
        return Level(noun, groups, [speaker for _, speaker in numbers], members)

    def shared(field: str) -> list[str]:
        """A model whose utterances differ in the field goes by its own id."""
        values = [{getattr(utterance, field) for utterance in utterances} for utterances in audio]
        return [min(found) if len(found) == 1 else name for name, found in zip(ids, values, strict=True)]

    utterances, sessions = level("utterance", shared("key")), level("session", shared("session"))
    if len(sessions.audio) == len(utterances.audio):
        sessions = utterances
    return Sides(level("speaker", speakers), sessions, utterances, enrolments, tests)


def _speaker_names(linked: list[int], ids: list[str], enrolments: list[Audio], tests: Audio) -> list[str]:
    """By the tests' labels, unless those only repeat the ids. A speaker who has no label goes by the first id."""
    names: dict[int, str] = {}
    in_session: dict[str, set[str]] = {}
    for number, test in zip(linked[len(enrolments) :], tests, strict=True):
        if test.speaker != test.key:
            names[number] = test.speaker
            in_session.setdefault(test.session, set()).add(test.speaker)
    for number, (first, *_) in zip(linked, enrolments, strict=False):  # for models without a target trial
        if len(speakers := in_session.get(first.session, set())) == 1:
            names.setdefault(number, min(speakers))
        elif first.speaker != first.key:
            names.setdefault(number, first.speaker)
    return [names.setdefault(number, name) for number, name in zip(linked, ids, strict=True)]


def _listed_audio(models: list[str], tests: list[str], inventory: Inventory) -> tuple[list[Audio], Audio]:
    """An id that the lists lack is a session by itself. In a pair list, a model is one of the test utterances."""
    by_key = {utterance.key: utterance for utterance in inventory.get("test", [])}
    listed = list(by_key.values())

    def utterances(names: list[str]) -> Audio:
        return [
            listed[place] if place >= 0 else Utterance(name, "", speaker=name, session=name)
            for name, place in zip(names, match_names(names, list(by_key)), strict=True)
        ]

    if inventory and match_names(tests, list(by_key)).max() < 0:
        raise DellkError(
            f"test/utt2spk has none of the trials' tests ({some(tests, 3)}); give the DATA of these trials"
        )
    by_model: dict[str, Audio] = {}
    for utterance in inventory.get("enroll", []):
        by_model.setdefault(utterance.speaker, []).append(utterance)
    enrolled = list(by_model.values())
    places = zip(match_names(models, list(by_model)), utterances(models), strict=True)
    return [enrolled[place] if place >= 0 else [single] for place, single in places], utterances(tests)
