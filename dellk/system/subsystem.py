"""One chain of stages, from audio to a normalised score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dellk.errors import DellkError
from dellk.scoring.normalise import Normaliser
from dellk.stage import AudioStage, Batch, Extractor, Scorer, Stage, Transform


@dataclass(frozen=True, eq=False)
class Subsystem:
    audio: AudioStage
    extractor: Extractor | None  # a network may give vectors itself, and GMM-UBM scores features
    transforms: list[Transform]
    scorer: Scorer
    normaliser: Normaliser | None = None

    @classmethod
    def of(cls, stages: Sequence[Stage]) -> "Subsystem":
        """From stages in the order that they run."""
        waiting = list(stages)

        def take(role: type) -> Any:
            return waiting.pop(0) if waiting and isinstance(waiting[0], role) else None

        audio, extractor = take(AudioStage), take(Extractor)
        transforms = list(iter(lambda: take(Transform), None))
        scorer, normaliser = take(Scorer), take(Normaliser)
        if waiting or not (audio and scorer) or scorer.takes_features == bool(extractor or audio.gives_vectors):
            raise DellkError(
                f"the stages ({', '.join(stage.kind for stage in stages)}) do not lead from audio to scores; "
                "make every table with dellk, and pass files between the steps, not pipes"
            )
        return cls(audio, extractor, transforms, scorer, normaliser)

    @property
    def stages(self) -> list[Stage]:
        chain = [self.audio, self.extractor, *self.transforms, self.scorer, self.normaliser]
        return [stage for stage in chain if stage is not None]

    def represent(self, heard: Sequence[np.ndarray]) -> Batch:
        """What the scorer takes, from what the audio stage made of each utterance."""
        if self.scorer.takes_features:
            return list(heard)
        vectors = self.extractor.extract(heard) if self.extractor else np.stack(heard)
        for transform in self.transforms:
            vectors = transform(vectors)
        return vectors

    def score(self, models: np.ndarray, tests: Batch) -> np.ndarray:
        """(models, tests)."""
        return (self.normaliser or Normaliser())(self.scorer, models, tests)
