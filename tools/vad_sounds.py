"""Random synthetic sounds that are not speech, at 8 kHz, for training the speech detector."""

import numpy as np
from scipy.signal import lfilter

RATE = 8000
Random = np.random.Generator


def _log_uniform(random: Random, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _wander(random: Random, time: np.ndarray, hertz: float) -> np.ndarray:
    """A random curve of about unit size that changes at about this rate."""
    points = random.standard_normal(int(time[-1] * hertz) + 2)
    return np.interp(time * hertz, np.arange(len(points)), points)


def _resonate(random: Random, sound: np.ndarray, formants: list[float], bandwidths: tuple[float, float]) -> np.ndarray:
    poles = np.exp((2j * np.array(formants) - random.uniform(*bandwidths, len(formants))) * np.pi / RATE)
    return lfilter([1], np.poly([*poles, *poles.conj()]).real, sound)


def _harmonics(pitch: np.ndarray, gains: np.ndarray) -> np.ndarray:
    phase = (2 * np.pi * (np.cumsum(pitch) / RATE % 1)).astype(np.float32)
    return sum(gain * np.sin(order * phase) * (order * pitch < RATE / 2) for order, gain in enumerate(gains, 1))


def _timbre(random: Random) -> np.ndarray:
    orders = np.arange(1, random.choice([1, 1, 2, 4, 8, 12, 20]) + 1)
    return orders ** -random.uniform(0, 2) * np.exp(random.uniform(0, 1) * random.standard_normal(len(orders)))


def _envelope(random: Random, time: np.ndarray) -> np.ndarray:
    """Steady, gated, decaying, swelling or stepped."""
    period = _log_uniform(random, 0.1, 3)
    phase, depth = time / period % 1, random.uniform(0.3, 2)
    envelopes = [
        np.ones(len(time)),
        phase < random.uniform(0.2, 0.7),
        np.exp(-random.uniform(2, 20) * phase),
        np.exp(depth * np.sin(2 * np.pi * phase)),
        np.exp(depth * _wander(random, time, 1 / period)),
        np.exp(depth * random.standard_normal(len(time)))[(time / period).astype(int)],
    ]
    return envelopes[random.integers(len(envelopes))]


def hiss(random: Random, time: np.ndarray) -> np.ndarray:
    sound = lfilter([1], [1, -random.uniform(-0.3, 0.99)], random.standard_normal(len(time)))
    if random.random() < 0.4:
        sound = _resonate(random, sound, [random.uniform(100, 3500)], (100, 1500))
    return sound * _envelope(random, time)


def crackle(random: Random, time: np.ndarray) -> np.ndarray:
    clicks = (random.random(len(time)) < _log_uniform(random, 1, 300) / RATE) * random.standard_cauchy(len(time))
    burst = random.standard_normal(400) * np.exp(-np.arange(400) / _log_uniform(random, 1, 100))
    return _resonate(random, np.convolve(clicks.clip(-30, 30), burst, "same"), [random.uniform(100, 3500)], (50, 3000))


def tones(random: Random, time: np.ndarray) -> np.ndarray:
    """Hum, beeps, and a telephone's dial, busy and ringback tones."""
    pitches = [_log_uniform(random, 45, 1500) for _ in range(random.integers(1, 4))]
    return sum(_harmonics(np.full(len(time), pitch), _timbre(random)) for pitch in pitches) * _envelope(random, time)


def keys(random: Random, time: np.ndarray) -> np.ndarray:
    """DTMF."""
    presses = time / _log_uniform(random, 0.08, 0.6)
    rows = [random.choice(row, len(time))[presses.astype(int)] for row in ([697, 770, 852, 941], [1209, 1336, 1477])]
    return sum(_harmonics(row, np.ones(1)) for row in rows) * (presses % 1 < random.uniform(0.3, 0.8))


def notes(random: Random, time: np.ndarray) -> np.ndarray:
    """Melodies and chords."""
    sound = np.zeros(len(time))
    for _ in range(random.choice([1, 1, 2, 3])):
        beats = time / _log_uniform(random, 0.1, 1)
        pitch = _log_uniform(random, 80, 500) * 2 ** (random.integers(18, size=len(time)) / 12)[beats.astype(int)]
        vibrato = 1 + random.choice([0, 0, 0.005, 0.015]) * np.sin(2 * np.pi * random.uniform(4, 7) * time)
        sound += _harmonics(pitch * vibrato, _timbre(random)) * np.exp(-random.choice([0, 1, 3, 6]) * (beats % 1))
    return sound


def sweeps(random: Random, time: np.ndarray) -> np.ndarray:
    """Sweeps, sirens and engines."""
    phase = time / _log_uniform(random, 0.2, 5) % 1
    courses = [phase, 1 - phase, 0.5 + np.sin(2 * np.pi * phase) / 2, 0.5 + _wander(random, time, 1.5) / 4]
    course, span = courses[random.integers(len(courses))], _log_uniform(random, 1.2, 12)
    pitch = _log_uniform(random, 50, 1000) * (span**course if random.random() < 0.5 else 1 + span * course.clip(0))
    return _harmonics(pitch, _timbre(random))


def wails(random: Random, time: np.ndarray) -> np.ndarray:
    """Cries as of a baby or a cat: high, rough, arching calls through one vowel, with breaths between them."""
    base, formants = random.uniform(340, 620), random.uniform([700, 1300, 2600], [1400, 2600, 3900])
    calls: list[np.ndarray] = []
    while sum(map(len, calls)) < len(time):
        call = time[: int(_log_uniform(random, 0.15, 2) * RATE)]
        arch = np.sin(np.pi * (call / call[-1]) ** random.uniform(0.5, 1.5)).clip(0) ** random.uniform(0.3, 1)
        tremor = random.uniform(0, 0.04) * _wander(random, call, 15) + random.uniform(0, 0.06) * _wander(
            random, call, 150
        )
        pitch = base * random.uniform(0.85, 1.15) * (1 + random.uniform(0.05, 0.35) * (arch - 0.7) + tremor)
        source = _harmonics(pitch, np.arange(1, 13) ** -random.uniform(0, 1.2))
        source += _log_uniform(random, 0.01, 0.7) * random.standard_normal(len(call))
        closed, opened = (_resonate(random, source, [*formants * scale], (150, 600)) for scale in (0.75, 1))
        sound = (closed / closed.std() * (1 - arch) + opened / opened.std() * arch) * arch**0.5
        calls.append(sound * np.exp(0.3 * _wander(random, call, 10)) * random.uniform(0.3, 1))
        gap = int(_log_uniform(random, 0.04, 0.8) * RATE)
        breath = _resonate(random, random.standard_normal(gap), [*formants], (200, 800)) * np.hanning(gap)
        calls.append(breath / breath.std() * _log_uniform(random, 0.002, 0.2))
    return np.concatenate(calls)[: len(time)]


KINDS = [hiss, hiss, crackle, tones, keys, notes, notes, sweeps, sweeps, wails, wails, wails]


def draw(random: Random, seconds: float) -> np.ndarray:
    return KINDS[random.integers(len(KINDS))](random, np.arange(int(seconds * RATE)) / RATE)
