"""The band energies of frames, for the cepstra, the speech detector and the networks."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from dellk.errors import DellkError
from dellk.frontend.blocks import reflected, sliding
from dellk.native.routine import Routine
from dellk.native.target import LANES, aligned_empty, round_up

_band_energies = Routine("dellk.frontend.spectra_routines", "band_energies")

WINDOWS: dict[str, Callable[[int], np.ndarray]] = {
    "hamming": np.hamming,
    "hanning": np.hanning,
    "povey": lambda length: np.hanning(length) ** 0.85,
    "rectangular": np.ones,
    "sine": lambda length: np.hanning(length) ** 0.5,
    "blackman": np.blackman,
}


class Spectra:
    def __init__(
        self,
        window: np.ndarray,
        shift: int,
        bank: np.ndarray,
        preemphasis: float = 0.0,
        kaldi: bool = False,
        remove_dc: bool = True,
    ) -> None:
        """`bank` is (bands, FFT size / 2 + 1).

        A `kaldi` frame is pre-emphasised by itself and, with `remove_dc`, loses its mean.
        """
        self.length, self.shift = len(window), shift
        self._kaldi, self._bands = kaldi, len(bank)
        half = bank.shape[1] - 1
        self._size = 2 * half
        dc_gain = 1 - preemphasis if kaldi and remove_dc else 0
        padded_window = np.pad(window, (0, self._size - self.length)).astype(np.float32)
        bit_reversal = np.arange(half).reshape([2] * (half.bit_length() - 1)).T.ravel()
        twiddles = np.exp(-1j * np.pi * np.arange(self._size) / half).astype(np.complex64)
        spans = np.array([np.flatnonzero(band)[[0, -1]] + [0, 1] if band.any() else [0, 0] for band in bank])
        framing = shift, self.length, float(preemphasis), kaldi, float(dc_gain)
        self._plan = *framing, padded_window, bit_reversal, twiddles, bank.astype(np.float32), spans

    def __call__(self, blocks: Iterable[np.ndarray], snip_edges: bool = True) -> Iterator[tuple[np.ndarray, int]]:
        """A signal's `energies` block by block, each with its count. Frames are counted as Kaldi counts them."""
        length = self.length
        before = 0 if snip_edges else length // 2 - self.shift // 2
        after = 0 if snip_edges else max(length - self.shift + self.shift // 2 - before, 0)
        if self._kaldi and not snip_edges:
            blocks, before, after = reflected(blocks, before, after), 0, 0
        for samples, count in sliding(blocks, length + 1, self.shift, (before + 1, after)):
            yield self.energies(samples, count), count

    def energies(self, samples: np.ndarray, count: int) -> np.ndarray:
        """(bands + 1, frames) for `count` frames from samples[1] on. The last row is each frame's energy.

        The last frame is repeated to fill a whole vector.
        """
        out = aligned_empty(self._bands + 1, round_up(count, LANES))
        if _band_energies(samples, count, *self._plan, out, aligned_empty(2 * self._size + 1, LANES)):
            raise DellkError("the audio holds NaN, infinite or absurdly large samples; convert it again")
        return out
