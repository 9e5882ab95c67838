"""Eq. 17 without the background's Gram matrix, whose time and memory grow with the square of its size.

Only a few hundred negatives support a model. So it is solved exactly on a working set of the hardest, which then takes
in those that the model still has inside its margin. Once there are none, it is the SVM of the whole background.
"""

from collections.abc import Sequence

import numpy as np

from dellk.backend.svm import Background, Enrolment, solve_dual
from dellk.indexing import slices
from dellk.settings.backend import SvmSettings
from dellk.sparse import Matrix, stack

_MODELS_AT_ONCE = 64  # these share each pass over the background
_FIRST_SIZE = 256  # of a working set; it at most doubles in a round
_INSIDE_MARGIN = -0.999


class WorkingSetSolver:
    def __init__(self, background: Background, settings: SvmSettings) -> None:
        self.background, self.cost = background, settings.cost

    def train(self, enrolments: Sequence[Enrolment]) -> np.ndarray:
        """One row [w, b] for each enrolment."""
        return np.vstack([self._together(enrolments[part]) for part in slices(len(enrolments), _MODELS_AT_ONCE)])

    def rough_solution(self, positives: Matrix, negatives: np.ndarray) -> tuple[np.ndarray, float]:
        """A direction (D,) and a bias that pick the first set, for centred positives and a mask (N,) of rows."""
        return np.asarray(positives.mean(axis=0), np.float32), 0.0

    def _together(self, enrolments: Sequence[Enrolment]) -> np.ndarray:
        unsolved = problems = [_Problem(self, enrolment) for enrolment in enrolments]
        while unsolved:
            weights = self._models(unsolved)[:, :-1]
            scores = self.background.vectors @ weights.T
            unsolved = [problem for problem, row in zip(unsolved, scores.T, strict=True) if problem.improved(row)]
        return self._models(problems)

    def _models(self, problems: list[_Problem]) -> np.ndarray:
        directions = np.array([problem.direction for problem in problems])
        return self.background.models(directions, [problem.bias for problem in problems])


class _Problem:
    def __init__(self, solver: WorkingSetSolver, enrolment: Enrolment) -> None:
        self.solver, background = solver, solver.background
        self.positives = background.centred(stack(enrolment.vectors))
        self.waiting = np.ones(background.count, bool)
        self.waiting[list(enrolment.own_background_rows)] = False
        self.direction, self.bias = solver.rough_solution(self.positives, self.waiting)
        self.rows, self.gram = np.zeros(0, int), np.zeros((0, 0), np.float32)  # the working set, and its kernel
        self.positive_gram = background.kernel(self.positives, self.positives)

    def improved(self, scores: np.ndarray) -> bool:
        """One round, given the model's scores (N,) of the background without its bias. False if it was the optimum."""
        background, old = self.solver.background, len(self.rows)
        lowest = _INSIDE_MARGIN - self.bias if old else -np.inf
        candidates = np.flatnonzero(self.waiting & (scores >= lowest))
        if old and not len(candidates):
            return False
        new = candidates[np.argsort(-scores[candidates])[: max(_FIRST_SIZE, old)]]
        self.waiting[new] = False
        self.rows = np.append(self.rows, new)
        near, nuisance = background.vectors[self.rows], background.nuisance[self.rows]
        added = near[old:]
        border = background.kernel(added, near[:old], nuisance[old:], nuisance[:old])
        corner = background.kernel(added, added, nuisance[old:], nuisance[old:])
        self.gram = np.ascontiguousarray(np.block([[self.gram, border.T], [border, corner]]))
        cross = background.kernel(self.positives, near, None, nuisance)
        weights, self.bias = solve_dual(self.gram, self.solver.cost, cross, self.positive_gram, ())
        self.direction = weights[: len(self.rows)] @ near + weights[len(self.rows) :] @ self.positives
        return True
