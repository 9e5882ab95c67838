"""Scoring with two-covariance PLDA (Ioffe 2006), in the form that Kaldi stores."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from dellk.backend.averaging import AveragingScorer, lengths
from dellk.backend.linear import TestMap, score
from dellk.errors import DellkError
from dellk.indexing import slices
from dellk.sparse import Matrix, dense
from dellk.stage import State

_ROWS_AT_ONCE = 512  # so that they stay in the cache from one step to the next


@dataclass(frozen=True, eq=False)
class Plda(AveragingScorer):
    """In y = transform (x - mean), a speaker's vectors vary by I about a centre, and the centres by diag(between)."""

    kind = "plda"

    mean: np.ndarray  # float32 (dim,)
    transform: np.ndarray  # float32 (dim, dim)
    between: np.ndarray  # float32 (dim,), Kaldi's psi
    normalise_length: bool = True  # scale y to the length that the model expects, as ivector-plda-scoring does

    def check_dim(self, dim: int) -> None:
        if dim != len(self.mean):
            raise DellkError(
                f"the PLDA takes vectors of dimension {len(self.mean)}, not {dim}; "
                "transform them as its training vectors were"
            )

    def prepared(self, models: np.ndarray, dim: int) -> tuple[np.ndarray, TestMap]:
        weights, curvatures = self._model_terms(models, dim)
        return weights, lambda tests: _with_squares(self._latent_tests(tests), curvatures)

    def with_tests(self, tests: Matrix) -> Callable[[np.ndarray], np.ndarray]:
        latent = self._latent_tests(tests)

        def score_models(models: np.ndarray) -> np.ndarray:
            weights, curvatures = self._model_terms(models, tests.shape[1])
            return score(weights, _with_squares(latent, curvatures))

        return score_models

    def symmetric_factors(self, vectors: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """`_model_terms` for models of one utterance."""
        latent, between = self._latent_tests(vectors), self.between.astype(np.float64)
        same, other = 1 + between / (between + 1), 1 + between
        offsets = np.square(latent) @ ((1 / other - 1 / same) / 2).astype(np.float32)
        latent *= np.sqrt((same - 1) / same).astype(np.float32)
        return latent, offsets + np.float32(np.log(other / same).sum() / 4)

    def _model_terms(self, models: np.ndarray, dim: int) -> tuple[np.ndarray, np.ndarray]:
        """The log-likelihood ratio is log N(y; pull u, same) - log N(y; 0, other), for a model's mean u.

        Its term in y^2 depends on the model only through the number of utterances. So the tests get one more column
        for each number that occurs, and each model picks its own.
        """
        means, counts = self.means_and_counts(models, dim)
        numbers, groups = np.unique(counts, return_inverse=True)
        numbers = numbers[:, None].astype(np.float64)
        between = self.between.astype(np.float64)
        pull = numbers * between / (numbers * between + 1)  # (numbers, dim), as is `same`
        same, other = 1 + pull / numbers, 1 + between

        def for_models(values: np.ndarray, part: slice) -> np.ndarray:
            return values.astype(np.float32)[groups[part] if len(values) > 1 else slice(None)]

        weights = np.zeros((len(means), dim + len(numbers) + 1), np.float32)
        inverse_stds = (between + 1 / numbers) ** -0.5
        biases = np.log(other / same).sum(axis=1) / 2
        for part in slices(len(means), _ROWS_AT_ONCE):
            rows = weights[part]
            centres = self._latent(means[part], for_models(inverse_stds, part), "a model")
            np.multiply(centres, for_models(pull / same, part), out=rows[:, :dim])
            rows[np.arange(len(rows)), dim + groups[part]] = 1
            rows[:, -1] = for_models(biases, part) - np.vecdot(rows[:, :dim], centres * for_models(pull / 2, part))
        return weights, ((1 / other - 1 / same) / 2).astype(np.float32)

    def _latent_tests(self, tests: Matrix) -> np.ndarray:
        return self._latent(dense(tests), (1 + self.between) ** -0.5, "a test vector")

    def _latent(self, vectors: np.ndarray, inverse_stds: np.ndarray, subject: str) -> np.ndarray:
        self.check_dim(vectors.shape[1])
        lengths(vectors, subject)
        latent = np.subtract(vectors, self.mean, dtype=np.float32) @ self.transform.T
        if self.normalise_length:
            latent *= len(self.mean) ** 0.5 / lengths(latent * inverse_stds, f"{subject}, less the PLDA's mean,")
        return latent

    def state(self) -> State:
        arrays = {"mean": self.mean, "transform": self.transform, "between": self.between}
        return State({"normalise_length": self.normalise_length}, arrays)

    @classmethod
    def from_state(cls, state: State) -> Self:
        mean = state.array("mean", None)
        dim = len(mean)
        between = state.array("between", dim)
        if not dim or between.min() < 0:
            raise DellkError("its variances are missing or negative; copy or make the file again")
        return cls(
            mean, state.array("transform", dim, dim), between, bool(state.settings.get("normalise_length", True))
        )


def _with_squares(latent: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    return np.hstack([latent, np.square(latent) @ curvatures.T])
