"""From samples to what a network takes: chunks of bounded length, as filter banks or as they are."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dellk.errors import DellkError
from dellk.settings.network import InputSettings

_PREEMPHASIS = np.float32(0.97)
_KALDI_FLOOR, _NEMO_FLOOR = np.finfo(np.float32).eps, np.float32(2**-24)
_WAVEFORM_VARIANCE_OFFSET = 1e-7  # as in transformers' Wav2Vec2FeatureExtractor
_BAND_STD_OFFSET = 1e-5  # as in NeMo
_ORDINARY_LEVELS, _NOMINAL_LEVEL = (0.02, 1.0), 0.05  # standard deviations, on a full scale of 1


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


def at_ordinary_level(samples: np.ndarray) -> np.ndarray:
    """Filter banks have an absolute floor, under which all faint voices are alike. Other audio is left as it is."""
    level = samples.std(dtype=np.float64)
    if not level or _ORDINARY_LEVELS[0] <= level <= _ORDINARY_LEVELS[1]:
        return samples
    scaled: np.ndarray = (samples * (_NOMINAL_LEVEL / level)).astype(np.float32)
    return scaled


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
    """Log mel energies (frames, bands), as Kaldi's compute-fbank-feats or NeMo's preprocessor computes them."""
    window, bank = _window_and_bank(settings)
    length, shift = len(window), int(settings.sample_frequency * settings.frame_shift / 1000)
    if len(samples) < length:
        raise DellkError("the audio is shorter than one frame; check the segment's times")
    if settings.nemo:  # pre-emphasis comes before framing, and frames are centred on multiples of the shift
        emphasised = np.append(samples[0], samples[1:] - _PREEMPHASIS * samples[:-1])
        frames = sliding_window_view(np.pad(emphasised, (-(-length // 2), length // 2), "reflect"), length)[::shift]
    else:
        frames = _kaldi_frames(samples, length, shift, settings)
    spectra = np.fft.rfft(frames * window, 2 * (len(bank) - 1))
    energies = (spectra.real**2 + spectra.imag**2) @ bank
    logs: np.ndarray = np.log(energies + _NEMO_FLOOR if settings.nemo else np.maximum(energies, _KALDI_FLOOR))
    return logs


def _kaldi_frames(samples: np.ndarray, length: int, shift: int, settings: InputSettings) -> np.ndarray:
    count = None
    if not settings.snip_edges:
        count = (len(samples) + shift // 2) // shift
        samples = np.pad(samples, (max(length // 2 - shift // 2, 0), length), "symmetric")
    frames = sliding_window_view(samples, length)[::shift][:count]
    frames = frames - (frames.mean(axis=1, keepdims=True) if settings.remove_dc_offset else 0)
    frames[:, 1:] -= _PREEMPHASIS * frames[:, :-1]
    frames[:, 0] *= 1 - _PREEMPHASIS
    return frames


@functools.lru_cache(maxsize=8)
def _window_and_bank(settings: InputSettings) -> tuple[np.ndarray, np.ndarray]:
    """The window (samples,) and the mel filters (FFT lines, bands)."""
    rate = settings.sample_frequency
    length = int(rate * settings.frame_length / 1000)
    window = {
        "povey": np.hanning(length) ** 0.85,
        "hamming": np.hamming(length),
        "hanning": np.hanning(length),
        "hann": np.hanning(length) if settings.nemo else np.hanning(length + 1)[:-1],
        "rectangular": np.ones(length),
    }[settings.window_type]
    lines = np.fft.rfftfreq(1 << (length - 1).bit_length(), 1 / rate)
    limits = np.array([settings.low_freq, rate / 2 + settings.high_freq])
    if settings.slaney:  # linear up to 1 kHz, which is 15 mels, then logarithmic; triangles in Hz, of unit area
        step = np.log(6.4) / 27
        low, high = (hertz * 0.015 if hertz < 1000 else 15 + np.log(hertz / 1000) / step for hertz in limits)
        mels = np.linspace(low, high, settings.bands + 2)
        edges = np.where(mels < 15, mels / 0.015, 1000 * np.exp(step * (mels - 15)))
        heights = 2 / (edges[2:] - edges[:-2])
    else:  # triangles in mels, of unit height
        lines, (low, high) = np.log1p(lines / 700), np.log1p(limits / 700)
        edges, heights = np.linspace(low, high, settings.bands + 2), np.ones(settings.bands)
    bank = [np.interp(lines, edges[band : band + 3], [0, height, 0]) for band, height in enumerate(heights)]
    return window.astype(np.float32), np.array(bank, np.float32).T.copy()
