"""Band energies of frames, for the cepstra and the VAD at once."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from dellk.errors import DellkError
from dellk.frontend import vad
from dellk.frontend.blocks import reflected, sliding
from dellk.native.routine import Routine
from dellk.native.target import LANES, aligned_zeros, round_up
from dellk.settings.frontend import MfccSettings

_mel_energies = Routine("dellk.frontend.routines", "mel_energies")

_WINDOWS: dict[str, Callable[[int], np.ndarray]] = {
    "hamming": np.hamming,
    "hanning": np.hanning,
    "povey": lambda length: np.hanning(length) ** 0.85,
    "rectangular": np.ones,
    "sine": lambda length: np.hanning(length) ** 0.5,
    "blackman": np.blackman,
}


class Spectra:
    def __init__(self, settings: MfccSettings, bank: np.ndarray) -> None:
        """`bank` is (bands, lines), and may have no bands."""
        self.settings = settings
        self.length, self.shift, half = settings.frame_samples, settings.shift_samples, settings.fft_size // 2
        self.window = _WINDOWS[settings.window_type](self.length).astype(np.float32)
        self.bit_reversal = np.arange(half).reshape([2] * (half.bit_length() - 1)).T.ravel()
        self.twiddles = np.exp(-1j * np.pi * np.arange(half + 1) / half).astype(np.complex64)[:, None].view(np.float32)

        self.bands = len(bank)
        vad_bank = vad.band_filters(np.fft.rfftfreq(2 * half, 1 / settings.sample_frequency))
        self.bank = np.vstack([bank, vad_bank]).astype(np.float32)
        self.spans = np.array([np.flatnonzero(band)[[0, -1]] + [0, 1] if band.any() else [0, 0] for band in self.bank])
        self.vad_lines = int(vad_bank.sum()) if vad_bank[-1].any() else 0
        tone = np.abs(np.fft.fft(self.window, 2 * half)) ** 2
        self.tone_width = float(tone.sum() ** 2 / (tone @ tone))

    def listener(self) -> vad.Listener:
        return vad.Listener(self.shift / self.settings.sample_frequency, self.tone_width)

    def __call__(self, blocks: Iterable[np.ndarray], listener: vad.Listener | None) -> Iterator[np.ndarray]:
        """Blocks of (bands + 1, frames). The last row is each frame's energy."""
        bank, half = self.bank if listener else self.bank[: self.bands], len(self.bit_reversal)
        hops = aligned_zeros(self.shift, round_up(LANES + self.length // self.shift, LANES))
        scratch = aligned_zeros(self.length + 1, LANES), aligned_zeros(half, 2, LANES), aligned_zeros(half + 1, LANES)
        recent = aligned_zeros(self.vad_lines if listener else 0, 2 * LANES)
        for samples, count in self._frames(blocks):
            out = np.zeros((len(bank) + 3, round_up(count, LANES)), np.float32)
            _mel_energies(
                samples,
                count,
                self.shift,
                float(self.settings.preemphasis_coefficient),
                int(self.settings.kaldi),
                self.window,
                self.bit_reversal,
                self.twiddles,
                bank,
                self.spans,
                listener.lag if listener else 0,
                out,
                hops,
                *scratch,
                recent,
            )
            out = out[:, :count]
            if not out[-3].max() < 1e30:
                raise DellkError("the audio holds NaN, infinite or absurdly large samples; convert it again")
            if listener:
                listener.add(out[self.bands : -3], *out[-3:])
            out[self.bands] = out[-3]
            yield out[: self.bands + 1]

    def _frames(self, blocks: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, int]]:
        before = 0 if self.settings.snip_edges else self.length // 2 - self.shift // 2
        after = 0 if self.settings.snip_edges else max(self.length - self.shift + self.shift // 2 - before, 0)
        if self.settings.kaldi and not self.settings.snip_edges:
            blocks, before, after = reflected(blocks, before, after), 0, 0
        return sliding(blocks, self.length + 1, self.shift, (before + 1, after))
