"""Sounds that are not speech, each at a level of about 1."""

import numpy as np
from scipy.signal import chirp, lfilter

_KEYS = [(low, high) for low in (697, 770, 852, 941) for high in (1209, 1336, 1477)]


def noise(time, random, pole=0.0):
    sound = lfilter([1], [1, -pole], random.standard_normal(len(time)))
    return sound / sound.std()


def chord(time, *frequencies):
    return sum(np.sin(2 * np.pi * frequency * time) for frequency in frequencies)


def hum(time, mains):
    return sum(chord(time, mains * harmonic) / harmonic for harmonic in range(1, 20))


def keys(time, random, length):
    pairs = np.array(_KEYS)[random.integers(12, size=len(time))][(time / length / 2).astype(int)]
    return chord(time, *pairs.T) * (time % (2 * length) < length)


def notes(time, random, length, harmonics, decay=0.0):
    pitch = 196 * 2 ** (random.integers(18, size=len(time)) / 12)[(time / length).astype(int)]
    partials = (chord(time, pitch * order) * (pitch * order < 3900) / order for order in range(1, harmonics + 1))
    return sum(partials) * np.exp(-decay * (time % length))


def swell(time, hertz, decibels):
    return 10 ** (decibels / 40 * (np.sin(2 * np.pi * hertz * time) - 1))


SOUNDS = {
    "white noise": noise,
    "rumble": lambda time, random: noise(time, random, 0.98),
    "slowly swelling noise": lambda time, random: noise(time, random, 0.9) * swell(time, 0.4, 30),
    "quickly swelling noise": lambda time, random: noise(time, random) * swell(time, 3, 25),
    "noise in steps": lambda time, random: noise(time, random, 0.7) * 0.3 ** (time // 1.3 % 3),
    "bursts of noise": lambda time, random: noise(time, random, 0.8) * (time % 0.5 < 0.2),
    "bangs": lambda time, random: noise(time, random, 0.5) * np.exp(-15 * (time % 1.1)),
    "clicks": lambda time, random: 10.0 * (random.random(len(time)) < 5 * time[1]),
    "50 Hz hum": lambda time, random: hum(time, 50),
    "60 Hz hum": lambda time, random: hum(time, 60),
    "dial tone": lambda time, random: chord(time, 350, 440),
    "busy tone": lambda time, random: chord(time, 480, 620) * (time % 1 < 0.5),
    "ringback": lambda time, random: chord(time, 440, 480) * (time % 6 < 2),
    "double ringback": lambda time, random: chord(time, 400, 450) * (time % 3 < 1) * (time % 0.6 < 0.4),
    "beeps": lambda time, random: chord(time, 1000) * (time % 0.3 < 0.1),
    "square beeps": lambda time, random: np.sign(chord(time, 613)) * (time % 0.5 < 0.25),
    "slow keys": lambda time, random: keys(time, random, 0.15),
    "quick keys": lambda time, random: keys(time, random, 0.06),
    "pure notes": lambda time, random: notes(time, random, 0.2, 1),
    "organ notes": lambda time, random: notes(time, random, 0.25, 8),
    "quick notes": lambda time, random: notes(time, random, 0.125, 5),
    "plucked notes": lambda time, random: notes(time, random, 0.4, 10, 8),
    "slow sweep": lambda time, random: chirp(time % 4, 100, 4, 3800),
    "quick sweeps": lambda time, random: chirp(time % 0.5, 300, 0.5, 3000),
    "siren": lambda time, random: np.sin(2 * np.pi * 900 * time + 200 * np.sin(2 * np.pi * 1.5 * time)),
}
