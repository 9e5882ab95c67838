"""The band that audio really has. A header's rate says little, as audio may have been upsampled on its way here.

Audio ends at an edge if its spectrum falls steeply across it. The edges are an octave apart, so audio that
reaches well beyond the telephone's band counts as wideband, wherever a low-pass filter has cut it.
"""

import functools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from dellk.errors import DellkError

_EDGES = (4000, 8000, 16000)  # Hz
_BELOW, _ABOVE = (0.75, 0.81, 0.87), (1.19, 1.25, 1.31, 1.37)  # where the spectrum is read, in edges
_MIN_FALL_DB = 21  # dull microphones reach 17, and upsampled speech under a codec's noise starts at 24
_FRAME_SECONDS, _FRAMES_A_STEP = 0.008, 4
_NEEDED_FRACTION = 0.65  # of a system's band; audio made at 11025 Hz serves a wideband system
_FRONT_END_REMEDY = "or a system for a lower --sample-frequency (extraction with --allow-upsample takes it as it is)"


class BandMeter:
    """Notes the power at a few frequencies as blocks pass. It skips edges that `top_frequency` could not mind."""

    def __init__(self, rate: float, top_frequency: float = np.inf) -> None:
        self.rate = rate
        self._edges = tuple(
            edge for edge in _EDGES if edge < top_frequency * _NEEDED_FRACTION and edge * _ABOVE[-1] < rate / 2
        )
        self._powers: list[np.ndarray] = []  # (steps, edges, 2): below each edge and above it

    def watching(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        if not self._edges:
            yield from blocks
            return
        waves, means = _analysis(self.rate, self._edges)
        held = np.zeros(0, np.float32)
        for block in blocks:
            samples = np.concatenate([held, block]) if len(held) else block
            if whole := len(samples) - len(samples) % (_FRAMES_A_STEP * len(waves)):
                with np.errstate(all="ignore"):  # samples that are not finite are refused elsewhere
                    lines = np.square(samples[:whole].reshape(-1, len(waves)) @ waves)
                    self._powers.append((lines.reshape(-1, len(means)) @ means).reshape(-1, len(self._edges), 2))
            held = samples[whole:]
            yield block

    def bandwidth(self) -> float:
        """In Hz, of the audio that has passed."""
        if self._powers:
            powers = np.concatenate(self._powers, dtype=np.float64).transpose(1, 2, 0)
            for edge, (below, above) in zip(self._edges, powers, strict=True):
                if _fall(below, above) > _MIN_FALL_DB:
                    return float(edge)
        return self.rate / 2

    def require(self, top_frequency: float, remedy: str = _FRONT_END_REMEDY) -> None:
        """Refuse the audio that has passed, if it lacks much of the band up to `top_frequency`."""
        require_rate(2 * self.bandwidth(), top_frequency, remedy)


def _fall(below: np.ndarray, above: np.ndarray) -> float:
    """In dB: the mean of the overall fall and of the smallest fall in a step that is loud above the edge.

    A dull microphone's spectrum falls too, but in a fricative it does not.
    """
    peak = above.max()
    if not 0 < peak < np.inf:
        return 0.0
    loud = above > peak / 10
    return 5 * math.log10(max(below.sum() / above.sum() * (below[loud] / above[loud]).min(), 1))


@functools.lru_cache(maxsize=16)
def _analysis(rate: float, edges: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Windowed cosines and sines (samples of a frame, lines), and the weights that average a step's squares by side."""
    sides = [np.multiply(edge, side) for edge in edges for side in (_BELOW, _ABOVE)]
    times = np.arange(round(rate * _FRAME_SECONDS)) / rate
    waves = np.exp(2j * np.pi * np.outer(times, np.concatenate(sides))) * np.blackman(len(times))[:, None]
    counts = np.array([2 * len(side) for side in sides])
    means = np.tile(np.repeat(np.diag(1 / counts), counts, axis=0), (_FRAMES_A_STEP, 1))
    return waves.astype(np.complex64).view(np.float32), means.astype(np.float32)


def bandwidth(blocks: Iterable[np.ndarray], rate: float) -> float:
    """The Hz that the audio really has: half its rate, or half the lower rate that it was upsampled from."""
    meter = BandMeter(rate)
    for _ in meter.watching(blocks):
        pass
    return meter.bandwidth()


def requiring_band(
    blocks: Iterable[np.ndarray], rate: float, top_frequency: float, remedy: str = _FRONT_END_REMEDY
) -> Iterator[np.ndarray]:
    """The same blocks. Audio that was upsampled on its way here is known, and refused, only after the last."""
    require_rate(rate, top_frequency, remedy)
    meter = BandMeter(rate, top_frequency)
    yield from meter.watching(blocks)
    meter.require(top_frequency, remedy)


def require_rate(rate: float, top_frequency: float, remedy: str = _FRONT_END_REMEDY) -> None:
    if rate / 2 < top_frequency * _NEEDED_FRACTION:
        raise DellkError(
            f"the audio has nothing above {rate / 2:.0f} Hz, as if sampled at {rate / 1000:.3g} kHz, but the system "
            f"needs the band up to {top_frequency:.0f} Hz; use audio recorded at a higher rate, {remedy}"
        )
