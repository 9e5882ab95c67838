"""Eq. 17 through liblinear, for backgrounds whose Gram matrix is too large."""

import ctypes
from collections.abc import Sequence

import numpy as np
from liblinear import liblinear
from scipy.sparse import csr_matrix

from dellk.backend.nap import project
from dellk.backend.svm import Background, Enrolment
from dellk.errors import DellkError
from dellk.sparse import Matrix, stack

# liblinear penalises the bias like any weight. A large constant feature makes that penalty negligible.
_BIAS_FEATURE = 10.0
_ROWS_AT_ONCE = 1024


class LiblinearSolver:
    """Converts the background to liblinear's form once; each model's problem only points at those rows."""

    def __init__(self, background: Background, cost: float) -> None:
        if background.is_sparse and len(background.nap):
            raise DellkError("NAP would make sparse vectors dense for liblinear; use --solver gram")
        self.background = background
        self.parameter = liblinear.parameter(f"-s 3 -c {cost} -e 0.001 -q")  # the hinge loss
        self._nodes: list[np.ndarray] = []
        starts = range(0, background.count, _ROWS_AT_ONCE)
        self.negatives = np.concatenate([self._rows(background.vectors[at : at + _ROWS_AT_ONCE]) for at in starts])

    def train(self, enrolments: Sequence[Enrolment]) -> np.ndarray:
        solved = np.array([self._solve(enrolment) for enrolment in enrolments])
        directions = (solved[:, :-1] * np.sqrt(self.background.mean_square)).astype(np.float32)
        return self.background.models(directions, solved[:, -1] * _BIAS_FEATURE)

    def _solve(self, enrolment: Enrolment) -> np.ndarray:
        positives = self._rows(self.background.centred(stack(enrolment.vectors)))
        rows = np.concatenate([positives, np.delete(self.negatives, list(enrolment.own_background_rows))])
        labels = np.where(np.arange(len(rows)) < len(positives), 1.0, -1.0)
        problem = liblinear.problem([], [])
        problem.l, problem.n, problem.bias = len(rows), self.background.dim + 1, _BIAS_FEATURE
        problem.y, problem.x = labels.ctypes.data_as(type(problem.y)), rows.ctypes.data_as(type(problem.x))
        ctypes.CDLL(None).srand(1)  # its shuffle would otherwise depend on the models trained before
        model = liblinear.toPyModel(liblinear.liblinear.train(problem, self.parameter))
        self._nodes.pop()
        return np.ctypeslib.as_array(model.w, (problem.n,)) * model.label[0]

    def _rows(self, centred: Matrix) -> np.ndarray:
        """The addresses of the rows as liblinear's nodes, which stay alive in `_nodes`."""
        if len(self.background.nap):
            centred = project(centred, self.background.nap)
        matrix = csr_matrix(centred / np.sqrt(self.background.mean_square))
        problem = liblinear.problem(np.zeros(matrix.shape[0]), matrix, bias=_BIAS_FEATURE)
        self._nodes.append(problem.x_space)
        return problem.x_space.ctypes.data + problem.rowptr[:-1] * problem.x_space.itemsize
