"""Which samples reach a network: all but the long stretches without speech."""

from collections.abc import Iterable, Iterator

import numpy as np

from dellk.errors import DellkError
from dellk.extractors.network.inputs import chunks
from dellk.frontend.features import speech_frames
from dellk.frontend.samples import finite

_VAD_SECONDS = 60  # held at once
_FRAMES_PER_SECOND = 100
_SHORT_CLIP_PAUSES = 3  # a short clip is no longer than this many of the longest pauses
_MARGIN_FRAMES = 20  # stay on each side of speech


def without_pauses(blocks: Iterable[np.ndarray], rate: float, max_pause: float | None) -> Iterator[np.ndarray]:
    """The audio without the pauses that last over `max_pause` seconds; None keeps them all. Some audio always stays.

    A short clip stays whole: the detector can miss a single word or a faint voice, and little else would be left.
    """
    found = False
    for samples in chunks(finite(blocks), round(_VAD_SECONDS * rate)):
        kept = samples if max_pause is None else _cut(samples, rate, max_pause)
        found = found or bool(kept.any())
        yield kept
    if not found:
        raise DellkError(
            "the audio has no speech: it is silent, very short, or only music, noise or tones; check the channel and "
            "the segment's times"
        )


def _cut(samples: np.ndarray, rate: float, max_pause: float) -> np.ndarray:
    if len(samples) <= _SHORT_CLIP_PAUSES * max_pause * rate:
        return samples
    speech = speech_frames([samples], rate)
    if not len(speech):
        return samples[:0]
    kept = np.ones(len(samples), bool)
    pauses = np.flatnonzero(np.diff(speech, prepend=True, append=True)).reshape(-1, 2)
    frame = rate / _FRAMES_PER_SECOND
    for start, end in pauses:
        if end - start <= max_pause * _FRAMES_PER_SECOND:
            continue
        first = round((start + _MARGIN_FRAMES) * frame) if start else 0
        last = round(max(end - _MARGIN_FRAMES, 0) * frame) if end < len(speech) else len(samples)
        kept[first:last] = False
    return samples[kept]
