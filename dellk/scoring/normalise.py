"""The stage that normalises a scorer's scores by a cohort."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Self

import numpy as np

from dellk.errors import DellkError
from dellk.scoring.cohort import Cohort, usable_moments
from dellk.scoring.moments import standardised
from dellk.scoring.pairs import Scoring
from dellk.settings.scoring import CohortSettings
from dellk.sparse import Matrix
from dellk.stage import Batch, Scorer, Stage, State, stored_utterances


def norm_name(cohort: str | None, impostors: str | None, settings: CohortSettings) -> str:
    """From the files that were given."""
    with_both = "zt" if settings.zt else "s"
    with_one = "t" if cohort else "z"
    norm = with_both if cohort and impostors else with_one
    return f"{norm}norm, top {settings.top or 'all'}"


def id_numbers(keys: Iterable[str]) -> np.ndarray:
    """Numbers that tell whether two ids are the same, so that a stored system names nobody."""
    return np.array([zlib.crc32(key.encode()) for key in keys], np.int64)


class Normaliser(Stage):
    """Scores the cohort itself, with any scorer. `ids` are the `id_numbers` of the cohort and of the impostors."""

    kind = "normaliser"

    def __init__(
        self,
        cohort: Matrix | None = None,
        impostors: Batch | None = None,
        settings: CohortSettings | None = None,
        ids: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        self.cohort, self.impostors, self.ids = cohort, impostors, ids
        self.settings = settings or CohortSettings()
        if self.settings.zt and (cohort is None or impostors is None):
            raise DellkError("--zt needs both --cohort and --impostors")
        self._prepared: Scoring | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_prepared": None}

    def state(self) -> State:
        settings = asdict(self.settings)
        arrays = {} if self.cohort is None else {"cohort": self.cohort}
        if self.impostors is self.cohort is not None:
            settings["impostors"] = "cohort"
        elif self.impostors is not None:
            arrays |= stored_utterances("impostors", self.impostors)
        if self.ids and self.settings.zt:
            arrays["cohort_ids"], arrays["impostors_ids"] = self.ids
        return State(settings, arrays)

    @classmethod
    def from_state(cls, state: State) -> Self:
        stored = dict(state.settings)
        cohort = state.array("cohort", None, None) if "cohort" in state.arrays else None
        impostors = cohort if stored.pop("impostors", None) else None
        if "impostors" in state.arrays:
            impostors = state.utterances("impostors")
            if cohort is not None and isinstance(impostors, np.ndarray) and np.array_equal(impostors, cohort):
                impostors = cohort
        ids = None
        if cohort is not None and impostors is not None and "impostors_ids" in state.arrays:
            ids = (
                state.array("cohort_ids", len(cohort), dtype=int),
                state.array("impostors_ids", len(impostors), dtype=int),
            )
        return cls(cohort, impostors, CohortSettings.from_stored(stored), ids)

    def coarse_arrays(self) -> Sequence[str]:
        return ["cohort"] if self.impostors is self.cohort else []  # plain vectors: an SVM's bias needs its digits

    def __call__(self, scorer: Scorer, models: Matrix, tests: Batch) -> np.ndarray:
        """Normalised (models, tests) scores. A cohort vector that is a model or a test is left out of its moments."""
        scoring = scoring_by(scorer, self)
        raw = scorer.score(models, tests)
        return scoring.normalised(raw, scoring.impostors.moments(models), scoring.cohort.moments(tests))

    def _prepare(self, scorer: Scorer) -> Scoring:
        top, sides = self.settings.top, {}
        if self.impostors is not None:
            sides["impostors"] = Cohort(self.impostors, scorer.with_tests(self.impostors), top)
        if self.cohort is not None:
            score_by_cohort = scorer.with_models(self.cohort)
            by_member = None
            if self.settings.zt:
                crossed = score_by_cohort(self.impostors)
                if self.ids:  # a model's score on its own utterance is no impostor score
                    crossed[np.equal.outer(*self.ids)] = -np.inf
                by_member = usable_moments(crossed, top)

            def scores_of(tests: Batch) -> np.ndarray:
                scores = np.ascontiguousarray(score_by_cohort(tests).T)
                return scores if by_member is None else standardised(scores, by_member)

            sides["cohort"] = Cohort(self.cohort, scores_of, top)
        return Scoring(scorer, symmetric=len(sides) == 2 and not self.settings.zt, **sides)


def scoring_by(scorer: Scorer, normaliser: Normaliser | None) -> Scoring:
    """The normaliser keeps the last one. Threads need no lock: at worst, two prepare the same."""
    if normaliser is None:
        return Scoring(scorer)
    scoring = normaliser._prepared
    if scoring is None or scoring.scorer is not scorer:
        scoring = normaliser._prepared = normaliser._prepare(scorer)
    return scoring
