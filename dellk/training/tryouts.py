"""Try back ends on one extractor's vectors: train on some speakers, and score the trials of a held-out fold."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dellk.backend.cosine import Cosine
from dellk.backend.nap import Nap, centred_within, estimate_nap
from dellk.backend.plda_training import train_plda
from dellk.backend.projection_training import train_projection
from dellk.scoring.normalise import Normaliser
from dellk.settings.choice import TryoutSettings
from dellk.settings.plda import ProjectionSettings
from dellk.settings.scoring import CohortSettings
from dellk.stage import Scorer, Transform


@dataclass(frozen=True)
class BackEnd:
    """What recipes/back_end.sh takes as options."""

    scorer: str  # cosine, after NAP; or plda, after PCA
    size: int  # NAP's rank, or PCA's dimension
    copies: bool
    norm_top: int  # of adaptive S-norm; 0 for no normalisation

    def __str__(self) -> str:
        parts = [f"NAP {self.size}, cosine" if self.scorer == "cosine" else f"PCA {self.size}, PLDA"]
        return ", ".join(parts + ["S-norm"] * bool(self.norm_top) + ["copies"] * self.copies)

    def stored_bytes(self, dim: int, cohort_size: int) -> int:
        """Of an exported model, whose large arrays are float16."""
        if self.scorer == "cosine":
            return 2 * dim * (self.size + 2 + cohort_size * bool(self.norm_top))
        return 2 * dim * self.size + 4 * self.size * (self.size + cohort_size)


@dataclass(frozen=True, eq=False)
class Fold:
    """Rows of the vectors."""

    train: np.ndarray  # the other speakers', without the copies
    copies: np.ndarray
    cohort: np.ndarray
    models: list[np.ndarray]  # the rows that enrol each
    tests: np.ndarray


def try_back_ends(
    vectors: np.ndarray, owners: np.ndarray, fold: Fold, settings: TryoutSettings
) -> Iterator[tuple[BackEnd, np.ndarray]]:
    """Each candidate with its (models, tests) scores. `owners` numbers each row's speaker."""
    for copies in (False, True) if len(fold.copies) else (False,):
        rows = np.concatenate([fold.train, fold.copies]) if copies else fold.train
        for scorer, size, transform, stage in trained_back_ends(vectors, owners, rows, settings):
            enrolled = np.unique(np.concatenate(fold.models))
            enrolled_vectors = transform(vectors[enrolled])
            models = stage.enroll([list(enrolled_vectors[np.searchsorted(enrolled, own)]) for own in fold.models])
            tests, cohort = transform(vectors[fold.tests]), transform(vectors[fold.cohort])
            normaliser = Normaliser(cohort, cohort, CohortSettings(top=settings.norm_top))
            yield BackEnd(scorer, size, copies, settings.norm_top), normaliser(stage, models, tests)
            if scorer == "plda":
                yield BackEnd(scorer, size, copies, 0), stage.score(models, tests)


def trained_back_ends(
    vectors: np.ndarray, owners: np.ndarray, rows: np.ndarray, settings: TryoutSettings
) -> Iterator[tuple[str, int, Transform, Scorer]]:
    batches = [centred_within(vectors[rows], owners[rows])]
    nap = estimate_nap(lambda: batches, max(settings.ranks), at_most=True)
    batches.clear()
    most = min(len(nap.directions), vectors.shape[1] // 2)  # a rank near the dimension would leave nothing to score
    for rank in sorted({rank if rank <= most else 0 for rank in settings.ranks}):
        yield "cosine", rank, Nap(nap.directions[:rank], nap.mean), Cosine()
    if settings.pca_dim and vectors.shape[1] <= settings.plda_longest:
        size, train = min(settings.pca_dim, vectors.shape[1]), vectors[rows]
        projection = train_projection(
            train, owners[rows].astype(str).tolist(), ProjectionSettings(pca_dim=size, at_most=True)
        )
        yield "plda", size, projection, train_plda(projection(train), owners[rows].astype(str).tolist())
