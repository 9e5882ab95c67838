"""The speaker, session and utterance on each side of the trials: from the lists if there are any, or from the key."""

from dataclasses import dataclass, replace

import numpy as np

from dellk.corpus.grouping import grouped
from dellk.errors import DellkError, some
from dellk.io.lists.data_dir import Utterance
from dellk.io.lists.inventory import Inventory
from dellk.reporting.excerpts import Excerpts
from dellk.reporting.joined import looked_up
from dellk.reporting.results import Figures
from dellk.reporting.trial_table import TrialTable
from dellk.scoring.faults import Grouping
from dellk.scoring.metrics import linked_speakers
from dellk.scoring.trials import match_names

Audio = list[Utterance]


@dataclass(frozen=True, eq=False)
class Level:
    """One way to group trials: by the speaker, the session or the utterance of each side."""

    noun: str
    names: list[str]  # of each group
    # These run over the models and then the tests.
    codes: np.ndarray
    speakers: list[str]
    audio: list[Audio]

    def of(self, trials: TrialTable) -> Grouping:
        of_tests = self.codes[len(trials.models.names) :]
        return Grouping(self.names, self.codes[trials.models.codes], of_tests[trials.tests.codes])

    def holds(self, trials: TrialTable, group: int) -> np.ndarray:
        return self.of(trials).holds(group)

    def cells(self, group: int) -> Figures:
        """Programs know a session or an utterance as `recording`."""
        if self.noun == "speaker":
            return {"speaker": self.names[group]}
        members = np.flatnonzero(self.codes == group)
        audio = [utterance for side in members for utterance in self.audio[side]]
        if self.noun == "session":
            audio = [replace(utterance, start=0.0, end=None) for utterance in audio]
        return {"recording": self.names[group], "speaker": self.speakers[members[0]], "files": Excerpts.of(audio)}


@dataclass(frozen=True, eq=False)
class Sides:
    speakers: Level
    sessions: Level  # the very same as `utterances`, where no session has several
    utterances: Level  # a model of several utterances counts as one
    enrolments: list[Audio]  # of each model
    tests: Audio


def find_sides(trials: TrialTable, inventory: Inventory) -> Sides:
    enrolments, tests = _listed_audio(trials.models.names, trials.tests.names, inventory)
    # These lists run over the models and then the tests.
    ids = [*trials.models.names, *trials.tests.names]
    audio = [*enrolments, *([test] for test in tests)]
    linked = np.concatenate(linked_speakers(trials.models, trials.tests, trials.is_target)).tolist()
    speakers = _speaker_names(linked, ids, enrolments, tests)

    def level(noun: str, names: list[str]) -> Level:
        numbers: dict[tuple[str, str], int] = {}  # a conversation is a session of each of its speakers
        codes = [numbers.setdefault(pair, len(numbers)) for pair in zip(names, speakers, strict=True)]
        return Level(noun, [name for name, _ in numbers], np.array(codes, np.int32), speakers, audio)

    def shared(field: str) -> list[str]:
        """A model whose utterances differ in the field goes by its own id."""
        values = [{getattr(utterance, field) for utterance in utterances} for utterances in audio]
        return [min(found) if len(found) == 1 else name for name, found in zip(ids, values, strict=True)]

    utterances = level("utterance", shared("key"))
    sessions = level("session", shared("session"))
    if len(sessions.names) == len(utterances.names):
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
        speakers = in_session.get(first.session, set())
        if len(speakers) == 1:
            names.setdefault(number, min(speakers))
        elif first.speaker != first.key:
            names.setdefault(number, first.speaker)
    return [names.setdefault(number, name) for number, name in zip(linked, ids, strict=True)]


def _listed_audio(models: list[str], tests: list[str], inventory: Inventory) -> tuple[list[Audio], Audio]:
    """An id that the lists lack is a session by itself. In a pair list, a model is one of the test utterances."""
    by_key = {utterance.key: utterance for utterance in inventory.get("test", [])}
    if inventory and match_names(tests, list(by_key)).max() < 0:
        raise DellkError(
            f"test/utt2spk has none of the trials' tests ({some(tests, 3)}); give the DATA of these trials"
        )

    def utterances(names: list[str]) -> Audio:
        listed = zip(names, looked_up(names, by_key), strict=True)
        return [utterance or Utterance(name, "", speaker=name, session=name) for name, utterance in listed]

    by_model = grouped((utterance.speaker, utterance) for utterance in inventory.get("enroll", []))
    enrolled = zip(looked_up(models, by_model), utterances(models), strict=True)
    return [audio or [single] for audio, single in enrolled], utterances(tests)
