"""The band energies of frames, for the cepstra and for the speech detector."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from dellk.errors import DellkError
from dellk.frontend.blocks import reflected, sliding
from dellk.native.routine import Routine
from dellk.native.target import LANES, aligned_zeros, round_up

_band_energies = Routine("dellk.frontend.routines", "band_energies")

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
        self, window: np.ndarray, shift: int, bank: np.ndarray, preemphasis: float = 0.0, kaldi: bool = False
    ) -> None:
        """`bank` is (bands, FFT size / 2 + 1). A `kaldi` frame loses its mean, and is pre-emphasised by itself."""
        self.window, self.shift, self.bank = window.astype(np.float32), shift, bank.astype(np.float32)
        self.preemphasis, self.kaldi = float(preemphasis), kaldi
        half = bank.shape[1] - 1
        self.bit_reversal = np.arange(half).reshape([2] * (half.bit_length() - 1)).T.ravel()
        self.twiddles = np.exp(-1j * np.pi * np.arange(half + 1) / half).astype(np.complex64)[:, None].view(np.float32)
        self.spans = np.array([np.flatnonzero(band)[[0, -1]] + [0, 1] if band.any() else [0, 0] for band in self.bank])

    def __call__(self, blocks: Iterable[np.ndarray], snip_edges: bool = True) -> Iterator[np.ndarray]:
        """`energies` of the frames of a signal, block by block. Frames are counted as Kaldi counts them."""
        length = len(self.window)
        before = 0 if snip_edges else length // 2 - self.shift // 2
        after = 0 if snip_edges else max(length - self.shift + self.shift // 2 - before, 0)
        if self.kaldi and not snip_edges:
            blocks, before, after = reflected(blocks, before, after), 0, 0
        for samples, count in sliding(blocks, length + 1, self.shift, (before + 1, after)):
            yield self.energies(samples, count)

    def energies(self, samples: np.ndarray, count: int) -> np.ndarray:
        """(bands + 1, count) for frames that start at samples[1]. The last row is each frame's energy."""
        length, half = len(self.window), len(self.bit_reversal)
        out = np.zeros((len(self.bank) + 1, round_up(count, LANES)), np.float32)
        _band_energies(
            samples,
            count,
            self.shift,
            self.preemphasis,
            int(self.kaldi),
            self.window,
            self.bit_reversal,
            self.twiddles,
            self.bank,
            self.spans,
            out,
            aligned_zeros(self.shift, round_up(LANES + length // self.shift, LANES)),
            aligned_zeros(length + 1, LANES),
            aligned_zeros(half, 2, LANES),
            aligned_zeros(half + 1, LANES),
        )
        if not out[-1, :count].max() < 1e30:
            raise DellkError("the audio holds NaN, infinite or absurdly large samples; convert it again")
        return out[:, :count]
