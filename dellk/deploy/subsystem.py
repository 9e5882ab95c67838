"""One chain of stages, from audio to a normalised score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dellk.backend.plda import Plda
from dellk.backend.svm_scorer import Svm
from dellk.errors import DellkError
from dellk.scoring.normalise import Normaliser, scoring_by
from dellk.scoring.pairs import Scoring
from dellk.stage import AudioStage, Batch, Extractor, Scorer, Stage, Transform

_MIN_COHORT = 100  # for its scores to span the directions in which speakers differ


@dataclass(frozen=True, eq=False)
class Subsystem:
    audio: AudioStage
    extractor: Extractor | None  # a network may give vectors itself, and GMM-UBM scores features
    transforms: list[Transform]
    scorer: Scorer
    normaliser: Normaliser | None = None

    @classmethod
    def of(cls, stages: Sequence[Stage]) -> Subsystem:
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

    @property
    def scoring(self) -> Scoring:
        return scoring_by(self.scorer, self.normaliser)

    def represent(self, utterances: Sequence[np.ndarray]) -> Batch:
        """What the scorer takes, from what the audio stage made of each utterance."""
        if self.scorer.takes_features:
            return list(utterances)
        vectors = self.extractor.extract(utterances) if self.extractor else np.stack(utterances)
        for transform in self.transforms:
            vectors = transform(vectors)
        return vectors

    def in_speaker_space(self, utterances: Sequence[np.ndarray]) -> np.ndarray:
        """Vectors with more weight on the directions in which speakers differ, as far as those are known."""
        if self.scorer.takes_features:
            return np.stack([frames.mean(axis=0) for frames in utterances])
        vectors = np.stack(utterances)
        plda, cohort = self.scorer, self.scoring.cohort
        if isinstance(plda, Plda):
            return (vectors - plda.mean) @ plda.transform.T * np.sqrt(plda.between / (plda.between + 1))
        if cohort.members is not None and len(cohort.members) >= _MIN_COHORT:
            scores = cohort.scores(vectors)
            return scores - scores.mean(axis=1, keepdims=True)
        return vectors

    def enroll(self, enrolments: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
        """An SVM is not trained against the speaker's own audio, even where that was cut or coded in another way."""
        if isinstance(self.scorer, Svm):
            return self.scorer.enroll(enrolments, by_voice=True)
        return self.scorer.enroll(enrolments)
