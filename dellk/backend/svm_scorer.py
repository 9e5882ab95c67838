"""The paper's scorer as a stage: one SVM for each model, against a background."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any, Self

import numpy as np

from dellk.backend.linear import LinearScorer, TestMap
from dellk.errors import DellkError, log
from dellk.settings.backend import SvmSettings
from dellk.sparse import Matrix, Value
from dellk.stage import State


class Svm(LinearScorer):
    """A model is [w, b] with NAP folded in, so scoring needs neither the background nor the NAP.

    With `overwrite` the background is centred in place, which halves the memory but leaves nothing to save.
    """

    kind = "svm"

    def __init__(
        self,
        background: Matrix | None = None,
        nap: np.ndarray | None = None,
        settings: SvmSettings | None = None,
        *,
        threads: int = 1,
        overwrite: bool = False,
    ) -> None:
        self.vectors, self.nap, self.settings = background, nap, settings or SvmSettings()
        self.threads, self.overwrite = threads, overwrite

    def state(self) -> State:
        if self.overwrite or not isinstance(self.vectors, np.ndarray):
            raise DellkError("only an SVM that still has its dense background can be saved")
        nap = {} if self.nap is None else {"directions": self.nap}
        return State(asdict(self.settings), {"background": self.vectors} | nap)

    @classmethod
    def from_state(cls, state: State) -> Self:
        settings = SvmSettings.from_stored(state.settings)
        if "background" not in state.arrays:
            return cls(settings=settings)
        background = state.array("background", None, None)
        nap = state.array("directions", None, background.shape[1]) if "directions" in state.arrays else None
        return cls(background, nap, settings)

    @cached_property
    def solver(self) -> Any:
        from dellk.backend.svm import Background, GramSolver, choose_solver
        from dellk.backend.working_sets import WorkingSetSolver

        if self.vectors is None:
            raise DellkError("this model was loaded for verifying only; load it again to enrol")
        background = Background(self.vectors, self.nap, self.overwrite)
        choice = choose_solver(background, self.settings)
        if choice == "gram":
            return GramSolver(background, self.settings, self.threads)
        log.info("solving with %s against %d vectors", choice, background.count)
        if choice == "working-sets":
            return WorkingSetSolver(background, self.settings)
        from dellk.backend.liblinear_solver import LiblinearSolver

        return LiblinearSolver(background, self.settings)

    def enroll(self, enrolments: Sequence[Sequence[Value]], by_voice: bool = False) -> np.ndarray:
        """A model's own utterances are never its negatives. With `by_voice`, nor is audio plainly of its voice."""
        from dellk.backend.svm import Enrolment

        background = self.solver.background
        if wrong := {vector.shape for vectors in enrolments for vector in vectors} - {(background.dim,)}:
            raise DellkError(f"a vector has shape {wrong.pop()}, but the background's have dimension {background.dim}")
        own_rows = background.own_rows(enrolments, by_voice)
        return self.solver.train(list(map(Enrolment, enrolments, own_rows, strict=True)))

    def prepared(self, models: np.ndarray, dim: int) -> tuple[np.ndarray, TestMap]:
        if models.shape[1] != dim + 1:
            raise DellkError(
                f"the tests have dimension {dim}, against {models.shape[1] - 1} for the models less their "
                "bias; make all vectors with the same kernel and UBM"
                ", or give score a --scorer if the models are not SVMs"
            )
        return models, lambda tests: tests
