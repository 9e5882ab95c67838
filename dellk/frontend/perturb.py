"""Altered copies of an utterance. Their differences from the original teach NAP what to ignore."""

import zlib
from collections.abc import Iterable

import numpy as np

from dellk.settings import PerturbSettings

_REVERB_CHANCE, _NOISE_CHANCE = 0.6, 0.7


def perturbed(
    blocks: Iterable[np.ndarray], rate: float, key: str, settings: PerturbSettings
) -> tuple[Iterable[np.ndarray], float]:
    """New blocks, and the rate to take them at. The room depends on the key alone, so not on the job."""
    if settings.room:
        samples = np.concatenate([np.zeros(0, np.float32), *blocks])
        blocks = [
            _in_a_room(samples, rate, np.random.default_rng(zlib.crc32(key.encode()))) if len(samples) else samples
        ]
    return blocks, rate * settings.speed


def _in_a_room(samples: np.ndarray, rate: float, random: np.random.Generator) -> np.ndarray:
    from scipy.signal import lfilter, oaconvolve

    if random.random() < _REVERB_CHANCE:
        length = int(rate * random.uniform(0.1, 0.5))  # the time to fall by 60 dB
        response = random.standard_normal(length) * 1e-3 ** (np.arange(length) / length)
        response *= 10 ** (random.uniform(-15, 3) / 20) / np.linalg.norm(response)
        response[0] = 1
        samples = oaconvolve(samples, response.astype(np.float32))[: len(samples)]
    if random.random() < _NOISE_CHANCE:
        colour = np.append(1, 0.5 * random.standard_normal(8) / np.arange(1, 9))
        noise = lfilter(colour, [1, -random.uniform(0, 0.98)], random.standard_normal(len(samples), np.float32))
        samples = samples + noise * (samples.std() / max(noise.std(), 1e-30) * 10 ** (-random.uniform(15, 35) / 20))
    return samples.astype(np.float32)
