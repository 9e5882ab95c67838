"""What impostors score on some audio, by a cohort of a network's embeddings that holds bad audio too."""

import warnings

import numpy as np

from dellk.deploy.clustering import unit_rows
from dellk.indexing import rows_by_label

_FILES_A_CLUSTER, _MIN_SPEAKERS = 8, 3
_TOP = 2


def impostor_mean(directions: np.ndarray, cohort: np.ndarray) -> float:
    """The mean of the highest cosines between the cohort and one side's files, taken together.

    It is given as -log(1 - mean), since the nearer audio is to the cohort, the less room is left to tell voices apart.
    """
    [direction] = unit_rows(directions.sum(axis=0, keepdims=True))
    return float(-np.log(1.001 - np.sort(cohort @ direction)[-_TOP:].mean()))


def cohort_of(directions: np.ndarray, speakers: np.ndarray) -> np.ndarray:
    """K-means centres of unit vectors. Each is an even mix of several speakers, so none is one person's voice."""
    from scipy.cluster.vq import kmeans2  # slow to import

    with warnings.catch_warnings(action="ignore"):  # of empty clusters, which do no harm
        _, labels = kmeans2(directions, len(directions) // _FILES_A_CLUSTER + 1, minit="points", rng=0)
    centres = [directions.sum(axis=0)]  # so that there is one, even if no speakers are alike
    for members in rows_by_label(labels):
        voices = np.array([directions[members[own]].sum(axis=0) for own in rows_by_label(speakers[members])])
        if len(voices) >= _MIN_SPEAKERS:
            centres.append(unit_rows(voices).sum(axis=0))
    return unit_rows(np.array(centres, np.float32))
