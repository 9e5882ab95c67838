"""Sliding windows over audio that arrives in blocks, so that no recording is ever whole in memory."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np


def sliding(
    blocks: Iterable[np.ndarray], length: int, step: int, before: int, after: int
) -> Iterator[tuple[np.ndarray, int]]:
    """Yield (samples, count): `count` whole windows start at samples[0], samples[step] and so on.

    The signal has zeros `before` and `after` it. `step` must not exceed `length`.
    """
    held = np.zeros(before, np.float32)
    for block in chain(blocks, [np.zeros(after)]):
        held = np.concatenate([held, block], dtype=np.float32)
        count = (len(held) - length) // step + 1
        if count > 0:
            yield held, count
            held = held[count * step :]


def reflected(blocks: Iterable[np.ndarray], before: int, after: int) -> Iterator[np.ndarray]:
    """The signal between mirror images of its first `before` and last `after` samples."""
    held, longest = np.zeros(0, np.float32), max(before, after, 1)
    for block in blocks:
        held = np.concatenate([held, block], dtype=np.float32)
        if len(held) > longest:
            yield np.concatenate([held[:before][::-1], held[:-longest]])
            held, before = held[-longest:], 0
    if len(held):
        yield np.pad(held, (before, after), "symmetric")
