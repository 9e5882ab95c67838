"""One linear SVM a model against a shared background (eq. 17), collapsed to (w, b) with NAP folded in (eq. 19)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dellk.backend.nap import project
from dellk.errors import DellkError
from dellk.indexing import slices
from dellk.native.routine import Routine
from dellk.native.target import LANES, aligned_zeros, round_up
from dellk.parallel import ordered_map
from dellk.scoring.copies import same_rows, sketch, stand_out
from dellk.settings.backend import SvmSettings
from dellk.sparse import Matrix, Value, dense, inner_products, row_dots, stack

_solve_dual = Routine("dellk.backend.routines", "solve_dual")

_SMALL_BYTES = 1 << 30
_LIBLINEAR_BYTES_PER_VALUE = 16
_ROWS_AT_ONCE = 512
_SAME_VECTOR = 0.007  # of the usual distance between two vectors
_SAME_VOICE = 6.0  # standard deviations above the background's usual likeness


@dataclass(frozen=True)
class Enrolment:
    vectors: Sequence[Value]
    own_background_rows: Sequence[int] = ()  # these are the model's own utterances, so not negatives


class Background:
    """Negatives, centred and with the NAP and the scale that give them a mean square norm of 1."""

    def __init__(self, vectors: Matrix, nap: np.ndarray | None = None, overwrite: bool = False) -> None:
        self.count, self.dim = vectors.shape
        self.nap = np.zeros((0, self.dim), np.float32) if nap is None else nap
        self.is_sparse = not isinstance(vectors, np.ndarray)
        self.vectors = vectors.astype(np.float32, copy=not overwrite)
        mean = np.asarray(self.vectors.mean(axis=0, dtype=np.float64), np.float32)
        # Sparse vectors stay uncentred. With a free bias that changes nothing but rounding.
        self.centre = np.zeros_like(mean)
        if not self.is_sparse:
            self.centre = mean
            self.vectors -= mean
        leftover = mean - self.centre
        self.nuisance = self.vectors @ self.nap.T
        self._squares = row_dots(self.vectors, self.vectors) - row_dots(self.nuisance, self.nuisance)
        self.mean_square = float(self._squares.mean(dtype=np.float64) - leftover @ project(leftover, self.nap))
        if not 1e-12 * float(mean @ mean) + 1e-30 < self.mean_square < 1e30:
            raise DellkError("the background vectors do not differ, or are absurdly large; use many speakers' vectors")

    def centred(self, vectors: Matrix) -> Matrix:
        return vectors if self.is_sparse else dense(vectors) - self.centre

    def own_rows(self, enrolments: Sequence[Sequence[Value]], by_voice: bool) -> list[list[int]]:
        """Where each enrolment's utterances stand in the background, under whatever name.

        `by_voice` also finds the speaker's audio that was cut or coded in another way.
        """
        owners = [number for number, vectors in enumerate(enrolments) for _ in vectors]
        centred = self.centred(stack([vector for vectors in enrolments for vector in vectors]))
        matches = [same_rows(sketch(centred, min_dim=1), self._sketches, _SAME_VECTOR)]
        if by_voice:
            products = self.kernel(centred, self.vectors, None, self.nuisance)
            likeness = products / np.sqrt(np.maximum(self._squares, 1e-30))
            matches.append(np.nonzero(stand_out(likeness, _SAME_VOICE)))
        rows: list[list[int]] = [[] for _ in enrolments]
        for vector, row in np.hstack(matches).T:
            rows[owners[vector]].append(row)
        return rows

    @cached_property
    def _sketches(self) -> np.ndarray:
        return sketch(self.vectors, min_dim=1)

    def kernel(
        self,
        left: Matrix,
        right: Matrix,
        left_nuisance: np.ndarray | None = None,
        right_nuisance: np.ndarray | None = None,
    ) -> np.ndarray:
        """Inner products of centred vectors, after NAP and scaling. Give their nuisance where it is known."""
        if not (left.shape[0] and right.shape[0]):
            return np.zeros((left.shape[0], right.shape[0]), np.float32)
        products = inner_products(left, right)
        left_nuisance = left @ self.nap.T if left_nuisance is None else left_nuisance
        right_nuisance = right @ self.nap.T if right_nuisance is None else right_nuisance
        for band in slices(len(products), _ROWS_AT_ONCE):
            products[band] -= left_nuisance[band] @ right_nuisance.T
        products *= 1 / self.mean_square
        return products

    def models(self, directions: np.ndarray, biases: Sequence[float]) -> np.ndarray:
        """Rows [w, b] that score raw vectors, from weighted sums of centred ones."""
        weights = project(directions, self.nap) / self.mean_square
        return np.hstack([weights, (biases - weights @ self.centre)[:, None]], dtype=np.float32)


class GramSolver:
    """Computes the background's Gram matrix once and solves every model on it."""

    def __init__(self, background: Background, settings: SvmSettings | None = None, threads: int = 1) -> None:
        self.background, self.threads = background, threads
        self.cost = (settings or SvmSettings()).cost
        self.gram = background.kernel(background.vectors, background.vectors, background.nuisance, background.nuisance)

    def train(self, enrolments: Sequence[Enrolment]) -> np.ndarray:
        """One row [w, b] for each enrolment."""
        background = self.background
        positives = background.centred(stack([vector for enrolment in enrolments for vector in enrolment.vectors]))
        cross = background.kernel(positives, background.vectors, None, background.nuisance)
        starts = np.cumsum([0] + [len(enrolment.vectors) for enrolment in enrolments])

        def solve(number: int) -> tuple[np.ndarray, np.ndarray, float]:
            """The negatives' weights, the positives' weighted sum, and the bias."""
            span = slice(starts[number], starts[number + 1])
            own, excluded = positives[span], enrolments[number].own_background_rows
            weights, bias = solve_dual(self.gram, self.cost, cross[span], background.kernel(own, own), excluded)
            return weights[: background.count], weights[background.count :] @ own, bias

        weights, own_sums, biases = zip(*ordered_map(solve, range(len(enrolments)), self.threads), strict=True)
        return background.models(np.stack(weights) @ background.vectors + own_sums, biases)


def solve_dual(
    gram: np.ndarray, cost: float, cross: np.ndarray, positive_gram: np.ndarray, excluded: Sequence[int]
) -> tuple[np.ndarray, float]:
    """alpha * y for the negatives and then the positives, and the bias, from the three blocks of the kernel."""
    negatives, total = len(gram), len(gram) + len(positive_gram)
    size = round_up(total, LANES)
    low, high, coefficients = np.zeros((3, size))
    low[:negatives], high[negatives:total] = -cost, cost
    low[list(excluded)] = 0
    if not low.any():
        raise DellkError("a model's own utterances are the whole background; add other speakers to it")
    gradient, diagonal = aligned_zeros(2, size)
    gradient[:negatives], gradient[negatives:total] = -1, 1
    diagonal[:negatives], diagonal[negatives:total] = gram.diagonal(), positive_gram.diagonal()
    work, bias = aligned_zeros(5, size), np.zeros(1)
    if not _solve_dual(gram, cross, positive_gram, diagonal, low, high, coefficients, gradient, bias, work):
        raise DellkError("the SVM did not converge; lower the cost (--cost), and check the vectors' scale")
    return coefficients[:total].astype(np.float32), float(bias[0])


def choose_solver(background: Background, settings: SvmSettings) -> str:
    """The Gram matrix while it is small; then liblinear, while its own copy of the vectors is; then working sets."""
    if settings.solver != "auto":
        return settings.solver
    if 4 * background.count**2 <= _SMALL_BYTES:
        return "gram"
    return "liblinear" if _LIBLINEAR_BYTES_PER_VALUE * background.vectors.size <= _SMALL_BYTES else "working-sets"
