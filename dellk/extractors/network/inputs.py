"""From samples to what a network takes: chunks of bounded length, as filter banks or as they are."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dellk.errors import DellkError
from dellk.frontend.kaldi import mel_triangles
from dellk.frontend.mfcc import triangles
from dellk.frontend.spectra import WINDOWS, Spectra
from dellk.settings.network import InputSettings

_PREEMPHASIS = 0.97
_KALDI_FLOOR, _NEMO_FLOOR = np.finfo(np.float32).eps, np.float32(2**-24)
_WAVEFORM_VARIANCE_OFFSET = 1e-7  # as in transformers' Wav2Vec2FeatureExtractor
_BAND_STD_OFFSET = 1e-5  # as in NeMo


def chunks(blocks: Iterable[np.ndarray], max_length: int) -> Iterator[np.ndarray]:
    """Consecutive chunks of at most `max_length` samples. The last two share what is left, so that none is a scrap."""
    held: list[np.ndarray] = []
    count = 0
    for block in blocks:
        held.append(block)
        count += len(block)
        if count > 2 * max_length:
            samples = np.concatenate(held) if len(held) > 1 else block
            while len(samples) > 2 * max_length:
                yield samples[:max_length]
                samples = samples[max_length:]
            held, count = [samples], len(samples)
    if count:
        yield from np.array_split(np.concatenate(held), 1 if count <= max_length else 2)


def features(samples: np.ndarray, settings: InputSettings) -> np.ndarray:
    """(frames, bands), or (samples,) for a network that takes the waveform."""
    samples = samples * np.float32(settings.sample_scale)
    return filter_banks(samples, settings) if settings.bands else samples


def normalised(values: np.ndarray, settings: InputSettings) -> np.ndarray:
    if settings.cmvn != "none":
        values = values - values.mean(axis=0, dtype=np.float64).astype(np.float32)
    if settings.cmvn != "mean-var":
        return values
    if not settings.bands:
        values /= np.sqrt(values.var() + _WAVEFORM_VARIANCE_OFFSET)
    elif settings.nemo:
        values /= values.std(axis=0, ddof=min(len(values) - 1, 1)) + _BAND_STD_OFFSET
    else:  # sherpa-onnx's form of the same
        values /= np.sqrt(np.maximum(values.var(axis=0), _BAND_STD_OFFSET)) + _BAND_STD_OFFSET
    return values


def filter_banks(samples: np.ndarray, settings: InputSettings) -> np.ndarray:
    """Log mel energies (frames, bands), as Kaldi, NeMo or SpeechBrain computes them."""
    spectra = _spectra(settings)
    if len(samples) < spectra.length:
        raise DellkError("the audio is shorter than one frame; check the segment's times")
    if settings.speechbrain:
        return _speechbrain_banks(samples, spectra.length, spectra.shift, settings)
    if settings.nemo:  # pre-emphasis comes before framing, and frames are centred on multiples of the shift
        emphasised = np.append(samples[0], samples[1:] - _PREEMPHASIS * samples[:-1])
        half = spectra.length // 2
        samples = np.pad(emphasised, (spectra.length - half, half), "reflect")
    energies = np.concatenate([bands[:-1, :count].T for bands, count in spectra([samples], settings.snip_edges)])
    return np.log(energies + _NEMO_FLOOR if settings.nemo else np.maximum(energies, _KALDI_FLOOR))


def _speechbrain_banks(samples: np.ndarray, length: int, shift: int, settings: InputSettings) -> np.ndarray:
    """In dB. The FFT has the frame's length, which is no power of two, so `Spectra` cannot compute it."""
    frames = sliding_window_view(np.pad(samples, length // 2), length)[::shift]
    size = max(length, 400)
    powers = np.abs(np.fft.rfft(frames * np.hamming(length + 1)[:-1], size)) ** 2
    # The centres are evenly spaced in mels. Each triangle is symmetric, with the width of its lower side.
    edges = np.geomspace(700, 700 + settings.sample_frequency / 2, settings.bands + 2) - 700
    lines = np.fft.rfftfreq(size, 1 / settings.sample_frequency)[:, None]
    bank = np.maximum(1 - np.abs(lines - edges[1:-1]) / np.diff(edges)[:-1], 0)
    decibels = 10 * np.log10(np.maximum(powers @ bank, 1e-10), dtype=np.float32)
    return np.maximum(decibels, decibels.max() - 80)


@functools.lru_cache(maxsize=8)
def _spectra(settings: InputSettings) -> Spectra:
    rate = settings.sample_frequency
    length = int(rate * settings.frame_length / 1000)
    shift = int(rate * settings.frame_shift / 1000)
    if shift > length:
        raise DellkError("the network's frames are shorter than their shift; correct the file's metadata")
    if settings.window_type != "hann":
        window = WINDOWS[settings.window_type](length)
    else:  # NeMo's is symmetric, and sherpa-onnx's periodic
        window = np.hanning(length) if settings.nemo else np.hanning(length + 1)[:-1]
    lines = np.fft.rfftfreq(1 << (length - 1).bit_length(), 1 / rate)
    make_bank = _slaney_triangles if settings.slaney else mel_triangles
    bank = make_bank(settings.low_freq, rate / 2 + settings.high_freq, settings.bands, lines)
    if settings.nemo:
        return Spectra(window, shift, bank)
    return Spectra(window, shift, bank, _PREEMPHASIS, kaldi=True, remove_dc=settings.remove_dc_offset)


def _slaney_triangles(low: float, high: float, bands: int, lines: np.ndarray) -> np.ndarray:
    """librosa's: straight in Hz, and of unit area. Its scale is linear up to 1 kHz, or 15 mels, then logarithmic."""
    step = np.log(6.4) / 27
    low, high = (hertz * 0.015 if hertz < 1000 else 15 + np.log(hertz / 1000) / step for hertz in (low, high))
    mels = np.linspace(low, high, bands + 2)
    edges = np.where(mels < 15, mels / 0.015, 1000 * np.exp(step * (mels - 15)))
    heights = 2 / (edges[2:] - edges[:-2])
    return triangles(edges, lines) * heights[:, None]
