"""Eq. 17 through liblinear, for backgrounds whose Gram matrix is too large.

liblinear solves against the whole background, but it penalises the bias and stops after 300 passes. So its answer
is finished exactly on the negatives near its margin, adding any that the finished model still gets wrong.
"""

import ctypes
from collections.abc import Sequence

import numpy as np
from liblinear import liblinear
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
        self.parameter = liblinear.parameter(f"-s 3 -c {self.cost} -e 0.1 -q")  # the hinge loss
        self._nodes: list[np.ndarray] = []
        starts = range(0, background.count, _ROWS_AT_ONCE)
        self.negatives = np.concatenate([self._rows(background.vectors[at : at + _ROWS_AT_ONCE]) for at in starts])

    def train(self, enrolments: Sequence[Enrolment]) -> np.ndarray:
        """One row [w, b] for each enrolment."""
        directions, biases = zip(*map(self._solve, enrolments), strict=True)
        return self.background.models(np.array(directions), np.array(biases))

    def _solve(self, enrolment: Enrolment) -> tuple[np.ndarray, float]:
        background = self.background
        positives = background.centred(stack(enrolment.vectors))
        waiting = np.ones(background.count, bool)
        waiting[list(enrolment.own_background_rows)] = False
        direction, bias = self._rough_solution(positives, waiting)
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

    def _rough_solution(self, positives: Matrix, negatives: np.ndarray) -> tuple[np.ndarray, float]:
        rows = np.concatenate([self._rows(positives), self.negatives[negatives]])
        labels = np.where(np.arange(len(rows)) < positives.shape[0], 1.0, -1.0)
        problem = liblinear.problem([], [])
        problem.l, problem.n, problem.bias = len(rows), self.background.dim + 1, _BIAS_FEATURE
        problem.y, problem.x = labels.ctypes.data_as(type(problem.y)), rows.ctypes.data_as(type(problem.x))
        ctypes.CDLL(None).srand(1)  # its shuffle would otherwise depend on the models trained before
        model = liblinear.toPyModel(liblinear.liblinear.train(problem, self.parameter))
        self._nodes.pop()
        weights = np.ctypeslib.as_array(model.w, (problem.n,)) * model.label[0]
        return (weights[:-1] * np.sqrt(self.background.mean_square)).astype(np.float32), weights[-1] * _BIAS_FEATURE

    def _rows(self, centred: Matrix) -> np.ndarray:
        """The addresses of the rows as liblinear's nodes, which stay alive in `_nodes`."""
        if not self.background.is_sparse:  # NAP would fill sparse vectors in, so they meet it only when finishing
            centred = project(centred, self.background.nap)
        matrix = csr_matrix(centred / np.sqrt(self.background.mean_square))
        problem = liblinear.problem(np.zeros(matrix.shape[0]), matrix, bias=_BIAS_FEATURE)
        self._nodes.append(problem.x_space)
        return problem.x_space.ctypes.data + problem.rowptr[:-1] * problem.x_space.itemsize
