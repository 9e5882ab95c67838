"""Altered copies of an utterance. Their differences from the original teach NAP what to ignore."""

import zlib
from collections.abc import Iterable

import numpy as np

from dellk.settings.augmentation import PerturbSettings

_REVERB_CHANCE, _MICROPHONE_CHANCE, _NOISE_CHANCE = 0.6, 0.5, 0.65


def perturbed(
    blocks: Iterable[np.ndarray], rate: float, key: str, settings: PerturbSettings
) -> tuple[Iterable[np.ndarray], float]:
    """New blocks, and the rate to take them at. Chance is seeded by the key, so it does not depend on the job."""
    if not (settings.room or settings.speed_change):
        return blocks, rate
    random = np.random.default_rng([settings.perturb_seed, zlib.crc32(key.encode())])
    speed = 1 + settings.speed_change * random.choice([-1, 1])
    if settings.room:
        samples = np.concatenate([np.zeros(0, np.float32), *blocks])
        blocks = [_in_a_room(samples, rate, random) if len(samples) else samples]
    return blocks, rate * speed


def _in_a_room(samples: np.ndarray, rate: float, random: np.random.Generator) -> np.ndarray:
    from scipy.signal import lfilter, oaconvolve

    response = np.ones(1)
    if random.random() < _REVERB_CHANCE:
        length = int(rate * random.uniform(0.1, 0.5))  # the time to fall by 60 dB
        response = random.standard_normal(length) * 1e-3 ** (np.arange(length) / length)
        response *= 10 ** (random.uniform(-15, 3) / 20) / np.linalg.norm(response)
        response[0] = 1
    if random.random() < _MICROPHONE_CHANCE:
        response = np.convolve(response, _colouring(random))
    if len(response) > 1:
        samples = oaconvolve(samples, response.astype(np.float32))[: len(samples)]
    if random.random() < _NOISE_CHANCE:
        noise = lfilter(_colouring(random), [1, -random.uniform(0, 0.98)], random.standard_normal(len(samples)))
        samples = samples + noise * (samples.std() / max(noise.std(), 1e-30) * 10 ** (-random.uniform(15, 35) / 20))
    return samples.astype(np.float32)


def _colouring(random: np.random.Generator) -> np.ndarray:
    """A minimum-phase filter whose gain wanders smoothly by about 5 dB."""
    cepstrum = np.append(0, 0.6 * random.standard_normal(8) / np.arange(1, 9))
    return np.fft.irfft(np.exp(np.fft.rfft(cepstrum, 256)))[:32]
