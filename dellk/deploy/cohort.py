"""What impostors score on some audio, by a cohort of a network's embeddings that holds bad audio too."""

import warnings

import numpy as np

from dellk.deploy.measures import unit

_MAX_CENTRES = 256
_MIN_SPEAKERS = 2  # of a centre
_TOP = 5


def impostor_mean(embeddings: np.ndarray, cohort: np.ndarray) -> np.ndarray:
    """The mean of the highest cosines with the cohort, of one embedding or of each row."""
    return np.sort(unit(embeddings) @ cohort.T)[..., -_TOP:].mean(axis=-1)


def cohort_of(directions: np.ndarray, speakers: np.ndarray) -> np.ndarray:
    """K-means centres of unit vectors. Each centre is an even mix of several speakers, so none is a person's voice."""
    from scipy.cluster.vq import kmeans2  # slow to import

    count = min(len(np.unique(speakers)) // 2 + 1, _MAX_CENTRES)
    with warnings.catch_warnings(action="ignore"):  # of empty clusters, which do no harm
        _, labels = kmeans2(directions, count, minit="points", rng=0)
    centres = []
    for label in np.unique(labels):
        members, owners = directions[labels == label], speakers[labels == label]
        voices = [unit(members[owners == owner].sum(axis=0)) for owner in np.unique(owners)]
        if len(voices) >= _MIN_SPEAKERS:
            centres.append(np.sum(voices, axis=0))
    return unit(np.array(centres or [directions.sum(axis=0)], np.float32))
