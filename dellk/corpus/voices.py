"""Synthetic voices: a pulse train or noise through formant resonators, then a random channel."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

RATE = 8000

_PHONES = 24
_VOICED_PHONES = 19
_BANDWIDTHS = np.array([90, 120, 170, 230])
# One inventory for everyone, so that speakers differ in how they say things and not in what they say.
_FORMANTS = np.random.default_rng(0).uniform([270, 900, 2200, 3150], [780, 2050, 2900, 3400], (_PHONES, 4))


@dataclass(frozen=True)
class Voice:
    pitch: float
    formants: np.ndarray  # (phone, formant) in Hz
    softness: float  # the pole that tilts the source's spectrum

    @classmethod
    def draw(cls, random: np.random.Generator, distinctness: float = 1.0) -> Voice:
        tract = random.uniform(0.94, 1.06)
        accent = 1 + 0.028 * distinctness * random.standard_normal(_FORMANTS.shape)
        return cls(random.uniform(95, 220), _FORMANTS * tract * accent, random.uniform(0.6, 0.9))

    def speak(self, seconds: float, random: np.random.Generator) -> np.ndarray:
        """One recording, with a new text, mood, channel, noise and gain."""
        total = int(seconds * RATE)
        mood = 1 + 0.012 * random.standard_normal(4)
        pitch = self.pitch * random.uniform(0.88, 1.12)
        usage = random.dirichlet(np.full(_PHONES, 6.0))
        speech = np.zeros(total + RATE)
        position = 0
        while position < total:
            length = int(random.uniform(0.07, 0.2) * RATE)
            if random.random() > 0.12:  # otherwise a pause
                phone = random.choice(_PHONES, p=usage)
                formants = self.formants[phone] * mood * (1 + 0.025 * random.standard_normal(4))
                speech[position : position + length] += self._phone(phone, formants, pitch, length, random)
            position += length - 120
        samples = np.convolve(speech[:total], np.append(1, 0.25 * random.standard_normal(5)), "same")
        samples += random.standard_normal(total) * samples.std() * 10 ** (-random.uniform(18, 35) / 20)
        return samples * random.uniform(0.15, 0.9) / np.abs(samples).max()

    def _phone(
        self, phone: int, formants: np.ndarray, pitch: float, length: int, random: np.random.Generator
    ) -> np.ndarray:
        source = random.standard_normal(length)
        if phone < _VOICED_PHONES:
            cycles = np.cumsum(pitch * np.linspace(random.uniform(0.9, 1.1), random.uniform(0.9, 1.1), length)) / RATE
            source = np.diff(np.floor(cycles), prepend=-1) + 0.02 * source
        poles = np.exp((2j * np.minimum(formants, 3900) - _BANDWIDTHS) * np.pi / RATE)
        sound = lfilter([1, -0.95], np.poly([*poles, *poles.conj(), self.softness]).real, source)
        return sound / sound.std() * np.hanning(length) ** 0.5 * random.uniform(0.4, 1)
