"""Scoring with two-covariance PLDA (Ioffe 2006), in the form that Kaldi stores."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dellk.backend.averaging import AveragingScorer, lengths
from dellk.errors import DellkError
from dellk.sparse import Matrix, dense
from dellk.stage import State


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

    def factors(self, models: np.ndarray, tests: Matrix) -> tuple[np.ndarray, Matrix]:
        """The log-likelihood ratio is log N(y; pull u, same) - log N(y; 0, other), for a model's mean u.

        Its term in y^2 depends on the model only through the number of utterances. So the tests get one more column
        for each number that occurs, and each model picks its own.
        """
        means, counts = self.means_and_counts(models, tests)
        numbers, groups = np.unique(counts, return_inverse=True)
        numbers, between, dim = numbers[:, None].astype(np.float64), self.between.astype(np.float64), len(self.mean)
        pull = numbers * between / (numbers * between + 1)  # (numbers, dim), as is `same`
        same, other = 1 + pull / numbers, 1 + between

        def for_models(values: np.ndarray) -> np.ndarray:
            return values.astype(np.float32)[groups if len(values) > 1 else slice(None)]

        centres = self._latent(means, for_models((between + 1 / numbers) ** -0.5), "a model")
        weights = np.zeros((len(means), dim + len(numbers) + 1), np.float32)
        np.multiply(centres, for_models(pull / same), out=weights[:, :dim])
        weights[np.arange(len(means)), dim + groups] = 1
        weights[:, -1] = for_models(np.log(other / same).sum(axis=1) / 2)
        weights[:, -1] -= np.vecdot(weights[:, :dim], centres * for_models(pull / 2))

        latent = self._latent(dense(tests), (other**-0.5).astype(np.float32), "a test vector")
        curvatures = ((1 / other - 1 / same) / 2).astype(np.float32)
        return weights, np.hstack([latent, np.square(latent) @ curvatures.T])

    def _latent(self, vectors: np.ndarray, inverse_deviations: np.ndarray, subject: str) -> np.ndarray:
        lengths(vectors, subject)
        latent = np.subtract(vectors, self.mean, dtype=np.float32) @ self.transform.T
        if self.normalise_length:
            latent *= len(self.mean) ** 0.5 / lengths(latent * inverse_deviations, f"{subject}, less the PLDA's mean,")
        return latent

    def state(self) -> State:
        arrays = {"mean": self.mean, "transform": self.transform, "between": self.between}
        return State({"normalise_length": self.normalise_length}, arrays)

    @classmethod
    def from_state(cls, state: State) -> Self:
        dim = len(mean := state.array("mean", None))
        between = state.array("between", dim)
        if not dim or between.min() < 0:
            raise DellkError("its variances are missing or negative; copy or make the file again")
        return cls(
            mean, state.array("transform", dim, dim), between, bool(state.settings.get("normalise_length", True))
        )
