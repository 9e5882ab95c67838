"""Scorers whose model is the mean of a speaker's vectors, followed by their number."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from dellk.backend.linear import LinearScorer
from dellk.errors import BadEntry, DellkError
from dellk.sparse import Matrix, Value, dense, row_dots, stack


class AveragingScorer(LinearScorer):
    takes_zeros = False

    def enroll(self, enrolments: Sequence[Sequence[Value]]) -> np.ndarray:
        counts = np.array([len(vectors) for vectors in enrolments], int)
        if not len(counts) or not counts.all():
            raise DellkError("there is nothing to enrol; give each speaker at least one vector")
        flat = [vector for vectors in enrolments for vector in vectors]
        if len({vector.shape for vector in flat}) > 1 or flat[0].ndim != 1:
            raise DellkError("the enrolment vectors must be vectors of one dimension; make them all in the same way")
        vectors = dense(stack(flat))
        self.check_dim(vectors.shape[1])
        lengths(vectors, "an enrolment vector")
        sums = np.add.reduceat(vectors, np.cumsum(counts) - counts, dtype=np.float64)
        return np.column_stack([sums / counts[:, None], counts]).astype(np.float32)

    @abstractmethod
    def symmetric_factors(self, vectors: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Rows y and offsets c, such that vector i scores y[i] . y[j] + c[i] + c[j] on vector j."""

    def check_dim(self, dim: int) -> None:
        """Refuse vectors that the scorer was not made for."""

    def means_and_counts(self, models: Matrix, dim: int) -> tuple[np.ndarray, np.ndarray]:
        """A row as wide as the tests is a plain vector, and stands for one utterance."""
        models = dense(models)
        self.check_dim(dim)
        if models.shape[1] == dim:
            return models, np.ones(len(models), np.float32)
        counts = models[:, -1]
        if models.shape[1] != dim + 1 or (counts != counts.round().clip(min=1)).any():
            raise DellkError(
                f"rows of {models.shape[1]} values are neither vectors nor {self.kind} models for test vectors of "
                f"dimension {dim}; make both sides in the same way"
            )
        return models[:, :-1], counts


def lengths(vectors: Matrix, subject: str) -> np.ndarray:
    """(vectors, 1) Euclidean lengths, which are safe to divide by."""
    with np.errstate(over="ignore", invalid="ignore"):
        squares = row_dots(vectors, vectors).reshape(-1, 1)
    if not np.isfinite(squares).all():
        raise BadEntry(f"{subject} holds NaN, infinite or huge values; make it again, or leave it out")
    if not squares.all():
        raise BadEntry(f"{subject} is zero, so it has no direction; make it again, or leave it out")
    return np.sqrt(squares)
