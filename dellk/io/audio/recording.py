"""Cut stretches of one channel out of a decoder's blocks."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dellk.errors import DellkError

BLOCK_SAMPLES = 1 << 18
OVERSHOOT_SECONDS = 0.5  # that are clipped from a segment's end
_COMPARED_RATE = 4000
# Two channels hold one signal if, in every second, the energy of their difference stays under these fractions of that
# second's energy and of the mean second's. The first allows for lossy coding, the second for noise in pauses.
_CODING_FRACTION, _NOISE_FRACTION = 0.25, 0.02


class _Held(NamedTuple):
    start: int
    end: int
    block: np.ndarray


class Recording:
    """One pass of decoding that serves any number of stretches, asked for in order of their starts."""

    def __init__(self, rate: int, channels: int, blocks: Iterator[np.ndarray], length: int | None = None) -> None:
        """Each block is (samples, channels) of float32, and none is empty. `length` is a trusted count of samples."""
        self.rate, self.channels = rate, channels
        self._blocks, self.length = blocks, length
        self._held: deque[_Held] = deque()
        self._decoded = 0
        self._error: DellkError | None = None

    def seconds(self) -> float:
        """Its duration. Take no stretch afterwards, as audio that states no length is decoded to find it."""
        if self.length is not None:
            return self.length / self.rate
        return sum(len(block) for block in self.stretch(channel=0)) / self.rate

    def samples(self, start: float, end: float | None, channel: int | None) -> np.ndarray:
        """A stretch in one piece."""
        return np.concatenate([np.zeros(0, np.float32), *self.stretch(start, end, channel)])

    def stretch(
        self, start: float = 0, end: float | None = None, channel: int | None = None, next_start: float = np.inf
    ) -> Iterator[np.ndarray]:
        """Blocks of one channel between two times. Audio before `next_start` is let go as it passes.

        With no channel chosen, all must hold the same signal. That is known, and refused, only after the last block.
        """
        if (channel or 0) >= self.channels:
            raise DellkError(f"channel {channel} was asked for, but the audio has {self.channels}, counted from 0")
        products = []
        for part in self._all_channels(start, end, next_start):
            if channel is None and self.channels > 1:
                products += [
                    _products(part[first : first + self.rate], self.rate) for first in range(0, len(part), self.rate)
                ]
            yield part[:, channel or 0]
        if products and not _one_signal(np.array(products)):
            raise DellkError(
                f"the audio has {self.channels} channels; choose one, as they differ, with --channel or with a "
                "fifth field in a segments file"
            )

    def _all_channels(self, start: float, end: float | None, next_start: float) -> Iterator[np.ndarray]:
        position = first = int(start * self.rate + 0.5)
        last = np.inf if end is None else int(end * self.rate + 0.5)
        while position < last:
            while self._held and self._held[0].end <= min(position, next_start * self.rate):
                self._held.popleft()
            if position < self._decoded:
                held = next(held for held in self._held if held.end > position)
                part = held.block[position - held.start : int(min(last, held.end)) - held.start]
                position += len(part)
                yield part
            elif not self._decode_block():
                break
        if first >= self._decoded > 0 or (end is not None and last - position > OVERSHOOT_SECONDS * self.rate):
            raise DellkError(f"the segment lies beyond the audio, which ends at {self._decoded / self.rate:.2f} s")

    def _decode_block(self) -> bool:
        if self._error:  # a generator that has raised would now seem to have ended well
            raise self._error
        try:
            block = next(self._blocks)
        except StopIteration:
            return False
        except DellkError as error:
            self._error = error
            raise
        start = self._decoded
        self._decoded += len(block)
        self._held.append(_Held(start, self._decoded, block))
        return True


def _products(second: np.ndarray, rate: int) -> np.ndarray:
    """(2, channels): each channel's energy, and its product with the first, both without the mean.

    Neighbouring samples are added first. That keeps the low band, as codecs fill each channel's fricatives with its
    own noise.
    """
    with np.errstate(invalid="ignore"):
        starts = np.arange(0, len(second), max(rate // _COMPARED_RATE, 1))
        rows = np.add.reduceat(second, starts, dtype=np.float64).T.copy()
        rows -= rows.mean(axis=1, keepdims=True)
    return np.array([np.einsum("ij,ij->i", rows, rows), np.einsum("ij,j->i", rows, rows[0])])


def _one_signal(products: np.ndarray) -> bool:
    """From (seconds, 2, channels). Each channel has one gain for the whole stretch, so taking turns is a difference."""
    means = products[:, 0].mean(axis=0)
    if not (means.all() and np.isfinite(means).all()):
        return not means.any()
    energies = products[:, 0] / means
    with_first = products[:, 1] * np.sign(products[:, 1].sum(axis=0)) / np.sqrt(means * means[0])
    both = energies + energies[:, :1]
    return bool(np.all(both - 2 * with_first <= _CODING_FRACTION * both / 2 + _NOISE_FRACTION))
