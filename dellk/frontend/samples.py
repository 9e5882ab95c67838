"""Samples that features can be made from: finite, and at a usable level."""

from collections.abc import Iterable, Iterator

import numpy as np

from dellk.errors import DellkError

_NOMINAL_LEVEL = 0.05


def finite(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    for block in blocks:
        if not np.isfinite(block).all():
            raise DellkError("the audio holds NaN or infinite samples; convert it again")
        yield block


def at_usable_level(samples: np.ndarray, lowest: float = 0.001) -> np.ndarray:
    """Features have floors, under which all voices are alike. Audio between `lowest` and full scale is left as it is.

    A level is a standard deviation, on a full scale of 1.
    """
    level = samples.std(dtype=np.float64)
    if not level or lowest <= level <= 1:
        return samples
    return np.asarray(samples * (_NOMINAL_LEVEL / level), np.float32)
