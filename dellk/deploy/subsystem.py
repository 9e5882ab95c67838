"""One chain of stages, from audio to a normalised score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dellk.backend.plda import Plda
from dellk.backend.svm_scorer import Svm
from dellk.errors import DellkError
from dellk.scoring.normalise import CohortMoments, Normaliser, normalised, stand_out
from dellk.sparse import row_dots
from dellk.stage import AudioStage, Batch, Extractor, Scorer, Stage, Transform

# One side's cohort moments: with the whole cohort, as the commands have them, and without the side's own speaker.
BothMoments = tuple[CohortMoments | None, CohortMoments | None]

_SAME_VOICE = 6.0  # standard deviations above the background's usual likeness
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
        if isinstance(plda := self.scorer, Plda):
            return np.asarray((vectors - plda.mean) @ plda.transform.T * np.sqrt(plda.between / (plda.between + 1)))
        if self.normaliser and self.normaliser.cohort is not None and len(self.normaliser.cohort) >= _MIN_COHORT:
            scores = self.normaliser.prepared_for(self.scorer).of_tests(vectors)
            return np.asarray(scores - scores.mean(axis=1, keepdims=True))
        return vectors

    def enroll(self, enrolments: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
        """An SVM is not trained against the speaker's own audio, even where that was cut or coded in another way."""
        if not isinstance(self.scorer, Svm):
            return self.scorer.enroll(enrolments)
        from dellk.backend.svm import Enrolment

        background, problems = self.scorer.solver.background, []
        nuisance = background.nuisance
        squares = row_dots(background.vectors, background.vectors) - row_dots(nuisance, nuisance)
        for vectors in enrolments:
            if any(vector.shape != (background.dim,) for vector in vectors):
                raise DellkError("the model's background does not fit its vectors; copy or export it again")
            products = background.kernel(background.centred(np.stack(vectors)), background.vectors, None, nuisance)
            likeness = products / np.sqrt(np.maximum(squares, 1e-30))
            rows = {row for vector in vectors for row in background.rows_equal_to(vector)}
            rows |= set(np.flatnonzero(stand_out(likeness, _SAME_VOICE).any(axis=0)).tolist())
            problems.append(Enrolment(vectors, sorted(rows)))
        return np.asarray(self.scorer.solver.train(problems))

    def score(self, models: np.ndarray, tests: Batch) -> np.ndarray:
        """(models, tests), as the commands give them."""
        return (self.normaliser or Normaliser())(self.scorer, models, tests)

    def scores(
        self, models: np.ndarray, tests: Sequence[np.ndarray], enrolled: np.ndarray, tested: np.ndarray
    ) -> np.ndarray:
        """The same without each side's own speaker in the cohort. The last two arrays number the sides' speakers."""
        normaliser, batch = self.normaliser or Normaliser(), self.batch(tests)
        by_model = normaliser.of_models(self.scorer, models, enrolled)
        by_test = normaliser.of_tests(self.scorer, batch, tested)
        return self.normalised(self.scorer.score(models, batch), by_model, by_test)

    def model_moments(self, model: np.ndarray) -> BothMoments:
        if not self.normaliser or self.normaliser.impostors is None:
            return None, None
        scores = self.normaliser.prepared_for(self.scorer).of_models(model[None])
        return self.normaliser.moments(scores), self.normaliser.moments(scores, np.zeros(1, int))

    def test_moments(self, test: np.ndarray) -> BothMoments:
        if not self.normaliser or self.normaliser.cohort is None:
            return None, None
        scores = self.normaliser.prepared_for(self.scorer).of_tests(self.batch([test]))
        return self.normaliser.moments(scores), self.normaliser.moments(scores, np.zeros(1, int))

    def trial(
        self, model: np.ndarray, test: np.ndarray, by_model: BothMoments, by_test: BothMoments
    ) -> list[np.ndarray]:
        """The (1, 1) score under each of the two normalisations."""
        raw = self.scorer.score(model[None], self.batch([test]))
        return [self.normalised(raw, *moments) for moments in zip(by_model, by_test, strict=True)]

    def normalised(self, raw: np.ndarray, by_model: CohortMoments | None, by_test: CohortMoments | None) -> np.ndarray:
        """Of (models, tests) scores."""
        zt = bool(self.normaliser and self.normaliser.settings.zt)
        return normalised(raw, np.arange(len(raw))[:, None], by_model, np.arange(raw.shape[1]), by_test, zt)

    def batch(self, utterances: Sequence[np.ndarray]) -> Batch:
        return list(utterances) if self.scorer.takes_features else np.stack(utterances)
