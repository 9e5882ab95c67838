"""The two back ends: soft NAP with cosine scoring and S-norm, and PCA with PLDA."""

import numpy as np

from dellk.backend.cosine import Cosine
from dellk.backend.nap import Nap, centred_within, estimate_nap
from dellk.backend.plda_training import train_plda
from dellk.backend.projection_training import train_projection
from dellk.scoring.normalise import Normaliser
from dellk.settings.plda import ProjectionSettings
from dellk.settings.scoring import CohortSettings
from dellk.stage import Stage

_PCA_DIM = 300
_WEAK_DIRECTION = 160  # its place, from the strongest
_TOP_COHORT_SHARE = 2 / 3
_NAP_TOLERANCE = 0.1  # a closer fit takes longer and scores no better


def train_soft_nap(vectors: np.ndarray, speakers: list[str], rank: int) -> Nap:
    """NAP removes its directions. This shrinks each until a speaker varies along it as little as along a weak one.

    So weak directions lose almost nothing, and a high rank suits every corpus. `vectors` is overwritten.
    """
    batch = centred_within(vectors, np.array(speakers))
    count = min(max(rank, _WEAK_DIRECTION), vectors.shape[1] // 2)
    nap = estimate_nap(lambda: [batch], count, at_most=True, tolerance=_NAP_TOLERANCE)
    spreads = np.linalg.norm(batch.vectors @ nap.directions.T, axis=0)
    removed = 1 - spreads.min(initial=np.inf) / spreads
    return Nap(nap.directions[:rank] * np.sqrt(removed[:rank, None]), nap.mean)


def train_cosine(vectors: np.ndarray, speakers: list[str], cohort: np.ndarray, rank: int) -> list[Stage]:
    nap = train_soft_nap(vectors, speakers, rank)
    cohort = nap(cohort)
    return [nap, Cosine(), Normaliser(cohort, cohort, CohortSettings(top=int(_TOP_COHORT_SHARE * len(cohort))))]


def train_pca_plda(vectors: np.ndarray, speakers: list[str]) -> list[Stage]:
    projection = train_projection(vectors, speakers, ProjectionSettings(pca_dim=_PCA_DIM, at_most=True))
    return [projection, train_plda(projection(vectors), speakers)]
