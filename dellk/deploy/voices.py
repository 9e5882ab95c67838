"""Tell one voice from several, within a file and among the files of an enrolment."""

from collections.abc import Iterator

import numpy as np

Groups = tuple[np.ndarray, np.ndarray]

_MIN_WINDOWS, _MAX_WINDOWS = 4, 40
_MIN_FRACTION = 0.07  # of the windows, for a second voice; a laugh or a cough is less


def windows(speech: np.ndarray, rate: float, min_seconds: float, max_seconds: float) -> list[np.ndarray]:
    """Windows that are spread evenly over the speech. There are none if it is too short to hold two voices."""
    length = min(int(max_seconds * rate), len(speech) // _MIN_WINDOWS)
    if length < min_seconds * rate:
        return []
    count = min(len(speech) // length, _MAX_WINDOWS)
    return [speech[start : start + length] for start in np.linspace(0, len(speech) - length, count, dtype=int)]


def widest_split(cosines: np.ndarray) -> tuple[float, Groups]:
    """From the cosines between a file's windows: the two groups of windows that differ most, after their likeness.

    That is the mean cosine between the groups over the mean within them: about 1 for one voice, and much less for two.
    The division takes out what short windows, noise and the model's scale do to every cosine. It also spares odd
    windows, such as laughter, that are no more like each other than like the rest.
    """
    count = len(cosines)

    def likeness(groups: Groups) -> float:
        within = np.sqrt(np.prod([max(_within(cosines, group), 1e-6) for group in groups]))
        return float(cosines[np.ix_(*groups)].mean() / within)

    groups = min(_splits(cosines, max(2, round(_MIN_FRACTION * count))), key=likeness)
    return likeness(groups), groups


def odd_files(scores: np.ndarray) -> tuple[np.ndarray, float]:
    """From symmetric scores: the files that differ most from the rest, and their mean score against the rest."""
    groups = min(_splits(scores, 1), key=lambda groups: scores[np.ix_(*groups)].mean())
    fewer_or_later = min(groups, key=lambda group: (len(group), 0 in group))
    return np.sort(fewer_or_later), float(scores[np.ix_(*groups)].mean())


def _splits(similarities: np.ndarray, min_size: int) -> Iterator[Groups]:
    """Each way to cut the items in two along their principal axis."""
    centred = similarities - similarities.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    order = np.argsort(np.linalg.eigh(centred)[1][:, -1])
    for cut in range(min_size, len(order) - min_size + 1):
        yield order[:cut], order[cut:]


def _within(cosines: np.ndarray, group: np.ndarray) -> float:
    block = cosines[np.ix_(group, group)]
    return float(block.sum() - block.trace()) / (len(group) * (len(group) - 1))
