"""Tell one voice from several, within a file and among the files of an enrolment."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from dellk.deploy.audio import FRAMES_PER_SECOND, speech_samples
from dellk.deploy.clustering import clusters, unit_rows, voices_among
from dellk.deploy.decision import SEVERAL_VOICES
from dellk.deploy.system import Embedding, System
from dellk.errors import DellkError, some
from dellk.extractors.network import Network
from dellk.frontend.features import FrontEnd
from dellk.frontend.resample import resampled
from dellk.settings.frontend import VadSettings

_FEW_WINDOWS, _MAX_WINDOWS, _MAX_STEP = 6, 40, 3
_MIN_FRACTION = 0.07  # of the windows, for a second voice; a laugh or a cough is less
_SUSPECT_COSINE = 0.6  # of the usual one between nearest neighbours
_NETWORK_LIKENESS, _OTHER_LIKENESS = 0.6, 0.5  # at most, of two voices
_OTHER_VOICE_LLR, _OTHER_FILE_LLR = 1.5, -1.0


def window_vectors(system: System, samples: np.ndarray, rate: float, spans: np.ndarray, threads: int = 1) -> np.ndarray:
    """A unit vector for each start and end in seconds. A network serves alone, as it is best at short windows."""
    if system.network:
        return unit_rows(system.network.embed_windows(samples, rate, spans, max(np.diff(spans).max(), 1), threads))
    features = cache(lambda stage: _every_frame(stage, samples, rate))  # subsystems often share a front end
    parts = []
    for subsystem in system.subsystems:
        frames = features(subsystem.audio)
        rows = (spans * rate / len(samples) * (len(frames) - 1)).astype(int)
        windows = subsystem.represent([frames[first : last + 1] for first, last in rows])
        parts.append(unit_rows(subsystem.in_speaker_space(windows)))
    return unit_rows(np.hstack(parts))


def _every_frame(stage: FrontEnd | Network, samples: np.ndarray, rate: float) -> np.ndarray:
    """Features that keep their times, as no pause is cut."""
    if isinstance(stage, Network):
        return stage.embed(np.concatenate(list(resampled([samples], rate, stage.sample_rate))))
    return FrontEnd(stage.mfcc.settings, VadSettings(vad_method="none"), stage.finish, check_band=False)(samples, rate)


def merged_by_trial(
    system: System, samples: np.ndarray, rate: float, windows: np.ndarray, spans: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Without a network, windows also group by their words. Whole groups are long enough to be tried as files."""
    labels = frame_labels(windows, spans, groups)
    spoken = np.unique(labels[labels >= 0])
    parts = [system.embed_window(speech_samples(samples, rate, labels == label), rate) for label in spoken]
    return clusters(system.pair_ratios(parts), _OTHER_VOICE_LLR) @ groups[spoken]


def frame_labels(windows: np.ndarray, spans: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The closest group to each frame, or -1 if no window covers it. A window counts most at its middle."""
    cosines = windows @ unit_rows(groups @ windows).T
    frames = (spans * FRAMES_PER_SECOND).round().astype(int)
    votes = np.zeros((frames.max() + FRAMES_PER_SECOND, len(groups)))  # the last frames stand for the rest
    for (start, end), row in zip(frames, cosines, strict=True):
        votes[start:end] += np.outer(np.hamming(end - start), 2 + row)
    return np.where(votes.any(axis=1), votes.argmax(axis=1), -1)


def has_several(system: System, speech: np.ndarray) -> bool:
    """Of speech without pauses, at the system's rate."""
    rate = system.sample_rate
    seconds = len(speech) / rate
    length = 1 if system.network else 1.5  # of a window, in seconds
    count = min(int(seconds / length), _MAX_WINDOWS)
    min_windows = max(2, round(_MIN_FRACTION * count))
    if count < 2 * min_windows or not (system.network or system.calibration):
        return False
    spans = np.linspace((0, length), (seconds - length, seconds), count)
    if system.network:  # most files have one voice, which a few of their windows show
        step = np.clip(count // _FEW_WINDOWS, 1, _MAX_STEP)
        few = window_vectors(system, speech, rate, spans[::step])
        cosines = few @ few.T
        nearest = np.sort(cosines)[:, -2]
        if len(clusters(cosines, _SUSPECT_COSINE * np.median(nearest))) == 1:
            return False
    windows = window_vectors(system, speech, rate, spans)
    groups = voices_among(windows, spans, min_windows, _NETWORK_LIKENESS if system.network else _OTHER_LIKENESS)
    if len(groups) > 1 and not system.network:
        try:
            groups = merged_by_trial(system, speech, rate, windows, spans, groups)
        except DellkError:  # an SVM may have been loaded without its background
            return False
    return len(groups[groups.sum(axis=1) >= min_windows]) > 1


def require_one(system: System, embeddings: Sequence[Embedding]) -> None:
    names = np.array([embedding.source or f"file {number}" for number, embedding in enumerate(embeddings, 1)])
    for name, embedding in zip(names, embeddings, strict=True):
        if embedding.several_voices:
            raise DellkError(f"{name}: {SEVERAL_VOICES} (enroll --trust skips this check)")
    if len(embeddings) > 1 and system.calibration:
        by_chance = np.log(len(embeddings) - 1)  # of many files, one is odd
        usual = max(clusters(system.pair_ratios(embeddings), _OTHER_FILE_LLR - by_chance), key=sum)
        if not usual.all():
            raise DellkError(
                f"the voice in {some(names[~usual])} differs from that in {some(names[usual])}; "
                "enrol one person's files at a time or, if they are all one person's, enrol with --trust"
            )
