"""The band that audio really has. A header's rate says little, as audio may have been upsampled on its way here.

Audio ends at an edge if its spectrum falls steeply across it. The edges are an octave apart, so audio that
reaches well beyond the telephone's band counts as wideband, wherever a low-pass filter has cut it.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from dellk.errors import DellkError
from dellk.frontend.vad import Detector

_EDGES = (4000, 8000, 16000)  # Hz
_BELOW, _ABOVE = (0.72, 0.92), (1.17, 1.37)  # where the spectrum is read, in edges; they are equally wide
_MIN_FALL_DB = 21  # dull microphones reach 20, which is also where upsampled speech under Opus's noise starts
_NEEDED_FRACTION = 0.65  # of a system's band; audio made at 11025 Hz serves a wideband system
_FRONT_END_REMEDY = "or a system for a lower --sample-frequency (extraction with --allow-upsample takes it as it is)"


class BandMeter(Detector):
    """A speech detector that also notes, from the same spectra, the power on either side of each edge."""

    def __init__(self, rate: float) -> None:
        self._edges = [edge for edge in _EDGES if edge * _ABOVE[1] < rate / 2]
        sides = [(edge * low, edge * high) for edge in self._edges for low, high in (_BELOW, _ABOVE)]
        super().__init__(rate, *sides)

    def bandwidth(self) -> float:
        """In Hz, of the audio that has passed."""
        if self._powers:
            powers = np.concatenate(self._powers, axis=1, dtype=np.float64)
            for edge, below, above in zip(self._edges, powers[:-1:2], powers[1::2], strict=True):
                if _fall(below, above) > _MIN_FALL_DB:
                    return float(edge)
        return self._rate / 2

    def require(self, top_frequency: float, remedy: str = _FRONT_END_REMEDY) -> None:
        """Refuse the audio that has passed, if it lacks much of the band up to `top_frequency`."""
        require_rate(2 * self.bandwidth(), top_frequency, remedy)


def _fall(below: np.ndarray, above: np.ndarray) -> float:
    """In dB: the mean of the overall fall and of the smallest fall in a step that is loud above the edge.

    A dull microphone's spectrum falls too, but in a fricative it does not.
    """
    peak = above.max()
    if not peak:
        return 0.0
    loud = above > peak / 10
    overall = below.sum() / above.sum()
    smallest = (below[loud] / above[loud]).min()
    return 5 * math.log10(max(overall * smallest, 1))


def measured(blocks: Iterable[np.ndarray], rate: float) -> BandMeter:
    meter = BandMeter(rate)
    deque(meter.watching(blocks), maxlen=0)
    return meter


def bandwidth(blocks: Iterable[np.ndarray], rate: float) -> float:
    """The Hz that the audio really has: half its rate, or half the lower rate that it was upsampled from."""
    return measured(blocks, rate).bandwidth()


def requiring_band(
    blocks: Iterable[np.ndarray], rate: float, top_frequency: float, remedy: str
) -> Iterator[np.ndarray]:
    """The same blocks. Audio that was upsampled on its way here is known, and refused, only after the last."""
    require_rate(rate, top_frequency, remedy)
    meter = BandMeter(rate)
    yield from meter.watching(blocks)
    meter.require(top_frequency, remedy)


def is_wideband(top_frequency: float) -> bool:
    """Whether audio that ends at an edge can be too narrow for a system with this band."""
    return top_frequency * _NEEDED_FRACTION > _EDGES[0]


def require_rate(rate: float, top_frequency: float, remedy: str = _FRONT_END_REMEDY) -> None:
    if rate / 2 < top_frequency * _NEEDED_FRACTION:
        raise DellkError(
            f"the audio has nothing above {rate / 2:.0f} Hz, as if sampled at {rate / 1000:.3g} kHz, but the system "
            f"needs the band up to {top_frequency:.0f} Hz; use audio recorded at a higher rate, {remedy}"
        )
