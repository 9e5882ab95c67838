"""Nuisance attribute projection (eq. 18)."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dellk.backend.scatter import numbered
from dellk.backend.subspace import SPARE, leading_directions
from dellk.errors import DellkError
from dellk.indexing import rows_by_label
from dellk.sparse import Matrix, dense
from dellk.stage import State, Transform


def project(vectors: np.ndarray, nap: np.ndarray) -> np.ndarray:
    """Eq. 18."""
    return vectors - (vectors @ nap.T) @ nap


@dataclass(frozen=True, eq=False)
class Nap(Transform):
    """Centres vectors and projects them. The SVM does without it: it folds the directions into its models."""

    kind = "nap"
    directions: np.ndarray  # (rank, dim) orthogonal rows, the strongest first; one shorter than 1 only shrinks
    mean: np.ndarray  # (dim,)

    def state(self) -> State:
        return State({}, {"directions": self.directions, "mean": self.mean})

    @classmethod
    def from_state(cls, state: State) -> Self:
        directions = state.array("directions", None, None)
        dim = directions.shape[1]
        return cls(directions, state.array("mean", dim) if "mean" in state.arrays else np.zeros(dim, np.float32))

    def coarse_arrays(self) -> Sequence[str]:
        return ["directions"]

    def __call__(self, vectors: Matrix) -> np.ndarray:
        if vectors.shape[1] != len(self.mean):
            raise DellkError(
                f"the NAP takes vectors of dimension {len(self.mean)}, not {vectors.shape[1]}; train it on their kind"
            )
        return project(dense(vectors) - self.mean, self.directions)


def train_nap(vectors: Matrix, speakers: Sequence[str], rank: int) -> np.ndarray:
    """The leading eigenvectors of the within-speaker scatter, as orthonormal rows (rank, dim)."""
    batch = centred_within(vectors.astype(np.float32), numbered(vectors, speakers))
    return estimate_nap(lambda: [batch], rank).directions


@dataclass(frozen=True, eq=False)
class SpeakerBatch:
    """All the vectors of some speakers. Dense ones are less their speakers' means; sparse ones cannot be."""

    vectors: Matrix
    labels: np.ndarray  # numbered from 0
    total: np.ndarray  # (dim,) the sum of the vectors as they were
    averaging: Matrix | None = None  # (speakers, vectors), if sparse: its product with the vectors is their means

    def times_scatter(self, rows: np.ndarray) -> np.ndarray:
        projections = self.vectors @ rows.T  # (vectors, rows)
        if self.averaging is not None:
            projections -= (self.averaging @ projections)[self.labels]
        return (projections.T @ self.vectors).astype(np.float32, copy=False)


def centred_within(vectors: Matrix, labels: np.ndarray) -> SpeakerBatch:
    """Dense float32 vectors are changed in place. Centring them first keeps float32 accurate."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if not isinstance(vectors, np.ndarray):
        from scipy.sparse import csr_array

        averaging = csr_array((1 / sizes[labels], (labels, np.arange(len(labels)))))
        vectors = vectors.astype(np.float64)
        return SpeakerBatch(vectors, labels, vectors.sum(axis=0), averaging)
    total = np.zeros(vectors.shape[1])
    for rows in rows_by_label(labels):
        centred = vectors[rows]
        first = centred[0].copy()
        centred -= first  # exact for vectors that are all the same, which a mean is not
        shift = centred.mean(axis=0)
        centred -= shift
        vectors[rows] = centred
        total += len(rows) * (first + shift)
    return SpeakerBatch(vectors, labels, total)


def estimate_nap(
    batches: Callable[[], Iterable[SpeakerBatch]],
    rank: int,
    at_most: bool = False,
    sample: Sequence[SpeakerBatch] = (),
    tolerance: float = 1e-3,
) -> Nap:
    """`batches` is called once for each pass, so the vectors need not fit in memory.

    Starting from the directions of a `sample` of them saves most of the passes. The search stops once a pass
    adds less than `tolerance` of the variance that the directions hold.
    """
    count, speakers, total = 0, 0, np.zeros(1)
    for batch in batches():
        count += len(batch.labels)
        speakers += batch.labels.max() + 1
        total = total + batch.total
    dim = len(total)
    mean = (total / count).astype(np.float32)
    max_rank = min(count - speakers, dim - 1)
    if not (at_most or 0 <= rank <= max_rank):
        raise DellkError(
            f"the rank is {rank}, but {count} vectors of dimension {dim} from {speakers} speakers allow {max_rank} at "
            "most, and 0 at least; change --rank, or add speakers with several utterances"
        )
    rank = min(rank, max_rank)
    if not rank:
        return Nap(np.zeros((0, dim), np.float32), mean)

    def directions_of(
        source: Callable[[], Iterable[SpeakerBatch]], wanted: int, start: np.ndarray | None
    ) -> np.ndarray:
        def times_scatter(rows: np.ndarray) -> np.ndarray:
            return sum((batch.times_scatter(rows) for batch in source()), start=np.zeros_like(rows))

        return leading_directions(times_scatter, dim, wanted, tolerance, start)

    start = directions_of(lambda: sample, rank + SPARE, None) if sample else None
    directions = directions_of(batches, rank, start)
    if len(directions) < (1 if at_most else rank):
        raise DellkError(
            f"the vectors vary within speakers in only {len(directions)} directions; lower --rank, or check that the "
            "labels are right and that a speaker's vectors are not all the same"
        )
    return Nap(np.ascontiguousarray(directions), mean)
