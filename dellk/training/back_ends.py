"""The candidate back ends. One `fit` trains them for the folds and for the final model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dellk.backend.cosine import Cosine
from dellk.backend.nap import Nap, centred_within, estimate_nap
from dellk.backend.plda_training import train_plda
from dellk.backend.projection_training import train_projection
from dellk.scoring.normalise import Normaliser
from dellk.settings.plda import ProjectionSettings
from dellk.settings.scoring import CohortSettings
from dellk.stage import Scorer, Transform

_PCA_DIM, _AUGMENTED_PCA_DIM = 150, 300  # a higher one needs more speakers
_TOP_COHORT_SCORES = 100
_NAP_TOLERANCE = 0.1  # a closer fit takes longer and scores no better


@dataclass(frozen=True)
class BackEnd:
    scorer: str  # plain, which is the cosine of the vectors as they are; cosine, after NAP; or plda, after PCA
    size: int = 0  # NAP's rank, or PCA's dimension
    s_norm: bool = False  # adaptive
    augmented: bool = False  # trained on the augmented chunks too

    def __str__(self) -> str:
        names = {"plain": "cosine", "cosine": f"NAP {self.size}, cosine", "plda": f"PCA {self.size}, PLDA"}
        parts = [names[self.scorer]]
        if self.s_norm:
            parts.append("S-norm")
        if self.augmented:
            parts.append("augmented")
        return ", ".join(parts)

    def stored_bytes(self, dim: int, cohort_size: int) -> int:
        """In a model file, whose large arrays are float16."""
        if self.scorer == "plda":
            return 2 * dim * self.size + 4 * self.size * (self.size + cohort_size)
        return 2 * dim * (self.size + 2 + cohort_size * self.s_norm)


PLAIN = BackEnd("plain")
Trained = dict[BackEnd, tuple[Transform, Scorer]]


@dataclass(frozen=True, eq=False)
class TrainingVectors:
    """One extractor's vectors of the chunks, followed by those of their augmented versions."""

    vectors: np.ndarray
    speakers: np.ndarray  # each row's, as a number
    labels: np.ndarray  # the speakers to train on: a large change of speed makes a new one
    row_of: dict[str, int]  # the chunks without augmentation, which are the first rows
    cohort: np.ndarray  # rows


@dataclass(frozen=True, eq=False)
class Fitted:
    transforms: list[Transform]
    scorer: Scorer
    normaliser: Normaliser | None

    def transformed(self, vectors: np.ndarray) -> np.ndarray:
        for transform in self.transforms:
            vectors = transform(vectors)
        return vectors


def back_ends_for(dim: int, nap_ranks: Sequence[int], augmented: bool = False) -> list[BackEnd]:
    ranks = sorted({rank if rank <= dim // 2 else 0 for rank in nap_ranks})  # a higher one would leave too little
    found = [BackEnd("cosine", rank, True, augmented) for rank in ranks]
    pca_dim = min(_AUGMENTED_PCA_DIM if augmented else _PCA_DIM, dim)
    return found + [BackEnd("plda", pca_dim, s_norm, augmented) for s_norm in (False, True)]


def fit(
    data: TrainingVectors, back_ends: Sequence[BackEnd], held_out: Sequence[int] | np.ndarray, trained: Trained
) -> Iterator[Fitted]:
    """Each back end in turn, trained without the speakers who are held out. They share what they can in `trained`."""
    is_training = ~np.isin(data.speakers, held_out)
    cohort = data.vectors[data.cohort[is_training[data.cohort]]]
    for back_end in back_ends:
        if back_end == PLAIN:
            yield Fitted([], Cosine(), None)
            continue
        size = max(other.size for other in back_ends if other.scorer == back_end.scorer)
        if (family := replace(back_end, size=size, s_norm=False)) not in trained:
            rows = np.flatnonzero(is_training[: None if back_end.augmented else len(data.row_of)])
            train = _train_plda if back_end.scorer == "plda" else _train_nap
            trained[family] = train(data.vectors[rows], data.labels[rows], size)
        transform, scorer = trained[family]
        if isinstance(transform, Nap):
            transform = Nap(transform.directions[: back_end.size], transform.mean)
        normaliser = None
        if back_end.s_norm:
            transformed = transform(cohort)
            normaliser = Normaliser(transformed, transformed, CohortSettings(top=_TOP_COHORT_SCORES))
        yield Fitted([transform], scorer, normaliser)


def _train_nap(vectors: np.ndarray, speakers: np.ndarray, rank: int) -> tuple[Transform, Scorer]:
    batch = centred_within(vectors, speakers)
    return estimate_nap(lambda: [batch], rank, at_most=True, tolerance=_NAP_TOLERANCE), Cosine()


def _train_plda(vectors: np.ndarray, speakers: np.ndarray, dim: int) -> tuple[Transform, Scorer]:
    labels = speakers.astype(str).tolist()
    projection = train_projection(vectors, labels, ProjectionSettings(pca_dim=dim, at_most=True))
    return projection, train_plda(projection(vectors), labels)
