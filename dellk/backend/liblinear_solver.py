"""Eq. 17 through liblinear, for backgrounds whose Gram matrix is too large.

liblinear solves against the whole background, but it penalises the bias and stops after 300 passes. So its answer
is finished exactly on the negatives near its margin, adding any that the finished model still gets wrong.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from liblinear import liblinear, liblinearutil
from scipy.sparse import csr_matrix

from dellk.backend.nap import project
from dellk.backend.svm import Background, Enrolment, solve_dual
from dellk.settings.backend import SvmSettings
from dellk.sparse import Matrix, stack

_BIAS_FEATURE = 2.0  # larger weakens the penalty on the bias, but slows convergence
_ROWS_AT_ONCE = 1024
_NEAR_MARGIN, _INSIDE_MARGIN = -1.03, -0.999


class LiblinearSolver:
    """Converts the background to liblinear's form once; each model's problem only points at those rows."""

    def __init__(self, background: Background, settings: SvmSettings) -> None:
        self.background, self.cost = background, settings.cost
        self.parameter = liblinear.parameter(f"-s 3 -c {self.cost} -B {_BIAS_FEATURE} -e 0.1 -q")  # the hinge loss
        starts = range(0, background.count, _ROWS_AT_ONCE)
        # These own the memory that `_negatives` points into.
        self._parts = [self._convert(background.vectors[at : at + _ROWS_AT_ONCE]) for at in starts]
        self._negatives = np.concatenate([_row_addresses(part) for part in self._parts])

    def train(self, enrolments: Sequence[Enrolment]) -> np.ndarray:
        """One row [w, b] for each enrolment."""
        directions, biases = zip(*map(self._solve, enrolments), strict=True)
        return self.background.models(np.array(directions), np.array(biases))

    def _solve(self, enrolment: Enrolment) -> tuple[np.ndarray, float]:
        background = self.background
        positives = background.centred(stack(enrolment.vectors))
        waiting = np.ones(background.count, bool)
        waiting[list(enrolment.own_background_rows)] = False
        direction, bias = self.rough_solution(positives, waiting)
        own, chosen = background.kernel(positives, positives), np.zeros(0, int)
        while True:
            scores = background.vectors @ project(direction, background.nap) / background.mean_square + bias
            floor = _INSIDE_MARGIN if len(chosen) else min(_NEAR_MARGIN, scores[waiting].max(initial=-np.inf))
            candidates = np.flatnonzero(waiting & (scores >= floor))
            if len(chosen) and not len(candidates):
                return direction, bias
            chosen = np.append(chosen, candidates[np.argsort(-scores[candidates])[: max(_ROWS_AT_ONCE, len(chosen))]])
            waiting[chosen] = False
            near = background.vectors[chosen]
            weights, bias = solve_dual(
                background.kernel(near, near), self.cost, background.kernel(positives, near), own, ()
            )
            direction = weights[: len(chosen)] @ near + weights[len(chosen) :] @ positives

    def rough_solution(self, positives: Matrix, negatives: np.ndarray) -> tuple[np.ndarray, float]:
        """liblinear's own direction (D,) and bias, for centred positives and a mask (N,) of the background's rows."""
        converted = self._convert(positives)
        rows = np.concatenate([_row_addresses(converted), self._negatives[negatives]])
        labels = np.where(np.arange(len(rows)) < positives.shape[0], 1.0, -1.0)
        # liblinear cannot join problems, so one with empty rows is pointed at the converted ones.
        problem = liblinear.problem(labels, csr_matrix((len(rows), self.background.dim)), bias=_BIAS_FEATURE)
        _row_addresses(problem)[:] = rows
        ctypes.CDLL(None).srand(1)  # its shuffle would otherwise depend on the models trained before
        model = liblinearutil.train(problem, self.parameter)
        weights = np.ctypeslib.as_array(model.w, (self.background.dim + 1,)) * model.get_labels()[0]
        return (weights[:-1] * np.sqrt(self.background.mean_square)).astype(np.float32), weights[-1] * _BIAS_FEATURE

    def _convert(self, centred: Matrix) -> Any:
        """A liblinear problem that holds the scaled rows."""
        if not self.background.is_sparse:  # NAP would fill sparse vectors in, so they meet it only when finishing
            centred = project(centred, self.background.nap)
        matrix = csr_matrix(centred / np.sqrt(self.background.mean_square))
        return liblinear.problem(np.zeros(matrix.shape[0]), matrix, bias=_BIAS_FEATURE)


def _row_addresses(problem: Any) -> np.ndarray:
    """A view of the field `x` of liblinear's `struct problem`, which has a pointer to each row."""
    return np.ctypeslib.as_array(ctypes.cast(problem.x, ctypes.POINTER(ctypes.c_size_t)), (problem.l,))
