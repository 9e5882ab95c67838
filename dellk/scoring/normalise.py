"""Cohort normalisation. T-norm standardises by each test's scores on a cohort of models, and Z-norm by each model's
scores on impostors. S-norm is their mean; ZT-norm is Z-norm and then T-norm, by a cohort that is Z-normed too.
"""

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, partial
from typing import Self

import numpy as np

from dellk.errors import DellkError
from dellk.scoring.copies import same_rows, sketch
from dellk.settings.scoring import CohortSettings
from dellk.sparse import Value, rows_by_label
from dellk.stage import Batch, Scorer, Stage, State, stored_utterances

_SCORES_AT_ONCE = 1 << 23
_SAME_SPEAKER = 5.0  # standard deviations above the usual cohort score
_MIN_SCORES_TO_JUDGE = 12


@dataclass(frozen=True)
class CohortMoments:
    """The mean and standard deviation of the cohort scores of each model, or of each test."""

    means: np.ndarray
    stds: np.ndarray

    @classmethod
    def of_rows(cls, scores: np.ndarray, top: int = 0) -> CohortMoments:
        """Of each row, or of its `top` highest scores. Minus infinity stands for a score that is left out."""
        if 0 < top < scores.shape[1]:
            scores = np.partition(scores, -top, axis=1)[:, -top:]
        present = scores > -np.inf
        where = True if present.all() else present
        return cls(
            scores.mean(axis=1, dtype=np.float64, where=where), scores.std(axis=1, dtype=np.float64, where=where)
        )

    @classmethod
    def of_groups(cls, scores: np.ndarray, groups: np.ndarray, group_count: int, top: int = 0) -> CohortMoments:
        """Of a list of scores, each in one of the numbered groups. A group without scores gets zeros."""
        sizes = np.bincount(groups, minlength=group_count)
        by_group, starts = scores[np.argsort(groups, kind="stable")], np.cumsum(sizes) - sizes
        means, stds = np.zeros(group_count), np.zeros(group_count)
        for size in np.unique(sizes[sizes > 0]):
            alike = np.flatnonzero(sizes == size)
            for chosen in np.array_split(alike, len(alike) * size // (_SCORES_AT_ONCE // 8) + 1):
                moments = cls.of_rows(by_group[starts[chosen, None] + np.arange(size)], top)
                means[chosen], stds[chosen] = moments.means, moments.stds
        return cls(means, stds)

    @classmethod
    def joined(cls, parts: Iterable[CohortMoments]) -> CohortMoments:
        return cls(*map(np.concatenate, zip(*((part.means, part.stds) for part in parts), strict=True)))

    @property
    def usable(self) -> np.ndarray:
        return self.stds > 1e-7 * np.abs(self.means)

    def normalised(self, scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """`groups` gives each score's model or test, and may broadcast."""
        result = scores - self.means[groups]
        result /= self.stds[groups]
        return result


def normalised(
    scores: np.ndarray,
    rows: np.ndarray,
    by_model: CohortMoments | None,
    columns: np.ndarray,
    by_test: CohortMoments | None,
    zt: bool,
) -> np.ndarray:
    """Z-, T-, S- or ZT-norm, by which moments are given. `rows` and `columns` are each score's model and test."""
    z_normed = by_model.normalised(scores, rows) if by_model else scores
    if not by_test:
        return z_normed
    if by_model and not zt:
        return (z_normed + by_test.normalised(scores, columns)) / 2
    return by_test.normalised(z_normed, columns)


def norm_name(has_cohort: bool, has_impostors: bool, settings: CohortSettings) -> str:
    norm = "t" if not has_impostors else "z" if not has_cohort else "zt" if settings.zt else "s"
    return f"{norm}norm, top {settings.top or 'all'}"


def t_norm(scores: np.ndarray, cohort_scores: np.ndarray, top: int = 0) -> np.ndarray:
    """(models, tests) scores, standardised by (cohort models, tests) scores. Transpose all three for Z-norm."""
    return CohortMoments.of_rows(cohort_scores.T, top).normalised(scores, np.arange(scores.shape[1]))


def stand_out(scores: np.ndarray, min_z: float) -> np.ndarray:
    """Which scores lie that far above the others in their row. Quartiles judge, as those scores cannot move them."""
    median, upper = np.quantile(scores, [0.5, 0.75], axis=1, keepdims=True)
    far = scores - median > min_z * (upper - median) / 0.6745
    return np.asarray(far & (upper > median) & (scores.shape[1] >= _MIN_SCORES_TO_JUDGE))


def _without_same_speaker(scores: np.ndarray, speakers: np.ndarray) -> np.ndarray:
    """A member of the cohort who is plainly a row's own speaker is no impostor, and would pull the score far down."""
    scores = scores.copy()
    for rows in rows_by_label(speakers):
        same = stand_out(scores[rows].mean(axis=0, keepdims=True), _SAME_SPEAKER)[0]
        scores[np.ix_(rows, same)] = -np.inf
    return scores


def id_numbers(keys: Iterable[str]) -> np.ndarray:
    """Numbers that tell whether two ids are the same, so that a stored system names nobody."""
    return np.array([zlib.crc32(key.encode()) for key in keys], np.int64)


class Normaliser(Stage):
    """Scores the cohort itself, with any scorer. `ids` are the `id_numbers` of the cohort and of the impostors."""

    kind = "normaliser"

    def __init__(
        self,
        cohort: np.ndarray | None = None,
        impostors: Batch | None = None,
        settings: CohortSettings | None = None,
        ids: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        self.cohort, self.impostors, self.settings, self.ids = cohort, impostors, settings or CohortSettings(), ids
        if self.settings.zt and (cohort is None or impostors is None):
            raise DellkError("--zt needs both --cohort and --impostors")
        self._prepared: PreparedCohort | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_prepared": None}

    def state(self) -> State:
        arrays = {} if self.cohort is None else {"cohort": self.cohort}
        if self.impostors is not None and self.impostors is not self.cohort:
            arrays |= stored_utterances("impostors", self.impostors)
        if self.ids and self.settings.zt:
            arrays |= {"cohort_ids": self.ids[0], "impostors_ids": self.ids[1]}
        shared = self.impostors is not None and self.impostors is self.cohort
        return State(asdict(self.settings) | ({"impostors": "cohort"} if shared else {}), arrays)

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

    def __call__(self, scorer: Scorer, models: np.ndarray, tests: Batch) -> np.ndarray:
        """Normalised (models, tests) scores. A cohort vector that is a model or a test is left out of its moments."""
        scores = scorer.score(models, tests)
        prepared = self.prepared_for(scorer)
        by_model = by_test = None
        if self.impostors is not None:
            by_model = self._in_blocks(prepared.of_models_without_copies, models, _count(self.impostors))
        if self.cohort is not None:
            by_test = self._in_blocks(prepared.of_tests_without_copies, tests, len(self.cohort))
        rows, columns = np.arange(len(models))[:, None], np.arange(scores.shape[1])
        return normalised(scores, rows, by_model, columns, by_test, self.settings.zt)

    def of_models(self, scorer: Scorer, models: np.ndarray, speakers: np.ndarray | None = None) -> CohortMoments | None:
        if self.impostors is None:
            return None
        score = self.prepared_for(scorer).of_models
        if speakers is not None:
            return self.moments(score(models), speakers)
        return self._in_blocks(score, models, _count(self.impostors))

    def of_tests(self, scorer: Scorer, tests: Batch, speakers: np.ndarray | None = None) -> CohortMoments | None:
        if self.cohort is None:
            return None
        score = self.prepared_for(scorer).of_tests
        if speakers is not None:
            return self.moments(score(tests), speakers)
        return self._in_blocks(score, tests, len(self.cohort))

    def refuse_copies(self, utterances: Sequence[Value]) -> None:
        """Refuse a cohort that holds any of these dense vectors."""
        vectors = [each for each in utterances if isinstance(each, np.ndarray) and each.ndim == 1]
        for rows in (self.cohort, self.impostors):
            if vectors and isinstance(rows, np.ndarray):
                copies, _ = same_rows(sketch(np.stack(vectors)), _sketches(rows, len(vectors[0])))
                if len(copies):
                    raise DellkError("the cohort holds utterances of the trials; make it from speakers in no trial")

    def prepared_for(self, scorer: Scorer) -> PreparedCohort:
        """Threads need no lock: each works on the object that it got, and at worst two prepare the same one."""
        prepared = self._prepared
        if prepared is None or prepared.scorer is not scorer:
            prepared = self._prepared = PreparedCohort(self, scorer)
        return prepared

    def _in_blocks(self, score: Callable[[Batch], np.ndarray], rows: Batch, cohort_size: int) -> CohortMoments:
        step = max(_SCORES_AT_ONCE // cohort_size, 1)
        starts = range(0, max(_count(rows), 1), step)
        return CohortMoments.joined(self.moments(score(rows[start : start + step])) for start in starts)

    def moments(self, scores: np.ndarray, speakers: np.ndarray | None = None) -> CohortMoments:
        """With `speakers`, a number for each row's speaker, members of the cohort who are that speaker are left out."""
        if speakers is not None:
            scores = _without_same_speaker(scores, speakers)
        moments = CohortMoments.of_rows(scores, self.settings.top)
        if not moments.usable.all():
            raise DellkError(
                "some cohort scores do not vary; use a cohort of two or more speakers, and more than its top score"
            )
        return moments


class PreparedCohort:
    """What a normaliser computes only once for a scorer."""

    def __init__(self, normaliser: Normaliser, scorer: Scorer) -> None:
        self.scorer, cohort, impostors = scorer, normaliser.cohort, normaliser.impostors
        self._impostors = impostors
        if impostors is not None:
            self.of_models = scorer.with_tests(impostors)
        if cohort is not None:
            self._on_tests = scorer.with_models(cohort)
        self._z_norm = None
        if normaliser.settings.zt:
            scores = self._on_tests(impostors)
            if normaliser.ids:  # a model's score on its own utterance is no impostor score
                scores[normaliser.ids[0][:, None] == normaliser.ids[1]] = -np.inf
            self._z_norm = normaliser.moments(scores)
        self._cohort_sketches = cache(partial(_sketches, cohort))
        self._impostor_sketches = self._cohort_sketches if impostors is cohort else cache(partial(_sketches, impostors))

    def of_tests(self, tests: Batch) -> np.ndarray:
        scores = self._on_tests(tests)
        if self._z_norm:
            scores = self._z_norm.normalised(scores, np.arange(len(scores))[:, None])
        return np.ascontiguousarray(scores.T)

    def of_models_without_copies(self, models: np.ndarray) -> np.ndarray:
        scores = self.of_models(models)
        if isinstance(self._impostors, np.ndarray):
            dim = self._impostors.shape[1]
            scores[same_rows(_sketches(models, dim), self._impostor_sketches(dim))] = -np.inf
        return scores

    def of_tests_without_copies(self, tests: Batch) -> np.ndarray:
        scores = self.of_tests(tests)
        if isinstance(tests, np.ndarray):
            dim = tests.shape[1]
            scores[same_rows(_sketches(tests, dim), self._cohort_sketches(dim))] = -np.inf
        return scores


def _sketches(rows: Batch, dim: int) -> np.ndarray:
    """A model of one utterance is its vector, followed by a count."""
    return sketch(rows[:, :dim])


def _count(batch: Batch) -> int:
    return len(batch) if isinstance(batch, Sequence) else int(batch.shape[0])
