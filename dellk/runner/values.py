"""Check that a table's entries are what a command needs, and gather vectors into a matrix."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dellk.errors import BadEntry, DellkError
from dellk.sparse import Matrix, SparseVector, Value, dense, stack, stored_values
from dellk.stage import Extractor, Scorer

_LARGEST = 1e15  # its square still fits float32


def describe(value: Value) -> str:
    if value.ndim == 2:
        return "a {} x {} matrix".format(*value.shape)
    if isinstance(value, SparseVector):
        return f"a sparse vector of length {value.dim}"
    kind = "an integer" if value.dtype.kind == "i" else "a"
    return f"{kind} vector of length {value.shape[0]}"


def wrong_kind(wanted: str, value: Value) -> DellkError:
    return DellkError(f"expected {wanted} but found {describe(value)}; check the order of the arguments")


def _is_finite(numbers: np.ndarray) -> bool:
    return not numbers.size or (numbers.min() > -_LARGEST and numbers.max() < _LARGEST)


def require_finite(value: Value) -> None:
    if not _is_finite(stored_values(value)):
        raise BadEntry("it holds NaN, infinite or absurdly large values; make it again")


def as_features(value: Value, may_be_empty: bool = False) -> np.ndarray:
    if isinstance(value, SparseVector) or (value.ndim != 2 and value.size):
        raise wrong_kind("a matrix of features", value)
    if not value.size:
        if may_be_empty:
            return np.zeros((0, 0), np.float32)
        raise BadEntry("it has no frames; check its audio and VAD")
    require_finite(value)
    return value.astype(np.float32, copy=False)


@dataclass
class VectorCheck:
    """Accepts finite float vectors of one length: that of `origin`, or else of the first vector."""

    dim: int | None = None
    origin: str = "earlier vectors"
    may_be_zero: bool = True

    def __call__(self, value: Any) -> Value:
        if value.shape[:-1] == (1,):  # Kaldi compresses only matrices
            value = value[0]
        if value.ndim != 1 or stored_values(value).dtype.kind != "f" or not value.shape[0]:
            raise wrong_kind("a vector of floats", value)
        (dim,) = value.shape
        self.dim = self.dim or dim
        if dim != self.dim:
            raise DellkError(
                f"it has dimension {dim}, against {self.dim} for {self.origin}; "
                "make all vectors with the same kernel and UBM"
            )
        require_finite(value)
        if not (self.may_be_zero or stored_values(value).any()):
            raise BadEntry("it is all zeros; make it again")
        return value

    def accepts_all(self, rows: np.ndarray) -> bool:
        if rows.shape[1:] != (self.dim or rows.shape[1],):
            return False
        self.dim = rows.shape[1]
        return _is_finite(rows) and bool(self.may_be_zero or rows[:, 0].all() or rows.any(axis=1).all())


@dataclass
class StatisticsCheck:
    """Accepts the first-order statistics that an extractor's `check_statistics` does."""

    check_statistics: Callable[[np.ndarray], None]

    def __call__(self, value: Value) -> Value:
        self.check_statistics(stored_values(value))
        require_finite(value)
        return value

    def accepts_all(self, rows: np.ndarray) -> bool:
        try:
            self(rows)
        except DellkError:
            return False
        return rows.ndim == 3


def gather[Key](items: Iterable[tuple[Key, Value]], max_count: int) -> tuple[list[Key], Matrix]:
    """Keys and a float32 matrix, without holding dense vectors twice. `max_count` bounds their number."""
    keys: list[Key] = []
    sparse: list[Value] = []
    matrix = np.zeros((0, 0), np.float32)
    for key, vector in items:
        if sparse or (not keys and isinstance(vector, SparseVector)):
            sparse.append(vector)
        else:
            matrix = matrix if keys else np.empty((max_count, *vector.shape), np.float32)
            matrix[len(keys)] = dense(vector)
        keys.append(key)
    return keys, stack(sparse) if sparse else matrix[: len(keys)]


def features_for(stage: Extractor | Scorer, value: Value) -> np.ndarray:
    frames = as_features(value)
    stage.check_features(frames)
    return frames
