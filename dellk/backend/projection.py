"""Centring, a matrix and length normalisation, as one transform."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dellk.backend.averaging import lengths
from dellk.errors import BadEntry, DellkError
from dellk.sparse import Matrix, dense
from dellk.stage import State, Transform, Untrained


@dataclass(frozen=True, eq=False)
class Projection(Transform):
    """y = matrix (x - mean). Without a mean it is a matrix of Kaldi's, which may be affine."""

    kind = "projection"

    mean: np.ndarray | None  # float32 (input_dim,)
    matrix: np.ndarray | None = None  # float32 (output_dim, input_dim); None keeps the axes
    normalise_length: bool = False  # to sqrt(output_dim), as ivector-normalize-length does

    @property
    def input_dim(self) -> int:
        """A matrix of Kaldi's also takes vectors that are one shorter: its last column is then an offset."""
        return np.asarray(self.mean).size if self.matrix is None else self.matrix.shape[1]

    @property
    def output_dim(self) -> int:
        return self.input_dim if self.matrix is None else len(self.matrix)

    def __call__(self, vectors: Matrix) -> np.ndarray:
        dims = [self.input_dim - 1, self.input_dim] if self.mean is None else [self.input_dim]
        if vectors.shape[1] not in dims:
            raise DellkError(
                f"the projection takes vectors of dimension {' or '.join(map(str, dims))}, not {vectors.shape[1]}; "
                "make them as its training vectors were made"
            )
        with np.errstate(over="ignore", invalid="ignore"):
            projected = self._affine(vectors.astype(np.float32, copy=False))
        if self.normalise_length:
            return _normalised(projected, "a projected vector")
        if not np.isfinite(projected).all():
            raise BadEntry("a vector holds NaN, infinite or huge values; make it again, or leave it out")
        return projected

    def _affine(self, vectors: Matrix) -> np.ndarray:
        if self.matrix is None:
            return dense(vectors) - self.mean
        if self.mean is None:
            dim = vectors.shape[1]
            return vectors @ self.matrix[:, :dim].T + self.matrix[:, dim:].sum(axis=1)
        if isinstance(vectors, np.ndarray):  # centring first keeps float32 accurate
            return (vectors - self.mean) @ self.matrix.T
        return vectors @ self.matrix.T - self.matrix @ self.mean

    def coarse_arrays(self) -> Sequence[str]:
        return [] if self.mean is None else ["matrix"]

    def state(self) -> State:
        arrays = {name: array for name, array in (("mean", self.mean), ("matrix", self.matrix)) if array is not None}
        return State({"normalise_length": self.normalise_length}, arrays)

    @classmethod
    def from_state(cls, state: State) -> Self:
        mean = state.array("mean", None) if "mean" in state.arrays or "matrix" not in state.arrays else None
        columns = None if mean is None else len(mean)
        matrix = state.array("matrix", None, columns) if "matrix" in state.arrays else None
        if not all(array.size for array in state.arrays.values()):
            raise DellkError("it is empty; copy or make the file again")
        return cls(mean, matrix, bool(state.settings.get("normalise_length")))


class Length(Untrained, Transform):
    """Length normalisation alone, which Kaldi's recipes keep in no file."""

    kind = "length"

    def __call__(self, vectors: Matrix) -> np.ndarray:
        return _normalised(dense(vectors).astype(np.float32, copy=False), "a vector")


def _normalised(vectors: np.ndarray, subject: str) -> np.ndarray:
    return vectors * (vectors.shape[1] ** 0.5 / lengths(vectors, subject))
