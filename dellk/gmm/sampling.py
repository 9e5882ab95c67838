"""A uniform random sample of frames, from one pass over a corpus of any size."""

import numpy as np

from dellk.errors import DellkError


class FrameSample:
    """Reservoir sampling. The reservoir is shuffled once it fills, and replacements keep it shuffled."""

    def __init__(self, size: int, seed: int) -> None:
        self.size = size
        self.seen = 0
        self._random = np.random.default_rng(seed)
        self._parts: list[np.ndarray] = []
        self._full: np.ndarray | None = None
        self._dim = 0

    def add(self, frames: np.ndarray) -> None:
        if not len(frames):
            return
        if self.seen and frames.shape[1] != self._dim:
            raise DellkError(f"it has dimension {frames.shape[1]} but earlier features have {self._dim}")
        self._dim = frames.shape[1]
        if self._full is None:
            head, frames = np.split(frames, [self.size - self.seen])
            self._parts.append(head.astype(np.float32, copy=False))
            self.seen += len(head)
            if self.seen < self.size:
                return
            self._full = self._shuffled()
        # The n-th frame draws a slot below n, and so enters with probability size / n.
        slots = self._random.integers(self.seen + 1 + np.arange(len(frames)))
        self._full[slots[slots < self.size]] = frames[slots < self.size]
        self.seen += len(frames)

    def frames(self) -> np.ndarray:
        """The sample, in random order. Nothing may be added afterwards."""
        return self._shuffled() if self._full is None else self._full

    def _shuffled(self) -> np.ndarray:
        frames = np.empty((self.seen, self._dim), np.float32)
        places = self._random.permutation(self.seen)
        while self._parts:
            part = self._parts.pop()
            frames[places[: len(part)]] = part
            places = places[len(part) :]
        return frames
