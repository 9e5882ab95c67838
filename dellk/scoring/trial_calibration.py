"""A calibration that knows the trial. Scores grow with speech and with enrolment files, and so do impostors' scores."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dellk.errors import DellkError
from dellk.scoring.calibration import train_fusion
from dellk.stage import State

TAIL = 0.1  # the share of impostors whose scores are taken to fall off exponentially
_HALF_SECONDS = 10.0
_RIDGE = 1e-4
_TERMS = 5
_RESAMPLINGS, _CONFIDENCE = 200, 0.9
_USUAL_RATE = 0.005


@dataclass(frozen=True)
class Trials:
    """Arrays with one row for each trial."""

    scores: np.ndarray
    sizes: np.ndarray  # (trials, 3): enrolment speech in seconds, enrolment files, test speech in seconds
    speakers: np.ndarray  # (trials, 2): numbers of the enrolled and of the tested speaker

    @property
    def is_target(self) -> np.ndarray:
        return np.asarray(self.speakers[:, 0] == self.speakers[:, 1])

    def __getitem__(self, rows: np.ndarray) -> "Trials":
        return Trials(self.scores[rows], self.sizes[rows], self.speakers[rows])

    @classmethod
    def joined(cls, parts: list["Trials"]) -> "Trials":
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in cls.__annotations__))

    def resampled_weights(self) -> list[np.ndarray]:
        """Trials of one speaker rise and fall together, so it is speakers who are drawn again."""
        count, random = self.speakers.max() + 1, np.random.default_rng(0)
        draws = random.multinomial(count, np.full(count, 1 / count), _RESAMPLINGS).astype(np.float32)
        enrolled, tested = self.speakers.T
        return [drawn[enrolled] * np.where(enrolled == tested, 1, drawn[tested]) for drawn in draws]


@dataclass(frozen=True)
class TrialCalibration:
    """The first five fields are weights of `terms`, so each is a smooth function of a trial's sizes."""

    slope: list[float]  # of the log-likelihood ratio in the score
    offset: list[float]
    impostor_mean: list[float]
    impostor_log_scale: list[float]
    target_mean: list[float]
    tail: list[float]  # of standardised impostor scores: where it starts, and its mean excess
    least: list[float]  # the sizes that were calibrated
    most: list[float]
    knows_targets: bool  # they were labelled, and came from different recordings
    origin: "TrialCalibration | None" = None  # that of the training data, if this one is of another place

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        lengths = dict.fromkeys(list(cls.__annotations__)[:5], _TERMS) | {"tail": 2, "least": 3, "most": 3}
        state = State({}, {name: np.array(stored[name]) for name in lengths})
        lists: Any = {name: state.array(name, length, dtype=float).tolist() for name, length in lengths.items()}
        origin = cls.from_json(stored["origin"]) if stored["origin"] else None
        return cls(**lists, knows_targets=bool(stored["knows_targets"]), origin=origin)

    def llr(self, scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """`sizes` is (..., 3), and broadcasts with the scores."""
        return self._llr(scores - self._rise(sizes), self._near(sizes))

    def threshold(self, sizes: np.ndarray, rate: float) -> np.ndarray:
        """The log-likelihood ratio that this share of impostors reaches."""
        return self._llr(self._impostor_score(near := self._near(sizes), rate), near)

    def standardised(self, scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """In which impostors have the same spread about 0, whatever the sizes."""
        near = terms(self._near(sizes))
        return np.asarray((scores - self._rise(sizes) - near @ self.impostor_mean) / self._scale(near))

    def llr_of_standardised(self, value: float, sizes: np.ndarray) -> np.ndarray:
        near = self._near(sizes)
        return self._llr(terms(near) @ self.impostor_mean + value * self._scale(terms(near)), near)

    def _llr(self, scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        # A slope that the fit lets fall to nothing in some corner would stop higher scores from being better.
        slope = np.maximum(terms(sizes) @ self.slope, 0.1 / self._scale(terms(sizes)))
        return np.asarray(slope * (scores - terms(sizes) @ self.impostor_mean) + terms(sizes) @ self.offset)

    def _near(self, sizes: np.ndarray) -> np.ndarray:
        return np.clip(sizes, self.least, self.most)

    def _scale(self, terms: np.ndarray) -> np.ndarray:
        return np.exp(terms @ self.impostor_log_scale)

    def _impostor_score(self, sizes: np.ndarray, rate: float) -> np.ndarray:
        return terms(sizes) @ self.impostor_mean + self._scale(terms(sizes)) * tail_point(self.tail, rate)

    def _rise(self, sizes: np.ndarray) -> np.ndarray:
        """How much higher impostors may score with more speech or files than were calibrated."""
        near, sizes = self._near(sizes), np.maximum(sizes, self.least)
        known, beyond = self._impostor_score(near, _USUAL_RATE), self._impostor_score(sizes, _USUAL_RATE)
        if origin := self.origin:
            # Both sides share the place as they would share a voice, so what it adds grows as a voice's part does.
            (usual, voice), (later_usual, later_voice) = origin._parts(near), origin._parts(sizes)
            beyond = np.maximum(later_usual + np.maximum(known - usual, 0) * later_voice / voice, known)
        return np.maximum(beyond - known, 0)

    def _parts(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The usual threshold as a score, and how far targets lie above impostors."""
        sizes = np.maximum(sizes, self.least)
        voice = terms(sizes) @ np.subtract(self.target_mean, self.impostor_mean)
        return self._impostor_score(sizes, _USUAL_RATE), np.maximum(voice, self._scale(terms(sizes)))


def tail_point(tail: list[float], rate: float) -> float:
    return tail[0] + tail[1] * float(np.log(TAIL / rate))


def saturation(seconds: np.ndarray) -> np.ndarray:
    """From 0 to 1: how much of a vector is its speaker, and not the chance of what was said."""
    return np.sqrt(seconds / (seconds + _HALF_SECONDS))


def terms(sizes: np.ndarray) -> np.ndarray:
    enrolled, tested = saturation(sizes[..., 0]) - 0.6, saturation(sizes[..., 2]) - 0.6
    return np.stack([np.ones_like(tested), enrolled, tested, enrolled * tested, 1 - 1 / sizes[..., 1]], axis=-1)


def train_trial_calibration(
    trials: Trials, knows_targets: bool = True, origin: TrialCalibration | None = None, rarer: float = 1.0
) -> TrialCalibration:
    """The tail is an upper confidence bound. The impostors who matter may be `rarer` times rarer in these trials."""
    impostors, targets = trials[~trials.is_target], trials[trials.is_target]
    if min(len(impostors.scores), len(targets.scores)) < 4 * _TERMS or not impostors.scores.std():
        raise DellkError("there are too few trials to calibrate on; add speakers, with several seconds of speech each")
    design = terms(impostors.sizes)
    mean = _regression(design, impostors.scores)
    residuals = impostors.scores - design @ mean
    log_scale = _regression(design, np.log(np.abs(residuals) + 0.3 * residuals.std()))
    log_scale[0] += np.log((residuals / np.exp(design @ log_scale)).std())
    start, excess = _tail(residuals / np.exp(design @ log_scale), impostors)

    design = terms(trials.sizes)
    centred = trials.scores - design @ mean
    fusion = train_fusion([*(design.T * centred), *design.T[1:]], trials.is_target)
    sizes = np.quantile(impostors.sizes, [0.02, 0.99], axis=0)
    return TrialCalibration(
        fusion.weights[:_TERMS], [fusion.offset, *fusion.weights[_TERMS:]], mean.tolist(), log_scale.tolist(),
        _regression(terms(targets.sizes), targets.scores).tolist(), [start + excess * float(np.log(rarer)), excess],
        sizes[0].round(1).tolist(), sizes[1].round(1).tolist(), knows_targets, origin,
    )  # fmt: skip


def _regression(design: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The ridge settles terms that the trials leave open."""
    ridge = _RIDGE * len(design) * np.diag([0, *[1] * (_TERMS - 1)])
    return np.linalg.solve(design.T @ design + ridge, design.T @ values)


def _tail(standardised: np.ndarray, impostors: Trials) -> tuple[float, float]:
    """Of all the resamplings of the speakers, that whose usual threshold is higher than most."""
    order = np.argsort(-standardised)
    ranked, tails = standardised[order], []
    for weights in impostors[order].resampled_weights():
        if total := weights.sum():
            last = int(np.searchsorted(np.cumsum(weights), TAIL * total)) + 1
            tails.append([ranked[last - 1], np.average(ranked[:last], weights=weights[:last]) - ranked[last - 1]])
    tails.sort(key=lambda tail: tail_point(tail, _USUAL_RATE))
    rank = int(_CONFIDENCE * len(tails))
    start, excess = np.mean(tails[rank - 5 : rank + 5], axis=0)
    return float(start), float(excess)
