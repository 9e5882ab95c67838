"""Subsystems and their fusion: from samples to embeddings, and from embeddings to scores."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from dellk.deploy.calibration import Calibration, Side
from dellk.deploy.measures import DIRECTION, NORM, SECONDS, stacked
from dellk.deploy.subsystem import Subsystem
from dellk.extractors.network import Network
from dellk.frontend.features import features_of_all
from dellk.scoring.calibration import Fusion, quality_measures
from dellk.scoring.pairs import Scoring
from dellk.stage import Batch


@dataclass(frozen=True, eq=False)
class Embedding:
    """All that a verifier needs of one file."""

    vectors: list[np.ndarray]  # one for each subsystem
    speech: np.ndarray  # its measures, as in measures.py
    several_voices: bool = False
    source: str = ""  # the file's name, for messages
    verifier_id: str = ""
    whole: Embedding | None = None  # as the recipes embed the file, if much of that is not speech


@dataclass(frozen=True, eq=False)
class System:
    id: str  # of its stages, so speakers and galleries outlive an adaptation
    subsystems: list[Subsystem]
    fusion: Fusion
    calibrated: bool  # whether the fusion by itself gives log-likelihood ratios
    calibration: Calibration | None = None

    @property
    def sample_rate(self) -> float:
        return max(subsystem.audio.sample_rate for subsystem in self.subsystems)

    @property
    def network(self) -> Network | None:
        """Its first network that gives embeddings."""
        stages = (subsystem.audio for subsystem in self.subsystems)
        return next((stage for stage in stages if isinstance(stage, Network) and stage.gives_vectors), None)

    def embed_window(self, samples: np.ndarray, rate: float) -> Embedding:
        """Of a second or two that is known to be speech. Nothing else is measured."""
        return self._embedded([samples], rate, len(samples) / rate)

    def _embedded(self, blocks: Iterable[np.ndarray], rate: float, seconds: float) -> Embedding:
        stages = list(dict.fromkeys(subsystem.audio for subsystem in self.subsystems))
        outputs = dict(zip(stages, features_of_all(stages, blocks, rate), strict=True))
        vectors = [subsystem.represent([outputs[subsystem.audio]])[0] for subsystem in self.subsystems]
        measures = np.zeros(DIRECTION.start)
        measures[SECONDS] = seconds
        measures[NORM] = np.linalg.norm(outputs[self.network]) if self.network else 1
        if self.network:
            measures = np.append(measures, outputs[self.network] / measures[NORM])
        return Embedding(vectors, measures, verifier_id=self.id)

    def side(self, measures: Sequence[np.ndarray] | np.ndarray) -> Side:
        """From the measures of one side's files."""
        return Side.of(stacked(measures), self.calibration)

    def models(self, enrolments: Sequence[Sequence[Embedding]]) -> list[np.ndarray]:
        """(enrolments, width) for each subsystem."""
        return [
            subsystem.enroll([[embedding.vectors[number] for embedding in files] for files in enrolments])
            for number, subsystem in enumerate(self.subsystems)
        ]

    def scores(
        self,
        enrolments: Sequence[Sequence[Embedding]],
        tests: Sequence[Embedding],
        speakers: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> np.ndarray:
        """Fused (enrolments, tests) scores. `speakers` numbers those of both, if several rows have one speaker."""
        enrolled, tested = speakers or (np.arange(len(enrolments)), np.arange(len(tests)))
        models, batches = self.models(enrolments), self.batches(tests)
        _, by_model = self.cohort_moments(models, enrolled, are_models=True)
        _, by_test = self.cohort_moments(batches, tested, are_models=False)
        sides = self._sides(enrolments, tests)
        return self.fused(self.raw_scores(models, batches), by_model, by_test, *sides)

    def pair_ratios(self, files: Sequence[Embedding]) -> np.ndarray:
        """The symmetric log-likelihood ratios of each file against each."""
        enrolments = [[embedding] for embedding in files]
        ratios = self.as_ratios(self.scores(enrolments, files), *self._sides(enrolments, files))
        return (ratios + ratios.T) / 2

    def as_ratios(self, fused: np.ndarray, enrolled: Side, tested: Side) -> np.ndarray:
        """Log-likelihood ratios or, without a calibration, the same scores."""
        return self.calibration.llr(fused, enrolled, tested) if self.calibration else fused

    def _sides(self, enrolments: Sequence[Sequence[Embedding]], tests: Sequence[Embedding]) -> tuple[Side, Side]:
        enrolled = Side.stacked([self.side([embedding.speech for embedding in files]) for files in enrolments])
        return enrolled[:, None], Side.stacked([self.side([test.speech]) for test in tests])

    def batches(self, tests: Sequence[Embedding]) -> list[Batch]:
        """The tests as each subsystem's scorer takes them."""
        return [
            subsystem.scorer.batch([test.vectors[number] for test in tests])
            for number, subsystem in enumerate(self.subsystems)
        ]

    def raw_scores(self, models: list[np.ndarray], batches: list[Batch]) -> list[np.ndarray]:
        parts = zip(self.subsystems, models, batches, strict=True)
        return [subsystem.scorer.score(rows, tests) for subsystem, rows, tests in parts]

    def cohort_moments(self, batches: list[Batch], speakers: np.ndarray, are_models: bool) -> np.ndarray:
        """(2, subsystems, models or tests, 2): by the whole cohorts, and then without each one's own speaker."""
        moments = []
        for subsystem, rows in zip(self.subsystems, batches, strict=True):
            cohort = subsystem.scoring.impostors if are_models else subsystem.scoring.cohort
            moments.append(cohort.both_moments(rows, speakers))
        return np.stack(moments, axis=1)

    def fused(self, raw: list[np.ndarray], by_model: np.ndarray, by_test: np.ndarray, *sides: Side) -> np.ndarray:
        """(models, tests) scores, from each subsystem's raw scores and cohort moments."""
        scorings = [subsystem.scoring for subsystem in self.subsystems]
        parts = map(Scoring.normalised, scorings, raw, by_model, by_test, strict=True)
        return self.fusion(parts, quality_measures(*sides))
