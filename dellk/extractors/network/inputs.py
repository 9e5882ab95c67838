"""From samples to what a network takes: pieces of bounded length, as filter banks or as they are."""

from collections.abc import Iterable, Iterator

import numpy as np

from dellk.errors import DellkError
from dellk.extractors.network.extra import from_extra
from dellk.settings.network import InputSettings

_WAVEFORM_VARIANCE_OFFSET = 1e-7  # as in transformers' Wav2Vec2FeatureExtractor
_BAND_FLOOR = 1e-5  # of both the variance and the deviation, as sherpa-onnx has it for NeMo's networks


def pieces(blocks: Iterable[np.ndarray], most: int) -> Iterator[np.ndarray]:
    """Consecutive pieces of at most `most` samples. The last two share what is left, so that none is a scrap."""
    held: list[np.ndarray] = []
    count = 0
    for block in blocks:
        held.append(block)
        count += len(block)
        if count > 2 * most:
            samples = np.concatenate(held) if len(held) > 1 else block
            while len(samples) > 2 * most:
                yield samples[:most]
                samples = samples[most:]
            held, count = [samples], len(samples)
    if count:
        yield from np.array_split(np.concatenate(held), 1 if count <= most else 2)


def network_input(samples: np.ndarray, settings: InputSettings) -> np.ndarray:
    """(frames, bands), or (samples,) for a network that takes the waveform."""
    values = samples * np.float32(settings.sample_scale)
    if settings.bands:
        values = filter_banks(values, settings)
    if settings.cmvn != "none":
        values = values - values.mean(axis=0, dtype=np.float64).astype(np.float32)
    if settings.cmvn == "mean-var":
        variance = values.var(axis=0)
        if settings.bands:
            values /= np.sqrt(np.maximum(variance, _BAND_FLOOR)) + _BAND_FLOOR
        else:
            values /= np.sqrt(variance + _WAVEFORM_VARIANCE_OFFSET)
    return values


def filter_banks(samples: np.ndarray, settings: InputSettings) -> np.ndarray:
    library = from_extra("kaldi_native_fbank")
    options = library.FbankOptions()
    framing, bands = options.frame_opts, options.mel_opts
    framing.samp_freq, framing.dither = settings.sample_frequency, 0
    framing.frame_length_ms, framing.frame_shift_ms = settings.frame_length, settings.frame_shift
    framing.window_type, framing.snip_edges = settings.window_type, settings.snip_edges
    framing.remove_dc_offset = settings.remove_dc_offset
    bands.num_bins, bands.is_librosa = settings.bands, settings.slaney
    bands.low_freq, bands.high_freq = settings.low_freq, settings.high_freq
    computer = library.OnlineFbank(options)
    computer.accept_waveform(settings.sample_frequency, samples.tolist())
    computer.input_finished()
    if not computer.num_frames_ready:
        raise DellkError("the audio is shorter than one frame; check the segment's times")
    return np.array([computer.get_frame(frame) for frame in range(computer.num_frames_ready)], np.float32)
