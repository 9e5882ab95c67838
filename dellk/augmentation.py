"""Augmentation. Its differences from the original audio teach NAP and PLDA what to ignore."""

import functools
import zlib
from collections.abc import Iterable

import numpy as np

from dellk.errors import DellkError, naming
from dellk.frontend.resample import resampled
from dellk.io.audio import open_recording
from dellk.io.lists.corpora import audio_files
from dellk.settings.augmentation import PerturbSettings

_REVERB_CHANCE, _MICROPHONE_CHANCE, _NOISE_CHANCE = 0.6, 0.5, 0.65
_MAX_RESPONSE_SECONDS, _MAX_NOISE_SECONDS = 2, 30


def perturbed(
    blocks: Iterable[np.ndarray], rate: float, key: str, settings: PerturbSettings
) -> tuple[Iterable[np.ndarray], float]:
    """New blocks, and the rate to take them at. Chance is seeded by the key, so it does not depend on the job."""
    if not settings.changes_audio:
        return blocks, rate
    speed, random = drawn_speed(key, settings)
    if settings.room or settings.rooms or settings.noises:
        samples = np.concatenate([np.zeros(0, np.float32), *blocks])
        blocks = [_in_a_room(samples, rate, settings, random) if len(samples) else samples]
    return blocks, rate * speed


def drawn_speed(key: str, settings: PerturbSettings) -> tuple[float, np.random.Generator]:
    """The factor by which an utterance is sped up, and the source of its other draws."""
    random = np.random.default_rng([settings.perturb_seed, zlib.crc32(key.encode())])
    return 1 + settings.speed_change * random.choice([-1, 1]), random


def in_a_fixed_room(samples: np.ndarray, rate: float) -> np.ndarray:
    """In one made-up room, with a reverberation time of 0.4 s, and with noise at 15 dB."""
    echo = _echo(int(0.4 * rate), np.random.default_rng(0))
    reverberant = _filtered(samples, np.append(1, 0.7 * echo))
    white = np.random.default_rng(len(samples)).standard_normal(len(samples))
    noise = np.convolve(white, 0.8 ** np.arange(20), "same")
    return _with_noise(reverberant, noise, snr=15)


def _in_a_room(samples: np.ndarray, rate: float, settings: PerturbSettings, random: np.random.Generator) -> np.ndarray:
    response = np.ones(1)
    if random.random() < _REVERB_CHANCE:
        response = _impulse_response(settings.rooms, rate, random)
    if random.random() < _MICROPHONE_CHANCE:
        response = np.convolve(response, _colouring(random))
    samples = _filtered(samples, response)
    if random.random() < _NOISE_CHANCE:
        noise = _noise(settings.noises, rate, len(samples), random)
        samples = _with_noise(samples, noise, snr=random.uniform(15, 35))
    return samples


def _filtered(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    from scipy.signal import oaconvolve

    return oaconvolve(samples, response.astype(np.float32))[: len(samples)]


def _with_noise(samples: np.ndarray, noise: np.ndarray, snr: float) -> np.ndarray:
    gain = samples.std() / max(noise.std(), 1e-30) * 10 ** (-snr / 20)
    return np.asarray(samples + gain * noise, np.float32)


def _echo(length: int, random: np.random.Generator) -> np.ndarray:
    """Reverberation of unit energy that falls by 60 dB over `length` samples."""
    echo = random.standard_normal(length) * np.logspace(0, -3, length, endpoint=False)
    return echo / np.linalg.norm(echo)


def _impulse_response(folder: str, rate: float, random: np.random.Generator) -> np.ndarray:
    if folder:
        response = _recording(folder, rate, _MAX_RESPONSE_SECONDS, random)
        arrival = max(np.abs(response).argmax() - int(rate / 1000), 0)
        response = response[arrival:]
        return response / np.linalg.norm(response)
    response = _echo(int(rate * random.uniform(0.1, 0.5)), random)
    response *= 10 ** (random.uniform(-15, 3) / 20)
    response[0] = 1  # the direct sound
    return response


def _noise(folder: str, rate: float, length: int, random: np.random.Generator) -> np.ndarray:
    from scipy.signal import lfilter

    if folder:
        noise = _recording(folder, rate, _MAX_NOISE_SECONDS, random)
        return np.resize(np.roll(noise, random.integers(len(noise))), length)
    colouring = _colouring(random)
    pole = random.uniform(0, 0.98)
    return lfilter(colouring, [1, -pole], random.standard_normal(length))


def _colouring(random: np.random.Generator) -> np.ndarray:
    """A minimum-phase filter whose gain wanders smoothly by about 5 dB."""
    cepstrum = np.append(0, 0.6 * random.standard_normal(8) / np.arange(1, 9))
    return np.fft.irfft(np.exp(np.fft.rfft(cepstrum, 256)))[:32]


def _recording(folder: str, rate: float, max_seconds: float, random: np.random.Generator) -> np.ndarray:
    paths = _listed(folder)
    return _beginning(paths[random.integers(len(paths))], rate, max_seconds)


def forget_recordings() -> None:
    """Before each pass over the audio, as the folders may have changed since the last."""
    _listed.cache_clear()
    _beginning.cache_clear()


@functools.cache
def _listed(folder: str) -> list[str]:
    return sorted(map(str, audio_files(folder)))


@functools.lru_cache(256)
def _beginning(path: str, rate: float, max_seconds: float) -> np.ndarray:
    blocks = [np.zeros(0, np.float32)]
    with open_recording(path, pipes=False) as recording, naming(path):
        for block in resampled(recording.stretch(channel=0), recording.rate, rate):
            blocks.append(block)
            if sum(map(len, blocks)) > max_seconds * rate:
                break
        samples = np.concatenate(blocks)[: int(max_seconds * rate)]
        if not samples.any():
            raise DellkError("it is silent, so it cannot serve for augmentation; remove it from its folder")
    return samples
