"""The duration of an utterance's speech, as a stage, so that it shares a pass over the audio with the extractors."""

from collections.abc import Iterable

import numpy as np

from dellk.frontend.features import speech_frames
from dellk.stage import AudioStage, Untrained


class SpeechDuration(Untrained, AudioStage):
    """Gives a vector of one value: the seconds of speech."""

    kind = "duration"
    gives_vectors = True

    @property
    def sample_rate(self) -> float:
        return 8000.0

    def from_blocks(self, blocks: Iterable[np.ndarray], rate: float) -> np.ndarray:
        return np.array([speech_frames(blocks, rate).sum() / 100], np.float32)
