"""Eq. 17 through liblinear, for large backgrounds of short or sparse vectors.

liblinear solves against the whole background, but it penalises the bias and stops after 300 passes. So its answer
is finished exactly on a working set, which starts as the negatives nearest its margin.
"""

import ctypes
from typing import Any

import numpy as np
from liblinear import liblinear, liblinearutil
from scipy.sparse import csr_matrix

from dellk.backend.nap import project
from dellk.backend.svm import Background
from dellk.backend.working_sets import WorkingSetSolver
from dellk.indexing import slices
from dellk.settings.backend import SvmSettings
from dellk.sparse import Matrix

_BIAS_FEATURE = 2.0  # larger weakens the penalty on the bias, but slows convergence
_ROWS_AT_ONCE = 1024


class LiblinearSolver(WorkingSetSolver):
    """Converts the background to liblinear's form once; each model's problem only points at those rows."""

    def __init__(self, background: Background, settings: SvmSettings) -> None:
        super().__init__(background, settings)
        self.parameter = liblinear.parameter(f"-s 3 -c {self.cost} -B {_BIAS_FEATURE} -e 0.1 -q")  # the hinge loss
        # These own the memory that `_negatives` points into.
        self._parts = [self._convert(background.vectors[rows]) for rows in slices(background.count, _ROWS_AT_ONCE)]
        self._negatives = np.concatenate([_row_addresses(part) for part in self._parts])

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
