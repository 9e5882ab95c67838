"""Trials for a Python session: read them, score them from vectors by key, and write the scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from dellk.backend.cosine import Cosine
from dellk.errors import DellkError, naming
from dellk.io.lists import trial_files
from dellk.io.lists.declared import ListSettings
from dellk.io.store.records import Record
from dellk.scoring.normalise import Normaliser, scoring_by
from dellk.scoring.pairs import Block, score_pairs
from dellk.scoring.trials import Trials, find_names, join
from dellk.sparse import Value
from dellk.stage import Scorer
from dellk.trial_scoring.tables import utterance_check

type TrialList = Trials  # the API also takes a path, or rows
type Utterances = Mapping[str, Value]  # and here a path, or pairs


def read_trials(path: str, columns: str = "") -> Trials:
    """A trial list or a key, in any layout that the commands read. `columns` may name its columns."""
    return trial_files.read_trials(path, None, ListSettings(trial_columns=columns))


def read_scores(path: str, key: TrialList | None = None, columns: str = "") -> Trials:
    """A score file. With a `key`, the result is the key's trials, with their labels and these scores."""
    scored = trial_files.read_scores(path, ListSettings(score_columns=columns))
    if key is None:
        return scored
    rows = join(key, scored)
    if len(missing := np.flatnonzero(rows < 0)):
        raise DellkError(f"{scored.source} has no score for {key.describe(missing)}; score every trial of the key")
    return replace(key, scores=np.asarray(scored.scores)[rows])


def write_scores(path: str, trials: Trials) -> None:
    """Lines of MODEL TEST SCORE."""
    if trials.scores is None:
        raise DellkError("these trials have no scores; give the result of score_trials")
    trial_files.write_scores(path, trials.models, trials.tests, trials.scores, Record("scores"))


def score_trials(
    trials: TrialList,
    vectors: Utterances,
    scorer: Scorer | None = None,
    *,
    enrolments: Mapping[str, Sequence[str]] | None = None,
    normaliser: Normaliser | None = None,
) -> Trials:
    """The same trials with their scores, by cosine unless a `scorer` is given.

    `vectors` has each utterance by its key. A model is the utterance of its own name, unless
    `enrolments` lists each model's utterances.
    """
    scorer = scorer or Cosine()
    groups: list[Sequence[str]] = [[name] for name in trials.models.names]
    if enrolments is not None:
        groups = _looked_up(trials.models.names, enrolments, "models", "the enrolment list")
    names = list(dict.fromkeys(chain(*groups)))
    enrolled = dict(zip(names, _utterances(names, vectors, scorer, "enrolment utterances"), strict=True))
    tests = _utterances(trials.tests.names, vectors, scorer, "test utterances")
    scoring = scoring_by(scorer, normaliser)
    if normaliser:
        for side in map(scorer.batch, (list(enrolled.values()), tests)):
            if np.size(scoring.cohort.copies(side)) or np.size(scoring.impostors.copies(side)):
                raise DellkError("the cohort holds utterances of the trials; make it from speakers in no trial")

    def read_models(places: np.ndarray) -> Iterator[Block]:
        yield places, scorer.enroll([[enrolled[name] for name in groups[place]] for place in places])

    def read_tests(places: np.ndarray) -> Iterator[Block]:
        yield places, scorer.batch([tests[place] for place in places])

    scores = score_pairs(scoring, read_models, read_tests, trials.models.codes, trials.tests.codes)
    return replace(trials, scores=scores)


def _looked_up[Item](names: Sequence[str], available: Mapping[str, Item], what: str, source: str) -> list[Item]:
    values = list(available.values())
    places = find_names(names, list(available), what, source, "add them, or leave out their trials")
    return [values[place] for place in places]


def _utterances(names: Sequence[str], by_key: Mapping[str, Value], scorer: Scorer, what: str) -> list[Value]:
    check = utterance_check(scorer)
    checked = []
    for name, value in zip(names, _looked_up(names, by_key, what, "the table of vectors"), strict=True):
        with naming(name):
            checked.append(check(value.astype(np.float32, copy=False) if isinstance(value, np.ndarray) else value))
    return checked
