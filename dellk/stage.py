"""What a trained system is made of: small stages that turn themselves into plain data and back.

A chain runs `audio stage -> extractor -> transforms -> scorer -> normaliser`. Commands, the Python API and exported
models all call the same stage objects. `registry.py` lists the kinds.
"""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from dellk.errors import DellkError
from dellk.sparse import Matrix, Value, stack

type Batch = Any  # utterances as a scorer takes them: a matrix of vectors, or a list of (frames, D) matrices
PairScorer = Callable[[Batch, np.ndarray, np.ndarray], np.ndarray]  # of tests, and each pair's model and test


@dataclass(frozen=True)
class State:
    """A stage as data: settings that JSON can hold, and arrays."""

    settings: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def array(self, name: str, *shape: int | None, dtype: type = np.float32) -> np.ndarray:
        """A stored array, which must be finite and of this shape. None stands for any length."""
        array = self.arrays.get(name)
        if (
            array is None
            or array.dtype.kind not in "fiu"
            or array.ndim != len(shape)
            or any(wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True))
        ):
            raise DellkError(f"its array {name} is missing or misshapen; copy or make the file again")
        array = np.ascontiguousarray(array, dtype)
        if array.size and not np.isfinite([array.min(), array.max()]).all():
            raise DellkError(f"its array {name} holds NaN or infinite values; copy or make the file again")
        return array

    def utterances(self, name: str) -> Batch:
        """What `stored_utterances` stored."""
        rows = self.array(name, None, None)
        if f"{name}_lengths" not in self.arrays:
            return rows
        return np.split(rows, np.cumsum(self.array(f"{name}_lengths", None, dtype=np.int64))[:-1])

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(json.dumps(self.settings, sort_keys=True).encode())
        for name in sorted(self.arrays):
            digest.update(np.ascontiguousarray(self.arrays[name]).data)
        return digest.hexdigest()[:16]


def stored_utterances(name: str, utterances: Batch) -> dict[str, np.ndarray]:
    """Arrays for a `State`. Feature matrices differ in length, so they lie end to end."""
    if isinstance(utterances, np.ndarray):
        return {name: utterances}
    return {name: np.concatenate(utterances), f"{name}_lengths": np.array([len(frames) for frames in utterances])}


class Stage(ABC):
    """Threads may share a stage."""

    kind: ClassVar[str]

    @abstractmethod
    def state(self) -> State: ...

    @classmethod
    @abstractmethod
    def from_state(cls, state: State) -> Self:
        """The state comes from a file, so check it: `State.array` and `Settings.from_stored` do."""

    def coarse_arrays(self) -> Sequence[str]:
        """Those of its arrays that an exported model may keep in float16, as their rounding errors average out."""
        return []

    def check_features(self, frames: np.ndarray) -> None:
        """A stage that takes features refuses here an utterance that it cannot use, so that the message names it."""
        return


class Untrained(Stage):
    """A stage with nothing to store."""

    def state(self) -> State:
        return State()

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls()


class AudioStage(Stage):
    """Turns samples into features (frames, D) or, if it `gives_vectors`, into one vector (dim,)."""

    gives_vectors: bool = False
    check_band: bool = True  # refuse audio that lacks the band that it needs

    @property
    @abstractmethod
    def sample_rate(self) -> float:
        """The rate that it resamples all audio to."""

    @abstractmethod
    def from_blocks(self, blocks: Iterable[np.ndarray], rate: float) -> np.ndarray:
        """`blocks` are consecutive mono float32 samples on a full scale of 1."""


class Extractor(Stage):
    @abstractmethod
    def extract(self, utterances: Sequence[np.ndarray]) -> np.ndarray:
        """float32 (utterances, dim) from each utterance's (frames, D) features."""


class Transform(Stage):
    @abstractmethod
    def __call__(self, vectors: Matrix) -> np.ndarray:
        """float32 (utterances, new dim) from (utterances, dim). A dimension that does not fit is refused."""


class Scorer(Stage):
    """Makes a speaker's model, which is one row of floats, and scores utterances against such rows."""

    takes_features: ClassVar[bool] = False  # in place of vectors
    takes_zeros: ClassVar[bool] = True  # vectors that are all zeros

    @abstractmethod
    def enroll(self, enrolments: Sequence[Sequence[Value]]) -> np.ndarray:
        """float32 (enrolments, model width), from each enrolment's utterances."""

    @abstractmethod
    def score(self, models: np.ndarray, tests: Batch) -> np.ndarray:
        """(models, tests) scores. Sizes that do not fit the scorer are refused."""

    def batch(self, utterances: Sequence[Value]) -> Batch:
        """Utterances as `score` takes them."""
        return list(utterances) if self.takes_features else stack(utterances)

    def pair_scorer(self, models: np.ndarray) -> PairScorer:
        """`score` for listed pairs, on one batch after another. Override it where a few pairs cost less than all."""
        return lambda tests, rows, columns: self.score(models, tests)[rows, columns]

    def with_models(self, models: np.ndarray) -> Callable[[Batch], np.ndarray]:
        """`score` for fixed models, such as a cohort. Override it where they can be prepared once."""
        return partial(self.score, models)

    def with_tests(self, tests: Batch) -> Callable[[np.ndarray], np.ndarray]:
        """Likewise for fixed tests."""
        return lambda models: self.score(models, tests)
