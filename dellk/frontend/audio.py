"""One utterance's samples, and the work on them that several front ends can share."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from dellk.frontend.band import BandMeter, measured
from dellk.frontend.resample import check_rate, resampled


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

    def watch(self) -> BandMeter:
        """A meter and speech detector that will have seen every block once the audio has been read."""
        meter = BandMeter(self.rate)
        self.blocks = meter.watching(self.blocks)
        return meter

    def at_rate(self, rate: float, kaldi: bool) -> Iterable[np.ndarray]:
        return resampled(self.blocks, self.rate, rate, kaldi)


class SharedAudio(Audio):
    """Audio that is held in memory for several readers. It is measured once, and resampled once for each rate."""

    def __init__(self, audio: Audio) -> None:
        super().__init__(list(audio), audio.rate, audio.key)
        self._meter: BandMeter | None = None
        self._resampled: dict[tuple[float, bool], list[np.ndarray]] = {}

    def watch(self) -> BandMeter:
        self._meter = self._meter or measured(self.blocks, self.rate)
        return self._meter

    def at_rate(self, *how: Any) -> Iterable[np.ndarray]:
        if how not in self._resampled:
            self._resampled[how] = list(super().at_rate(*how))
        return self._resampled[how]
