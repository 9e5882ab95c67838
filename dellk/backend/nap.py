"""Nuisance attribute projection (eq. 18)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dellk.errors import DellkError
from dellk.sparse import Matrix, dense, inner_products
from dellk.stage import State, Transform

_GRAM_VECTORS = 8000  # beyond this, products with the vectors themselves cost less than their Gram matrix


def train_nap(vectors: Matrix, speakers: Sequence[str], rank: int, overwrite: bool = False) -> np.ndarray:
    """The leading eigenvectors of the within-speaker scatter, as orthonormal rows (rank, dim).

    The eigenproblem is solved among the vectors, so no dim x dim matrix is formed.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import LinearOperator, eigsh

    count, dim = vectors.shape
    _, owners, sizes = np.unique(speakers, return_inverse=True, return_counts=True)
    if rank > (most := min(count - len(sizes), dim - 1)):
        raise DellkError(
            f"rank {rank} is too high: {count} vectors of dimension {dim} from {len(sizes)} speakers allow {most}; "
            "lower --rank, or add speakers with several utterances"
        )
    if not rank:
        return np.zeros((0, dim), np.float32)
    averaging = csr_array((1 / sizes[owners], (owners, np.arange(count))), dtype=np.float32)

    def within(columns: np.ndarray) -> np.ndarray:
        return columns - (averaging @ columns)[owners]

    if isinstance(vectors, np.ndarray):  # centring first keeps float32 accurate
        vectors = vectors.astype(np.float32, copy=not overwrite)
        vectors -= vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
    gram = inner_products(vectors, vectors) if count <= min(_GRAM_VECTORS, dim) else None

    def scatter(mix: np.ndarray) -> np.ndarray:
        return within(vectors @ (within(mix) @ vectors) if gram is None else gram @ within(mix))

    start = within(np.random.default_rng(0).standard_normal(count, np.float32))
    if not (size := float(np.abs(scatter(start)).max())):
        raise DellkError("each speaker's vectors are all the same, so there is no nuisance to find; check UTT2SPK")
    operator = LinearOperator((count, count), lambda mix: scatter(mix) / np.float32(size), dtype=np.float32)
    strengths, mixes = eigsh(operator, rank, v0=start, tol=1e-5)
    if (found := int((strengths > 1e-6 * strengths.max()).sum())) < rank:
        raise DellkError(f"the vectors vary within speakers in only {found} directions; lower --rank")
    directions = within(mixes[:, np.argsort(-strengths)]).T @ vectors
    return np.ascontiguousarray(np.linalg.qr(directions.T)[0].T, np.float32)


def project(vectors: np.ndarray, nap: np.ndarray) -> np.ndarray:
    """Eq. 18."""
    return vectors - (vectors @ nap.T) @ nap


@dataclass(frozen=True, eq=False)
class Nap(Transform):
    """For scorers other than the SVM, which folds the projection into its models."""

    kind = "nap"
    directions: np.ndarray  # (rank, dim)

    def state(self) -> State:
        return State({}, {"directions": self.directions})

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(state.array("directions", None, None))

    def __call__(self, vectors: Matrix) -> np.ndarray:
        if vectors.shape[1] != (dim := self.directions.shape[1]):
            raise DellkError(
                f"the NAP takes vectors of dimension {dim}, not {vectors.shape[1]}; train it on the same kind"
            )
        return project(dense(vectors), self.directions)
