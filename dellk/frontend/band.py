"""The band that audio really has. A header's rate says little, as audio may have been upsampled on its way here."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np

from dellk.errors import DellkError

_FRONT_END_REMEDY = "or a system for a lower --sample-frequency (extraction with --allow-upsample takes it as it is)"
_FRAME_SECONDS = 0.016
_BAND_LINES, _BAND_HERTZ = 4, 250
_FRAMES_WANTED = 160
_NEEDED_SHARE = 0.75  # a telephone's 3400 Hz pass for 3800, and audio made at 11025 Hz fails for 7800

# Half of each rate that audio is commonly made at, and the evidence in dB that it takes to say so.
_EDGES = {2000: 75, 4000: 57, 5512: 80, 8000: 72, 11025: 72, 16000: 72}
_FLATNESS = 1 / 6  # of the fall
_SPEECH_TILT = 10
_MOST_MUTENESS = 30


class BandMeter:
    """Samples the spectra of blocks as they pass. Frames are taken ever more sparsely, so long audio costs little."""

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self._length = max(round(rate * _FRAME_SECONDS), 2 * _BAND_LINES)
        self._powers: list[np.ndarray] = []

    def watching(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        held, seen = np.zeros(0, np.float32), 0
        for block in blocks:
            held = np.concatenate([held, block]) if len(block) < self._length else block
            if count := len(held) // self._length:
                seen += count
                self._take(held[: count * self._length].reshape(count, -1)[:: 1 + seen // _FRAMES_WANTED])
                held = held[:0]
            yield block

    def _take(self, frames: np.ndarray) -> None:
        bands = self._length // 2 // _BAND_LINES
        with np.errstate(all="ignore"):  # samples that are not finite are refused elsewhere
            lines = np.fft.rfft(frames * _window(self._length))[:, : bands * _BAND_LINES]
            parts = lines.view(lines.real.dtype).reshape(len(frames), bands, -1)  # each band's real and imaginary parts
            self._powers.append(np.einsum("fbl,fbl->fb", parts, parts))

    def bandwidth(self, enough: float = np.inf) -> float:
        """In Hz. No edge is looked for above `enough`."""
        powers = np.concatenate(self._powers) if self._powers else np.zeros((1, 1))
        if 0 < powers.max() < np.inf:
            powers = powers / powers.max() + 1e-14
            levels = 10 * np.log10(powers.mean(axis=0))
            for edge, needed in _EDGES.items():
                if edge < enough and _ends_at(powers, levels, edge / _BAND_HERTZ, needed):
                    return float(edge)
        return self.rate / 2

    def require(self, top_frequency: float) -> None:
        """Refuse the audio that has passed, if it lacks much of the band up to `top_frequency`."""
        _require(self.bandwidth(top_frequency * _NEEDED_SHARE), top_frequency)


@functools.cache
def _window(length: int) -> np.ndarray:
    return np.blackman(length)


def _ends_at(powers: np.ndarray, levels: np.ndarray, edge: float, needed: float) -> bool:
    """Whether (frames, bands) were cut off at this band, given that a resampler's filter takes a while to fall.

    Above such an edge lie only rounding, a codec's noise and faint images: a flat floor, far down, that never fills a
    frame as a fricative does. A dull microphone's spectrum keeps falling, and it hears fricatives.
    """
    full, empty = slice(int(0.7 * edge), int(0.88 * edge)), int(1.32 * edge)
    if empty + 2 > powers.shape[1]:
        return False
    floor = levels[empty : int(2 * edge)]
    tilt = levels[int(0.45 * edge) : int(0.6 * edge)].mean() - levels[full].mean()
    fall = levels[full].mean() - levels[empty:].max() - max(tilt - _SPEECH_TILT, 0)
    if fall < needed - _MOST_MUTENESS or np.median(levels[: full.stop]) < levels.max() - 40:
        return False  # a lone tone says nothing of the channel
    if fall > needed:
        return True
    high, whole = powers[:, empty:].sum(axis=1), powers[:, 2:].sum(axis=1)
    heard = high > max(4 * np.percentile(high, 20), high.max() / 10)
    muteness = -10 * np.log10(np.max(high[heard] / whole[heard], initial=10 ** (-_MOST_MUTENESS / 10)))
    return bool(floor[:2].mean() - np.median(floor[len(floor) // 2 :]) < _FLATNESS * fall and fall + muteness > needed)


def bandwidth(blocks: Iterable[np.ndarray], rate: float) -> float:
    """The Hz that the audio really has: half its rate, or half the lower rate that it was upsampled from."""
    meter = BandMeter(rate)
    for _ in meter.watching(blocks):
        pass
    return meter.bandwidth()


def requiring_band(
    blocks: Iterable[np.ndarray], rate: float, top_frequency: float, remedy: str
) -> Iterator[np.ndarray]:
    """The same blocks. Audio that was upsampled on its way here is known, and refused, only after the last."""
    meter = BandMeter(rate)
    _require(rate / 2, top_frequency, remedy)
    yield from meter.watching(blocks)
    _require(meter.bandwidth(top_frequency * _NEEDED_SHARE), top_frequency, remedy)


def require_rate(rate: float, top_frequency: float) -> None:
    _require(rate / 2, top_frequency)


def _require(found: float, top_frequency: float, remedy: str = _FRONT_END_REMEDY) -> None:
    if found < top_frequency * _NEEDED_SHARE:
        raise DellkError(
            f"the audio has nothing above {found:.0f} Hz, as if sampled at {2 * found / 1000:.3g} kHz, but the "
            f"system needs the band up to {top_frequency:.0f} Hz; use audio recorded at a higher rate {remedy}"
        )
