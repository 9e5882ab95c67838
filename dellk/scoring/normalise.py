"""Cohort normalisation. T-norm groups cohort scores by test, Z-norm by model, and S-norm averages the two."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class CohortMoments:
    means: np.ndarray
    deviations: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, groups: np.ndarray, group_count: int, top: int = 0) -> "CohortMoments":
        """Of each group's scores, or of its `top` highest. Groups are numbered from 0."""
        sizes = np.bincount(groups, minlength=group_count)
        if 0 < top < sizes.max():
            by_group = np.split(scores[np.argsort(groups, kind="stable")], np.cumsum(sizes)[:-1])
            scores = np.concatenate([np.sort(own)[-top:] for own in by_group])
            sizes = np.minimum(sizes, top)
            groups = np.repeat(np.arange(len(sizes)), sizes)
        means = np.bincount(groups, scores, group_count) / np.maximum(sizes, 1)
        squares = means[groups]
        squares -= scores
        squares *= squares
        return cls(means, np.sqrt(np.bincount(groups, squares, group_count) / np.maximum(sizes, 1)))

    @property
    def usable(self) -> np.ndarray:
        return self.deviations > 1e-9 * np.abs(self.means)

    def normalised(self, scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
        result = scores - self.means[groups]
        result /= self.deviations[groups]
        return result


def t_norm(scores: np.ndarray, cohort_scores: np.ndarray, top: int = 0) -> np.ndarray:
    """(models, tests) scores, standardised by (cohort models, tests) scores. Transpose all three for Z-norm."""
    tests = np.arange(scores.shape[1])
    moments = CohortMoments.of(cohort_scores.ravel(), np.tile(tests, len(cohort_scores)), len(tests), top)
    return moments.normalised(scores, tests)
