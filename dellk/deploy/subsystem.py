"""One chain of stages, from audio to a normalised score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dellk.backend.svm_scorer import Svm
from dellk.errors import DellkError
from dellk.scoring.normalise import CohortMoments, Normaliser, normalised, stand_out
from dellk.sparse import row_dots
from dellk.stage import AudioStage, Batch, Extractor, Scorer, Stage, Transform

_SAME_VOICE = 6.0  # deviations above the background's usual likeness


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
        """(models, tests), as the commands give them."""
        return (self.normaliser or Normaliser())(self.scorer, models, tests)

    def trial(self, model: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(1, 1) scores: as the commands give it, and without either speaker's own part of the cohort."""
        normaliser, tests = self.normaliser or Normaliser(), self.batch([test])
        raw, sides = self.scorer.score(model, tests), normaliser.cohort_scores(self.scorer, model, tests)
        plain, own = (
            self.normalised(raw, *(None if side is None else normaliser.moments(side, owners) for side in sides))
            for owners in (None, np.zeros(1, int))
        )
        return plain, own

    def enroll(self, enrolments: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
        """An SVM is not trained against the speaker's own audio, even where that was cut or coded in another way."""
        if not isinstance(self.scorer, Svm):
            return self.scorer.enroll(enrolments)
        from dellk.backend.svm import Enrolment

        background, problems = self.scorer.solver.background, []
        nuisance = background.nuisance
        squares = row_dots(background.vectors, background.vectors) - row_dots(nuisance, nuisance)
        for own in enrolments:
            if any(vector.shape != (background.dim,) for vector in own):
                raise DellkError("the model's background does not fit its vectors; copy or export it again")
            products = background.kernel(background.centred(np.stack(own)), background.vectors, None, nuisance)
            likeness = products / np.sqrt(np.maximum(squares, 1e-30))
            rows = {row for vector in own for row in background.rows_equal_to(vector)}
            rows |= set(np.flatnonzero(stand_out(likeness, _SAME_VOICE).any(axis=0)).tolist())
            problems.append(Enrolment(own, sorted(rows)))
        return np.asarray(self.scorer.solver.train(problems))

    def of_models(self, models: np.ndarray, owners: np.ndarray) -> CohortMoments | None:
        """Without each speaker's own part of the cohort. `owners` numbers the speakers of the rows."""
        return self.normaliser.of_models(self.scorer, models, owners) if self.normaliser else None

    def of_tests(self, tests: Batch, owners: np.ndarray) -> CohortMoments | None:
        return self.normaliser.of_tests(self.scorer, tests, owners) if self.normaliser else None

    def normalised(self, raw: np.ndarray, by_model: CohortMoments | None, by_test: CohortMoments | None) -> np.ndarray:
        """Of (models, tests) scores."""
        zt = bool(self.normaliser and self.normaliser.settings.zt)
        return normalised(raw, np.arange(len(raw))[:, None], by_model, np.arange(raw.shape[1]), by_test, zt)

    def batch(self, utterances: Sequence[np.ndarray]) -> Batch:
        return list(utterances) if self.scorer.takes_features else np.stack(utterances)
