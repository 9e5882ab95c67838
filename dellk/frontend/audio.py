"""One utterance's samples, and the work on them that several front ends can share."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from dellk.frontend.band import BandMeter
from dellk.frontend.resample import check_rate, resampled
from dellk.frontend.vad import Detector


class Audio:
    """Blocks of samples that can be read once. The utterance's `key` seeds any dither."""

    def __init__(self, blocks: Iterable[np.ndarray], rate: float, key: str = "") -> None:
        check_rate(rate)
        self.blocks, self.rate, self.key = blocks, rate, key

    @staticmethod
    def of(blocks: Iterable[np.ndarray], rate: float) -> Audio:
        return blocks if isinstance(blocks, Audio) else Audio(blocks, rate)

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(self.blocks)

    def watch[Watcher: (BandMeter, Detector)](self, kind: type[Watcher]) -> Watcher:
        """A meter or detector that will have seen every block once the audio has been read."""
        watcher = kind(self.rate)
        self.blocks = watcher.watching(self.blocks)
        return watcher

    def at_rate(self, rate: float, kaldi: bool) -> Iterable[np.ndarray]:
        return resampled(self.blocks, self.rate, rate, kaldi)


class SharedAudio(Audio):
    """Audio that is held in memory for several readers. It is measured once, and resampled once for each rate."""

    def __init__(self, audio: Audio) -> None:
        super().__init__(list(audio), audio.rate, audio.key)
        self._results: dict[object, Any] = {}

    def watch[Watcher: (BandMeter, Detector)](self, kind: type[Watcher]) -> Watcher:
        if kind not in self._results:
            self._results[kind] = kind(self.rate)
            deque(self._results[kind].watching(self.blocks), maxlen=0)
        return self._results[kind]

    def at_rate(self, rate: float, kaldi: bool) -> Iterable[np.ndarray]:
        if (rate, kaldi) not in self._results:
            self._results[rate, kaldi] = list(super().at_rate(rate, kaldi))
        return self._results[rate, kaldi]
