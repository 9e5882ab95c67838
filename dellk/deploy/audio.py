"""The audio that a verifier works on: of bounded length, and at a usable level."""

import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from dellk.errors import naming
from dellk.extractors.network.inputs import chunks
from dellk.frontend.features import mono, speech_frames
from dellk.frontend.resample import resampled
from dellk.frontend.samples import at_usable_level, finite
from dellk.indexing import slices
from dellk.io.audio import AudioSource, open_recording, source_name
from dellk.io.audio.recording import BLOCK_SAMPLES

Audio = tuple[np.ndarray, float] | AudioSource  # mono samples and their rate; or a path, bytes or an open file

FRAMES_PER_SECOND = 100  # of `speech_frames`
MAX_SECONDS = 360
_CHUNK_SECONDS = 10


def name_of(audio: Audio) -> str:
    return os.fspath(audio) if isinstance(audio, str | os.PathLike) else ""


@contextmanager
def opened(audio: Audio, max_rate: float, channel: int | None = None) -> Iterator[tuple[Iterator[np.ndarray], float]]:
    """Blocks of samples, and their rate. Errors inside the `with` block name the file."""
    if isinstance(audio, tuple):
        samples, own_rate = audio
        rate = min(own_rate, max_rate)
        blocks = (mono(samples[block]) for block in slices(len(samples), BLOCK_SAMPLES))
        yield resampled(finite(blocks), own_rate, rate), rate
        return
    with open_recording(audio, pipes=False) as recording, naming(source_name(audio)):
        rate = min(recording.rate, max_rate)
        yield resampled(finite(recording.stretch(channel=channel)), recording.rate, rate), rate


def excerpt(blocks: Iterable[np.ndarray], rate: float, max_seconds: float = MAX_SECONDS) -> np.ndarray:
    """All of short audio. Of longer audio, chunks that hold speech, spread evenly from its start to its end."""
    remaining = chunks(blocks, round(_CHUNK_SECONDS * rate))
    limit = round(max_seconds / _CHUNK_SECONDS)
    kept = list(itertools.islice(remaining, limit + 1))
    if len(kept) > limit:
        everything = itertools.chain(kept, remaining)
        kept = []
        stride = 1
        spoken = (chunk for chunk in everything if speech_frames([at_usable_level(chunk)], rate).any())
        for number, chunk in enumerate(spoken):
            if number % stride == 0:
                kept.append(chunk.copy())  # a view would hold on to its whole block
            if len(kept) > limit:
                kept = kept[::2]
                stride *= 2
    return at_usable_level(np.concatenate(kept)) if kept else np.zeros(0, np.float32)


def near_speech(is_speech: np.ndarray, margin: int) -> np.ndarray:
    """Whether each frame is within so many frames of speech."""
    return np.convolve(is_speech, np.ones(2 * margin + 1))[margin:-margin] > 0


def speech_samples(samples: np.ndarray, rate: float, is_speech: np.ndarray) -> np.ndarray:
    """The samples of the frames that `speech_frames` marks."""
    starts = np.minimum(np.arange(len(is_speech)) * rate // FRAMES_PER_SECOND, len(samples)).astype(int)
    return samples[np.repeat(is_speech, np.diff(starts, append=len(samples)))]
