"""One side's cohort: the impostors that models are scored on, or the models that score the tests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from dellk.errors import DellkError
from dellk.indexing import rows_by_label, slices
from dellk.scoring.copies import same_rows, sketch, stand_out
from dellk.scoring.moments import SCORES_AT_ONCE, Moments, have_spread, moments_of_rows, neutral_moments, standardised
from dellk.sparse import Matrix
from dellk.stage import Batch

_SAME_SPEAKER = 5.0  # standard deviations above the usual cohort score


@dataclass(frozen=True, eq=False)
class Cohort:
    """`rows` are models or tests, as the case may be. Without members, it leaves their scores as they are."""

    members: Batch | None = None
    scores: Callable[[Batch], np.ndarray] = np.asarray  # (rows, members)
    top: int = 0
    _sketches: dict[int, np.ndarray] = field(default_factory=dict)  # of the members, by dimension

    def moments(self, rows: Batch) -> Moments:
        """A member that is a copy of a row is left out of that row's."""
        moments = neutral_moments(_count(rows))
        if self.members is not None:
            for block in slices(len(moments), SCORES_AT_ONCE // _count(self.members)):
                scores = self.scores(rows[block])
                scores[self.copies(rows[block])] = -np.inf
                moments[block] = usable_moments(scores, self.top)
        return moments

    def both_moments(self, rows: Batch, speakers: np.ndarray) -> tuple[Moments, Moments]:
        """With all the members, and without those who are plainly a row's own speaker.

        Such a member is no impostor, and would pull the score far down. `speakers` numbers the rows' speakers.
        """
        if self.members is None:
            return self.moments(rows), self.moments(rows)
        scores = self.scores(rows)
        with_all = usable_moments(scores, self.top)
        for spoken in rows_by_label(speakers):
            [is_own] = stand_out(scores[spoken].mean(axis=0, keepdims=True), _SAME_SPEAKER)
            scores[np.ix_(spoken, is_own)] = -np.inf
        return with_all, usable_moments(scores, self.top)

    def copies(self, rows: Batch) -> tuple[np.ndarray, np.ndarray]:
        """The rows and the members that are the same dense vector."""
        if not (isinstance(rows, np.ndarray) and isinstance(self.members, np.ndarray)):
            return np.zeros(0, int), np.zeros(0, int)
        dim = min(rows.shape[1], self.members.shape[1])  # a model of one utterance is its vector, and then a count
        if dim not in self._sketches:
            self._sketches[dim] = sketch(self.members[:, :dim])
        return same_rows(sketch(rows[:, :dim]), self._sketches[dim])


def usable_moments(scores: np.ndarray, top: int) -> Moments:
    moments = moments_of_rows(scores, top)
    if not have_spread(moments).all():
        raise DellkError(
            "some cohort scores do not vary; use a cohort of two or more speakers, and more than its top score"
        )
    return moments


def t_norm(scores: np.ndarray, cohort_scores: Matrix, top: int = 0) -> np.ndarray:
    """(models, tests) scores, standardised by (cohort models, tests) scores. Transpose all three for Z-norm."""
    return standardised(scores, usable_moments(cohort_scores.T, top))


def _count(batch: Batch) -> int:
    return len(batch) if isinstance(batch, Sequence) else batch.shape[0]
