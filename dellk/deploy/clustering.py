"""Group embeddings by voice: files by their scores, and the short windows of one recording by their cosines."""

import numpy as np

SAME_VOICE = 0.85  # the likeness above which two groups of windows are one voice
_SAME_AUDIO = 0.9  # a cosine, with the mean taken out
_GROUP_CUT = 0.3  # of the usual cosine between a window and its nearest neighbour
_ONE_VOICE = 0.7  # the mean cosine within a voice, as a fraction of the same


def clusters(scores: np.ndarray, cut: float) -> np.ndarray:
    """Average linkage on symmetric scores: the closest two clusters merge while their mean score is above the cut.

    The result is (clusters, items), and true for the members of each.
    """
    members = np.eye(len(scores), dtype=bool)
    means = np.where(members, -np.inf, scores)
    while means.max() > cut:
        pair = list(np.unravel_index(means.argmax(), means.shape))
        kept, merged = pair
        means[kept] = means[:, kept] = np.average(means[pair], axis=0, weights=members[pair].sum(axis=1))
        means[merged] = means[:, merged] = -np.inf
        members[kept] |= members[merged]
        members[merged] = False
    return members[members.any(axis=1)]


def voices_among(windows: np.ndarray, spans: np.ndarray, min_windows: int, max_likeness: float) -> np.ndarray:
    """The `clusters` of the unit vectors of one recording's windows. `spans` has their starts and ends.

    A telephone line or a room raises every cosine, and a weak model lowers them all, so no cut is a fixed cosine.
    The windows are first grouped with their mean taken out. That also splits a single voice, so groups then merge
    by their likeness: the mean cosine between two groups over the mean within them, which is near 1 for one voice.
    Groups of fewer than `min_windows`, such as a laugh, are left out.
    """
    centred = unit_rows(windows - windows.mean(axis=0))
    contrasts = centred @ centred.T
    # The cosine of windows that share audio, also where that is played again, says nothing of the voice.
    starts, ends = spans.T
    overlap = np.minimum.outer(ends, ends) - np.maximum.outer(starts, starts) > 1e-3
    apart = np.where(overlap @ (contrasts > _SAME_AUDIO), 0.0, 1.0)

    contrasts += 1 / len(windows)  # centring makes the cosines of few windows negative
    groups = clusters(contrasts, _GROUP_CUT * _usual_nearest(contrasts * apart))
    sizes = groups.sum(axis=1)
    groups = groups[sizes >= min(min_windows, sizes.max())]

    cosines = windows @ windows.T * apart
    sums, pairs = groups @ cosines @ groups.T, groups @ apart @ groups.T
    # A short turn has few pairs or none, so each group counts one more, of the usual cosine.
    within = (sums.diagonal() + 2 * _ONE_VOICE * _usual_nearest(cosines)) / (pairs.diagonal() + 2)
    spreads = np.sqrt(within.clip(1e-6))
    likeness = sums / pairs.clip(1) / np.outer(spreads, spreads)
    return clusters(likeness, max_likeness) @ groups


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30)


def _usual_nearest(cosines: np.ndarray) -> float:
    return float(np.median(cosines.max(axis=1)))
