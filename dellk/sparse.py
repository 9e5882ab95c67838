"""Sparse vectors, and work on vectors of either kind. SciPy is imported only when something is sparse."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dellk.indexing import slices

type Matrix = Any  # a NumPy array or a SciPy CSR array, one vector a row

_SYMMETRIC_ROWS = 8192
_COMMON_COLUMN = 0.002  # the fraction of pairs of rows in which both have the column


@dataclass(frozen=True, eq=False)
class SparseVector:
    dim: int
    indices: np.ndarray  # ascending
    values: np.ndarray

    ndim = 1

    @property
    def shape(self) -> tuple[int]:
        return (self.dim,)

    @property
    def nbytes(self) -> int:
        return self.indices.nbytes + self.values.nbytes

    def dense(self) -> np.ndarray:
        vector = np.zeros(self.dim, self.values.dtype)
        vector[self.indices] = self.values
        return vector

    toarray = dense  # SciPy's name, so that one function makes both kinds dense


Value = np.ndarray | SparseVector


def stored_values(value: Value) -> np.ndarray:
    return value.values if isinstance(value, SparseVector) else value


def stack(vectors: Sequence[Any]) -> Matrix:
    """float32 rows; sparse if all the vectors are."""
    if not all(isinstance(vector, SparseVector) for vector in vectors):
        return np.stack(list(map(dense, vectors)), dtype="f4")
    from scipy.sparse import csr_array

    values = np.concatenate([vector.values for vector in vectors], dtype=np.float32)
    indices = np.concatenate([vector.indices for vector in vectors])
    starts = np.cumsum([0] + [len(vector.values) for vector in vectors])
    return csr_array((values, indices, starts), (len(vectors), vectors[0].dim))


def unstack(matrix: Matrix) -> list[Value]:
    if isinstance(matrix, np.ndarray):
        return list(matrix)
    matrix = matrix.tocsr().sorted_indices()
    spans = map(slice, matrix.indptr[:-1], matrix.indptr[1:], strict=True)
    return [SparseVector(matrix.shape[1], matrix.indices[span], matrix.data[span]) for span in spans]


def dense(value: Matrix | Value) -> np.ndarray:
    return value if isinstance(value, np.ndarray) else value.toarray()


def inner_products(left: Matrix, right: Matrix) -> np.ndarray:
    """left @ right.T, dense. The columns that many sparse rows share go through BLAS, which is far faster on them."""
    if left is right and isinstance(left, np.ndarray) and len(left) > _SYMMETRIC_ROWS:
        return _large_gram(left)
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
        return np.ascontiguousarray(left @ right.T)
    left, right = left.tocsc(), right.tocsc()
    common = np.diff(left.indptr) / left.shape[0] * np.diff(right.indptr) / right.shape[0] > _COMMON_COLUMN
    products = left[:, common].toarray() @ right[:, common].toarray().T
    rare_left, rare_right = left[:, ~common].tocsr(), right[:, ~common].T
    for band in slices(len(products), 1024):
        products[band] += (rare_left[band] @ rare_right).toarray()
    return products


def _large_gram(vectors: np.ndarray) -> np.ndarray:
    """In bands: OpenBLAS's symmetric product crashes on tens of thousands of rows."""
    gram = np.empty((len(vectors), len(vectors)), vectors.dtype)
    for band in slices(len(vectors), _SYMMETRIC_ROWS // 4):
        gram[band, : band.stop] = vectors[band] @ vectors[: band.stop].T
        gram[: band.start, band] = gram[band, : band.start].T
    return gram


def row_dots(left: Matrix, right: Matrix) -> np.ndarray:
    """The product of each row of `left` with the same row of `right`."""
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return np.vecdot(left, right)
    return (left * right).sum(axis=1)
