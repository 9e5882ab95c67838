"""The sums that PCA, LDA and PLDA are trained from, and the algebra that they share. All of it is float64."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from dellk.backend.shrinkage import shrunk_within
from dellk.errors import DellkError
from dellk.indexing import slices
from dellk.settings.plda import LONGEST
from dellk.sparse import Matrix, dense

Batches = Iterable[tuple[Matrix, np.ndarray]]  # vectors, and the number of each one's speaker

BATCH_VALUES = 1 << 21
NEGLIGIBLE = 1e-10  # a variance below this fraction of the largest is taken for rounding error


def numbered(vectors: Matrix, speakers: Sequence[str]) -> np.ndarray:
    if vectors.shape[0] != len(speakers):
        raise DellkError(
            f"there are {vectors.shape[0]} vectors and {len(speakers)} speaker labels; give one for each row"
        )
    return np.unique(speakers, return_inverse=True)[1]


def in_batches(vectors: Matrix, labels: np.ndarray) -> Iterator[tuple[Matrix, np.ndarray]]:
    for batch in slices(len(labels), BATCH_VALUES // vectors.shape[1]):
        yield vectors[batch], labels[batch]


@dataclass(frozen=True, eq=False)
class Scatter:
    counts: np.ndarray  # (speakers,) of vectors
    centres: np.ndarray  # (speakers, dim), the mean of each speaker's vectors
    within: np.ndarray  # (dim, dim), the summed outer products of the vectors less their speakers' centres

    @classmethod
    def of(cls, batches: Batches, max_speakers: int) -> Self:
        """One pass, in any order. Memory does not grow with the number of vectors."""
        counts = np.zeros(max_speakers)
        for vectors, labels in batches:
            dim = vectors.shape[1]
            if dim > LONGEST:
                raise DellkError(
                    f"the vectors have {dim} dimensions, and the limit is {LONGEST}; "
                    "shorten them first, with train-projection's --pca-dim"
                )
            order = np.argsort(labels, kind="stable")
            rows = dense(vectors)[order].astype(np.float64)
            require_finite(rows)
            if not counts.any():  # sums about a point inside the data lose nothing to a large mean
                origin, sums, products = rows[0].copy(), np.zeros((max_speakers, dim)), np.zeros((dim, dim))
            rows -= origin
            present, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
            counts[present] += sizes
            sums[present] += np.add.reduceat(rows, starts)
            products += rows.T @ rows
        if not counts.any():
            raise DellkError("there are no vectors to train on")
        counts, sums = counts[counts > 0], sums[counts > 0]
        centres = sums / counts[:, None]
        return cls(counts, centres + origin, products - sums.T @ centres)

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    @property
    def effective_size(self) -> float:
        """How many independent vectors would give as good a covariance, since a speaker's vectors are alike."""
        between, within = np.trace(self.between), np.trace(self.within)
        return float((between + within) ** 2 / (between**2 / len(self.counts) + within**2 / self.size))

    @property
    def mean(self) -> np.ndarray:
        return self.counts @ self.centres / self.size

    @property
    def between(self) -> np.ndarray:
        weighted = (self.centres - self.mean) * np.sqrt(self.counts)[:, None]
        return weighted.T @ weighted

    @property
    def covariance(self) -> np.ndarray:
        return (self.within + self.between) / self.size

    def projected(self, matrix: np.ndarray) -> Scatter:
        return Scatter(self.counts, self.centres @ matrix.T, matrix @ self.within @ matrix.T)

    def within_covariance(self, shrinkage: float) -> np.ndarray:
        speakers = len(self.counts)
        if speakers < 2 or self.size == speakers:
            raise DellkError(
                f"there are {self.size} vectors of {speakers} speakers; training needs two speakers or more, "
                "and some with several vectors, so check the speaker labels"
            )
        if np.trace(self.within) <= NEGLIGIBLE * np.trace(self.between):
            raise DellkError("each speaker's vectors are all the same; check the speaker labels and the vectors")
        return shrunk_within(self.within / (self.size - speakers), self.centres, self.size, shrinkage)


def require_finite(vectors: np.ndarray) -> None:
    if not np.isfinite(vectors).all():
        raise DellkError("a vector holds NaN or infinite values; make it again, or leave it out")


def diagonalise(within: np.ndarray, between: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that turn `within` into the identity and `between` into a descending diagonal, and that diagonal."""
    with suppress(np.linalg.LinAlgError):
        root = np.linalg.cholesky(within)
        if (np.diag(root) ** 2 >= NEGLIGIBLE * np.diag(within)).all():
            whitening = np.linalg.inv(root)
            variances, axes = np.linalg.eigh(whitening @ between @ whitening.T)
            return axes[:, ::-1].T @ whitening, np.maximum(variances[::-1], 0)
    raise DellkError(
        f"the vectors do not vary within speakers in all their {len(within)} dimensions; "
        "raise --shrinkage, or keep fewer dimensions by PCA first"
    )
