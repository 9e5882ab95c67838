"""Degraded audio, from which a calibration learns how impostors rise when both sides share a fault."""

import io

import numpy as np

from dellk.augmentation import in_a_fixed_room
from dellk.frontend.resample import resampled


def bad_copies(samples: np.ndarray, rate: int) -> list[np.ndarray]:
    """In a noisy room, clipped, coded by GSM, too fast and too slow."""
    import soundfile  # slow to import

    if not samples.any():
        return []
    samples = samples / (2 * np.abs(samples).max())
    coded = io.BytesIO()
    soundfile.write(coded, samples, rate, "GSM610", format="WAV")
    coded.seek(0)
    decoded, _ = soundfile.read(coded, len(samples), dtype="float32")
    off_speed = [np.concatenate(list(resampled([samples], rate * speed, rate))) for speed in (1.4, 0.75)]
    return [in_a_fixed_room(samples, rate), samples.clip(-samples.std(), samples.std()), decoded, *off_speed]
