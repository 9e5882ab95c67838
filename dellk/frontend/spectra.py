"""The band energies of frames, for the cepstra, the speech detector and the networks."""

from collections.abc import Callable, Iterable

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
        used = bank != 0
        spans = np.column_stack([used.argmax(axis=1), half + 1 - np.fliplr(used).argmax(axis=1)])
        framing = shift, self.length, float(preemphasis), kaldi, float(dc_gain)
        self._plan = *framing, padded_window, bit_reversal, twiddles, bank.astype(np.float32) / 4, spans

    def __call__(self, blocks: Iterable[np.ndarray], snip_edges: bool = True) -> list[tuple[np.ndarray, int]]:
        """A signal's `energies` block by block, each with its count. Frames are counted as Kaldi counts them."""
        before = after = 0
        if not snip_edges:
            before = self.length // 2 - self.shift // 2
            after = self.length - self.shift + self.shift // 2 - before
            if self._kaldi:
                blocks = reflected(blocks, before, after)
                before = after = 0
        windows = sliding(blocks, self.length + 1, self.shift, before + 1, after)
        return [(self.energies(samples, count), count) for samples, count in windows]

    def energies(self, samples: np.ndarray, count: int) -> np.ndarray:
        """(bands + 1, frames) for `count` frames from samples[1] on. The last row is each frame's energy.

        The last frame is repeated to fill a whole vector.
        """
        out = np.empty((self._bands + 1, round_up(count, LANES)), np.float32)
        if _band_energies(samples, count, *self._plan, out, aligned_empty(2 * self._size + 1, LANES)):
            raise DellkError("the audio holds NaN, infinite or absurdly large samples; convert it again")
        return out
