"""The calibration of decisions: one logistic regression, and the upper quantile of its impostors."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np

from dellk.deploy.domain import Domain
from dellk.errors import DellkError
from dellk.scoring.calibration import Fusion, Quality, quality_measures, train_fusion
from dellk.settings.deploy import FALSE_ACCEPTS
from dellk.stage import State

RATES = (0.05, FALSE_ACCEPTS)  # thresholds for other rates lie on the line through these two, in the log of the rate
_MAX_SECONDS, _MAX_FILES = 45, 12  # of a side, beyond which no threshold changes
_MIN_TRIALS = 20  # of each kind
_RESAMPLINGS = 100
_CONFIDENCE = 0.9


def duration_measures(enrolment: Quality, test: Quality) -> dict[str, np.ndarray]:
    """Scores grow most when both sides are long, which the two durations' weights alone cannot express."""
    measures = {name: value for name, value in quality_measures(enrolment, test).items() if "norm" not in name}
    return measures | {"joint_seconds": -np.log(1 / enrolment.seconds + 1 / test.seconds)}


@dataclass(frozen=True, eq=False)
class ScoredTrials:
    """Arrays with one row for each trial."""

    scores: np.ndarray  # the verifier's fused scores
    durations: np.ndarray  # (trials, 3): the enrolment's seconds of speech, its files, and the test's seconds
    speakers: np.ndarray  # (trials, 2): the numbers of the enrolled and of the tested speaker

    @property
    def is_target(self) -> np.ndarray:
        return np.asarray(self.speakers[:, 0] == self.speakers[:, 1])

    @property
    def sides(self) -> tuple[Quality, Quality]:
        return Quality(self.durations[:, 0], self.durations[:, 1]), Quality(self.durations[:, 2])

    def __getitem__(self, rows: np.ndarray) -> "ScoredTrials":
        return ScoredTrials(self.scores[rows], self.durations[rows], self.speakers[rows])

    @classmethod
    def joined(cls, parts: Sequence["ScoredTrials"]) -> "ScoredTrials":
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in cls.__annotations__))

    def resampled_weights(self) -> list[np.ndarray]:
        """A speaker's trials rise and fall together, so it is the speakers who are drawn again."""
        count = self.speakers.max() + 1
        draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLINGS).astype(np.float32)
        enrolled, tested = self.speakers.T
        weights = (drawn[enrolled] * np.where(self.is_target, 1, drawn[tested]) for drawn in draws)
        return [resampling for resampling in weights if resampling.any()]


@dataclass(frozen=True, eq=False)
class Calibration:
    regression: Fusion  # from the fused score and the trial's durations to a log-likelihood ratio
    quantiles: list[float]  # the ratios that impostors reach at each of the RATES
    domain: Domain | None = None
    portable: bool = False  # it was fitted on several corpora, and holds without adaptation
    adapted: bool = False
    origin: "Calibration | None" = None  # the model's calibration before it was adapted

    @classmethod
    def fit(cls, trials: ScoredTrials) -> Self:
        """Each quantile is the upper end of its interval, so that few speakers give a higher threshold."""
        is_target = trials.is_target
        if min(is_target.sum(), (~is_target).sum()) < _MIN_TRIALS:
            raise DellkError("there are too few trials to calibrate on; add speakers, with several seconds of speech")
        measures = duration_measures(*trials.sides)
        regression = train_fusion([trials.scores], is_target, measures=measures)
        if not regression.weights[0] > 0:
            raise DellkError("the model scores other speakers as high as the same one; check the speaker labels")
        regression = _extended(regression)
        ratios = regression([trials.scores], measures)[~is_target]
        order = np.argsort(-ratios)
        resampled = []
        for weights in trials[~is_target][order].resampled_weights():
            above = np.cumsum(weights)
            resampled.append(ratios[order[np.searchsorted(above, np.multiply(RATES, above[-1]))]])
        return cls(regression, np.quantile(resampled, _CONFIDENCE, axis=0).tolist())

    def llr(self, scores: np.ndarray, enrolment: Quality, test: Quality) -> np.ndarray:
        return self.regression([scores], duration_measures(enrolment, test))

    def threshold(self, enrolment: Quality, test: Quality, rate: float = FALSE_ACCEPTS) -> np.ndarray:
        """The log-likelihood ratio that impostors reach at this rate."""
        steps = np.log(rate / RATES[0]) / np.log(RATES[1] / RATES[0])
        threshold = np.asarray(self.quantiles[0] + steps * (self.quantiles[1] - self.quantiles[0]))
        if not (origin := self.origin):
            return threshold
        # A few dozen people, whom the model may even have trained on, cannot show that a lower threshold is safe.
        shortfall = origin.threshold(enrolment, test, rate) - origin.llr(np.zeros(()), enrolment, test)
        return np.maximum(threshold, self.llr(shortfall / origin.regression.weights[0], enrolment, test))

    def after(self, earlier: "Calibration | None") -> "Calibration":
        """As the adaptation of a model that had the `earlier` calibration."""
        origin = earlier and replace(earlier.origin or earlier, domain=None)
        return replace(self, adapted=True, origin=origin, domain=None if origin and origin.portable else self.domain)

    def state(self) -> State:
        domain = self.domain.state() if self.domain else State()
        settings = {"regression": asdict(self.regression), "quantiles": self.quantiles, "domain": domain.settings}
        settings |= {"portable": self.portable, "adapted": self.adapted}
        return State(settings | {"origin": self.origin and self.origin.state().settings}, domain.arrays)

    @classmethod
    def from_state(cls, state: State) -> Self:
        stored = state.settings
        regression = Fusion(**stored["regression"])
        quantiles = State({}, {"quantiles": np.array(stored["quantiles"])}).array("quantiles", len(RATES), dtype=float)
        domain = Domain.from_state(State(stored["domain"], state.arrays)) if stored["domain"] else None
        origin = cls.from_state(State(stored["origin"])) if stored["origin"] else None
        return cls(regression, quantiles.tolist(), domain, bool(stored["portable"]), bool(stored["adapted"]), origin)


def _extended(regression: Fusion) -> Fusion:
    """Where more speech or more files raise the threshold, they go on doing so beyond the trials that were fitted."""
    quality = dict(regression.quality)
    largest = duration_measures(Quality(_MAX_SECONDS, _MAX_FILES), Quality(_MAX_SECONDS))
    for kind in ("seconds", "files"):
        terms = {name: term for name, term in quality.items() if name.endswith(kind)}
        if sum(weight for weight, _, _ in terms.values()) < 0:
            for name, (weight, low, high) in terms.items():
                quality[name] = [weight, low, max(high, float(largest[name]))]
    return replace(regression, quality=quality)
