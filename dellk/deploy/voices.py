"""Tell one voice from several, within a file and among the files of an enrolment."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from dellk.deploy.decision import SEVERAL_VOICES
from dellk.deploy.system import Embedding, System
from dellk.errors import DellkError, some
from dellk.frontend.resample import resampled

Groups = tuple[np.ndarray, np.ndarray]

_MIN_WINDOWS, _FEW_WINDOWS, _MAX_WINDOWS = 4, 6, 40
_MIN_FRACTION = 0.07  # of the windows, for a second voice; a laugh or a cough is less
_MAX_NETWORK_LIKENESS, _MAX_SUSPECT_LIKENESS = 0.6, 0.8  # of two groups of a file's windows, for two voices
_EVEN_LIKENESS, _LIKENESS_WEIGHT = 0.7, 5.0  # its part in the log-likelihood ratio of one voice against two
_OTHER_FILE_LLR = -1.0


def has_several(system: System, speech: np.ndarray) -> bool:
    """Of speech without pauses, at the system's rate. A network judges alone, as it is best at short windows."""
    rate = system.sample_rate
    if network := system.network:
        speech = np.concatenate(list(resampled([speech], rate, network.sample_rate)))
        windows = _windows(speech, network.sample_rate, min_seconds=1.0, max_seconds=1.5)
        cosines = _cosines([network.embed(window) for window in windows])
        return bool(windows) and widest_split(cosines)[0] < _MAX_NETWORK_LIKENESS
    if not (system.calibration and (windows := _windows(speech, rate, min_seconds=1.5, max_seconds=2.0))):
        return False
    # Other models are too weak on windows, so these only suggest two parts, which are then tried as two files.
    with suppress(DellkError):  # a window may be unusable, and an SVM may have been loaded without its background
        embeddings, cosines = [system.embed_window(window, rate) for window in windows], np.zeros((len(windows),) * 2)
        for number, (subsystem, weight) in enumerate(zip(system.subsystems, system.fusion.weights, strict=True)):
            vectors = subsystem.in_speaker_space([embedding.vectors[number] for embedding in embeddings])
            cosines += abs(weight) * _cosines(vectors)
        likeness, groups = widest_split(cosines, contiguous=True)  # any other split would follow the words
        if likeness < _MAX_SUSPECT_LIKENESS:
            parts = [np.concatenate([windows[number] for number in np.sort(group)]) for group in groups]
            ratios = _pair_ratios(system, [system.embed_window(part, rate) for part in parts])
            # Of many windows, some run is odd by chance, and the number of runs grows with their square.
            by_chance = 2 * np.log(max(len(windows) / _FEW_WINDOWS, 1))
            return bool(ratios[0, 1] + _LIKENESS_WEIGHT * (likeness - _EVEN_LIKENESS) + by_chance < 0)
    return False


def _pair_ratios(system: System, embeddings: Sequence[Embedding]) -> np.ndarray:
    """The symmetric log-likelihood ratios of each file against each."""
    ratios = system.ratios([[embedding] for embedding in embeddings], embeddings)
    return (ratios + ratios.T) / 2


def require_one(system: System, embeddings: Sequence[Embedding]) -> None:
    names = [embedding.source or f"file {number}" for number, embedding in enumerate(embeddings, 1)]
    for name, embedding in zip(names, embeddings, strict=True):
        if embedding.several_voices:
            raise DellkError(f"{name}: {SEVERAL_VOICES} (enroll --trust skips this check)")
    if len(embeddings) > 1 and system.calibration:
        odd, ratio = _odd_files(_pair_ratios(system, embeddings))
        if ratio < _OTHER_FILE_LLR - np.log(len(embeddings) - 1):  # of many files, one is odd by chance
            rest = [name for number, name in enumerate(names) if number not in odd]
            raise DellkError(
                f"the voice in {some([names[number] for number in odd])} differs from that in {some(rest)}; "
                "enrol one person's files at a time or, if they are all one person's, enrol with --trust"
            )


def _windows(speech: np.ndarray, rate: float, min_seconds: float, max_seconds: float) -> list[np.ndarray]:
    """Windows that are spread evenly over the speech. There are none if it is too short to hold two voices."""
    length = min(int(max_seconds * rate), len(speech) // _MIN_WINDOWS)
    if length < min_seconds * rate:
        return []
    count = min(len(speech) // length, _MAX_WINDOWS)
    return [speech[start : start + length] for start in np.linspace(0, len(speech) - length, count, dtype=int)]


def widest_split(cosines: np.ndarray, contiguous: bool = False) -> tuple[float, Groups]:
    """From the cosines between a file's windows: the two groups of windows that differ most, after their likeness.

    That is the mean cosine between the groups over the mean within them: about 1 for one voice, and much less for two.
    The division takes out what short windows, noise and the model's scale do to every cosine. It also spares odd
    windows, such as laughter, that are no more like each other than like the rest.
    """
    count = len(cosines)

    def likeness(groups: Groups) -> float:
        within = np.sqrt(np.prod([max(_within(cosines, group), 1e-6) for group in groups]))
        return float(cosines[np.ix_(*groups)].mean() / within)

    min_size = max(2, round(_MIN_FRACTION * count))
    groups = min(_runs(count, min_size) if contiguous else _splits(cosines, min_size), key=likeness)
    return likeness(groups), groups


def _odd_files(scores: np.ndarray) -> tuple[np.ndarray, float]:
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


def _runs(count: int, min_size: int) -> Iterator[Groups]:
    """Each run of consecutive items, and the rest."""
    items = np.arange(count)
    for start, end in itertools.combinations(range(count), 2):
        if min_size <= end - start <= count - min_size:
            yield items[start:end], np.delete(items, items[start:end])


def _within(cosines: np.ndarray, group: np.ndarray) -> float:
    block = cosines[np.ix_(group, group)]
    return float(block.sum() - block.trace()) / (len(group) * (len(group) - 1))


def _cosines(vectors: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    units = np.array([vector / max(np.linalg.norm(vector), 1e-30) for vector in vectors], np.float64, ndmin=2)
    return units @ units.T
