"""The calibration of decisions: one logistic regression, and the upper quantile of its impostors."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np

from dellk.deploy.domain import Domain
from dellk.deploy.measures import quality_of
from dellk.errors import DellkError
from dellk.io.store.container import prefixed
from dellk.scoring.calibration import Fusion, Quality, train_fusion
from dellk.settings.deploy import FALSE_ACCEPTS
from dellk.stage import State

RATES = (0.05, FALSE_ACCEPTS)  # thresholds for other rates lie on the line through these two, in the log of the rate
_MAX_SECONDS, _MAX_FILES = 45, 12  # of a side, beyond which no threshold changes
_HALF_SECONDS = 10.0
_TREND_RATE, _REWEIGHTINGS, _RIDGE = 0.02, 30, 2e-5
_MARGIN_SECONDS = 6.0
_MIN_TRIALS = 20  # of each kind
_RESAMPLINGS = 100
_CONFIDENCE = 0.9


def saturation(seconds: np.ndarray | float) -> np.ndarray:
    """From 0 to 1: how much of an embedding is its speaker, and not the chance of what was said."""
    return np.sqrt(seconds / (seconds + np.float64(_HALF_SECONDS)))


def duration_measures(enrolment: Quality, test: Quality) -> dict[str, np.ndarray]:
    """Scores grow most when both sides are long, hence the products. They level off, so no logarithms of seconds."""
    enrolled, tested, files = saturation(enrolment.seconds), saturation(test.seconds), np.log(enrolment.files)
    return {
        "enrolment": enrolled,
        "test": tested,
        "both": enrolled * tested,
        "files": files,
        "files_test": files * tested,
    }


@dataclass(frozen=True, eq=False)
class ScoredTrials:
    """Arrays with one row for each trial."""

    scores: np.ndarray  # the verifier's fused scores
    durations: np.ndarray  # (trials, 3): the enrolment's seconds of speech, its files, and the test's seconds
    speakers: np.ndarray  # (trials, 2): the numbers of the enrolled and of the tested speaker

    @property
    def is_target(self) -> np.ndarray:
        return self.speakers[:, 0] == self.speakers[:, 1]

    @property
    def sides(self) -> tuple[Quality, Quality]:
        return Quality(self.durations[:, 0], self.durations[:, 1]), Quality(self.durations[:, 2])

    def __getitem__(self, rows: np.ndarray) -> ScoredTrials:
        return ScoredTrials(self.scores[rows], self.durations[rows], self.speakers[rows])

    @classmethod
    def joined(cls, parts: Sequence[ScoredTrials]) -> ScoredTrials:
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
    trend: Fusion  # how the highest impostors' fused scores change with the durations
    quantiles: list[float]  # how far above that trend impostors reach, at each of the RATES
    domain: Domain | None = None
    portable: bool = False  # it was fitted on several corpora, and holds without adaptation
    adapted: bool = False
    origin: Calibration | None = None  # the model's calibration before it was adapted

    @classmethod
    def fit(cls, trials: ScoredTrials) -> Self:
        """Each quantile is the upper end of its interval, so that few speakers give a higher threshold."""
        is_target = trials.is_target
        if min(is_target.sum(), (~is_target).sum()) < _MIN_TRIALS:
            raise DellkError("there are too few trials to calibrate on; add speakers, with several seconds of speech")
        # The longest trials may have only impostors, which must not teach the regression that length is bad.
        fair = trials[(trials.durations <= trials.durations[is_target].max(axis=0)).all(axis=1)]
        regression = train_fusion([fair.scores], fair.is_target, measures=duration_measures(*fair.sides))
        if not regression.weights[0] > 0:
            raise DellkError("the model scores other speakers as high as the same one; check the speaker labels")
        impostors = trials[~is_target]
        measures = duration_measures(*impostors.sides)
        trend = _upper_plane(measures, impostors.scores)
        excess = impostors.scores - trend([], measures)
        order, resampled = np.argsort(-excess), []
        for weights in impostors[order].resampled_weights():
            above = np.cumsum(weights)
            resampled.append(excess[order[np.searchsorted(above, np.multiply(RATES, above[-1]))]])
        return cls(regression, trend, np.quantile(resampled, _CONFIDENCE, axis=0).tolist())

    def llr(self, scores: np.ndarray, enrolment: Quality, test: Quality) -> np.ndarray:
        return self.regression([scores], duration_measures(enrolment, test))

    def impostor_score(self, enrolment: Quality, test: Quality, rate: float) -> np.ndarray:
        """The fused score that impostors reach at this rate."""
        steps = np.log(rate / RATES[0]) / np.log(RATES[1] / RATES[0])
        quantile = self.quantiles[0] + steps * (self.quantiles[1] - self.quantiles[0])
        score = np.asarray(self.trend([], duration_measures(enrolment, test)) + quantile)
        # A few dozen people, whom the model may even have trained on, cannot show that a lower threshold is safe.
        return np.maximum(score, self.origin.impostor_score(enrolment, test, rate)) if self.origin else score

    def impostor_llr(self, enrolment: Quality, test: Quality, rate: float) -> np.ndarray:
        return self.llr(self.impostor_score(enrolment, test, rate), enrolment, test)

    def threshold(self, enrolment: Quality, test: Quality, rate: float = FALSE_ACCEPTS) -> np.ndarray:
        """No ratio that favours the impostor passes."""
        return np.maximum(self.impostor_llr(enrolment, test, rate), 0)

    def margin(self, enrolled: np.ndarray, tested: np.ndarray) -> float:
        """What an accept needs beyond the threshold, from both sides' measures. It is 0 for audio of a known domain."""
        if not self.domain:
            return 0.0
        # What both sides share counts for more, the more speech they have.
        both = duration_measures(quality_of(enrolled), quality_of(tested))["both"]
        return self.domain.margin(enrolled, tested) * float(np.sqrt(both) / saturation(_MARGIN_SECONDS))

    def after(self, earlier: Calibration | None) -> Calibration:
        """As the adaptation of a model that had the `earlier` calibration."""
        origin = earlier and (earlier.origin or earlier)
        return replace(self, adapted=True, origin=origin, domain=None if origin and origin.portable else self.domain)

    def state(self) -> State:
        domain, origin = (part.state() if part else State() for part in (self.domain, self.origin))
        settings = {
            "regression": asdict(self.regression),
            "impostors": asdict(self.trend),
            "quantiles": self.quantiles,
            "domain": domain.settings,
            "portable": self.portable,
            "adapted": self.adapted,
            "origin": origin.settings or None,
        }
        return State(settings, domain.arrays | prefixed("origin/", origin.arrays))

    @classmethod
    def from_state(cls, state: State) -> Self:
        stored = state.settings
        planes = Fusion(**stored["regression"]), Fusion(**stored["impostors"])
        quantiles = State({}, {"quantiles": np.array(stored["quantiles"])}).array("quantiles", len(RATES), dtype=float)
        domain = Domain.from_state(State(stored["domain"], state.arrays)) if stored["domain"] else None
        arrays = {name.removeprefix("origin/"): array for name, array in state.arrays.items() if "/" in name}
        origin = cls.from_state(State(stored["origin"], arrays)) if stored["origin"] else None
        return cls(*planes, quantiles.tolist(), domain, bool(stored["portable"]), bool(stored["adapted"]), origin)


def _upper_plane(measures: dict[str, np.ndarray], scores: np.ndarray) -> Fusion:
    """Quantile regression, by reweighted least squares. The ridge settles weights that the trials leave open."""
    columns = np.array(list(measures.values()))
    design = np.vstack([columns - columns.mean(axis=1, keepdims=True), np.ones(len(scores))])
    ridge, importance = _RIDGE * np.diag([*np.ones(len(columns)), 0]), np.ones(len(scores))
    for _ in range(_REWEIGHTINGS):
        weighted = design * (importance / importance.sum())
        plane = np.linalg.solve(weighted @ design.T + ridge, weighted @ scores)
        above = scores - plane @ design
        importance = np.where(above > 0, 1 - _TREND_RATE, _TREND_RATE) / (np.abs(above) + 0.03 * scores.std())
    # Impostors go on rising beyond the durations that these trials have.
    largest = duration_measures(Quality(_MAX_SECONDS, _MAX_FILES), Quality(_MAX_SECONDS))
    return plane_of({name: np.append(values, largest[name]) for name, values in measures.items()}, plane[:-1], 0.0)


def plane_of(measures: dict[str, np.ndarray], weights: np.ndarray, offset: float) -> Fusion:
    """A function of the measures alone, which holds each within the range that it has here."""
    terms = zip(weights.tolist(), measures.items(), strict=True)
    return Fusion([], offset, {name: [w, float(values.min()), float(values.max())] for w, (name, values) in terms})
