"""A calibration that knows the trial. Scores grow with speech and with enrolment files, and so do impostors' scores."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dellk.errors import DellkError
from dellk.scoring.calibration import train_fusion
from dellk.settings.deploy import FALSE_ACCEPTS
from dellk.stage import State

TAIL = 0.1  # the share of impostors whose scores are modelled
GAUSSIAN_TAIL = [1.28, 0.473]  # where that share of a unit Gaussian starts, and its mean excess
_HALF_SECONDS = 10.0
_FAR_TAIL = 0.04  # the share of impostors whose scores are taken to fall off exponentially
_RIDGE = 2e-5
_TERMS = 7
_MOST_SEPARATION = 6.0  # that a ratio trusts: beyond it, errors come from odd recordings and not from a Gaussian's tail
_RESAMPLINGS, _CONFIDENCE = 200, 0.9
_LEAST_SLOPE, _LEAST_SEPARATION = 0.3, 0.5  # a higher score stays better, whatever the fit says in some corner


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
    """The first three fields are weights of `terms`, so each is a smooth function of a trial's sizes.

    A score is standardised to z by the impostors of its size, above whom targets lie by d. If both were unit Gaussians
    the log-likelihood ratio would be d z - d^2 / 2; `ratio` has the weights of z, d z, d^2 and 1 that fit best.
    """

    impostor_mean: list[float]
    impostor_log_scale: list[float]
    separation: list[float]  # d
    ratio: list[float]
    tail: list[float]  # of impostors' z: where the far tail starts, and its mean excess
    least: list[float]  # the sizes that were calibrated
    most: list[float]
    knows_targets: bool  # they were labelled, and came from different recordings
    origin: "TrialCalibration | None" = None  # that of the training data, if this one is of another place

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        lengths = dict(zip(cls.__annotations__, (_TERMS, _TERMS, _TERMS, 4, 2, 3, 3), strict=False))
        state = State({}, {name: np.array(stored[name]) for name in lengths})
        lists: Any = {name: state.array(name, length, dtype=float).tolist() for name, length in lengths.items()}
        origin = cls.from_json(stored["origin"]) if stored["origin"] else None
        return cls(**lists, knows_targets=bool(stored["knows_targets"]), origin=origin)

    def llr(self, scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """`sizes` is (..., 3), and broadcasts with the scores."""
        return self.llr_of_standardised(self.standardised(scores, sizes), sizes)

    def threshold(self, sizes: np.ndarray, rate: float) -> np.ndarray:
        """The log-likelihood ratio that this share of impostors reaches."""
        own = self.llr_of_standardised(tail_point(self.tail, rate), sizes)
        if not (origin := self.origin):
            return own
        # A few dozen people often include no two who sound alike, so they cannot show a lower threshold to be safe.
        mean, scale, _ = origin._at(origin._near(sizes))
        return np.maximum(own, self.llr(mean + scale * tail_point(origin.tail, rate) + origin._rise(sizes), sizes))

    def standardised(self, scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        mean, scale, _ = self._at(self._near(sizes))
        return np.asarray((scores - self._rise(sizes) - mean) / scale)

    def llr_of_standardised(self, z: np.ndarray | float, sizes: np.ndarray) -> np.ndarray:
        d, (plain, joint, square, offset) = np.minimum(self._at(self._near(sizes))[2], _MOST_SEPARATION), self.ratio
        return np.asarray(np.maximum(plain + joint * d, _LEAST_SLOPE) * z + square * d**2 + offset)

    def _near(self, sizes: np.ndarray) -> np.ndarray:
        return np.clip(sizes, self.least, self.most)

    def _at(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The impostors' mean and scale, and d."""
        own = terms(np.maximum(sizes, self.least))
        return own @ self.impostor_mean, np.exp(own @ self.impostor_log_scale), _separation(own, self.separation)

    def _levels(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As scores: the usual threshold, and how far targets lie above impostors."""
        mean, scale, d = self._at(sizes)
        return mean + scale * tail_point(self.tail, FALSE_ACCEPTS), scale * d

    def _rise(self, sizes: np.ndarray) -> np.ndarray:
        """How much higher impostors may score with more speech or files than were calibrated."""
        near = self._near(sizes)
        known, beyond = self._levels(near)[0], self._levels(sizes)[0]
        if origin := self.origin:
            # Both sides share the place as they would share a voice, so what it adds grows as a voice's part does.
            (usual, voice), (later_usual, later_voice) = origin._levels(near), origin._levels(sizes)
            beyond = known + later_usual - usual + np.maximum(known - usual, 0) * (later_voice / voice - 1)
        return np.maximum(beyond - known, 0)


def _separation(terms: np.ndarray, weights: list[float]) -> np.ndarray:
    return np.maximum(terms @ weights, _LEAST_SEPARATION)


def tail_point(tail: list[float], rate: float) -> float:
    return tail[0] + tail[1] * float(np.log(_FAR_TAIL / rate))


def saturation(seconds: np.ndarray) -> np.ndarray:
    """From 0 to 1: how much of a vector is its speaker, and not the chance of what was said."""
    return np.sqrt(seconds / (seconds + _HALF_SECONDS))


def terms(sizes: np.ndarray) -> np.ndarray:
    enrolled, tested = saturation(sizes[..., 0]) - 0.6, saturation(sizes[..., 2]) - 0.6
    files = np.log(sizes[..., 1]) / 2
    return np.stack(
        [np.ones_like(tested), enrolled, tested, enrolled * tested, files, files * tested, files * enrolled], axis=-1
    )


def train_trial_calibration(
    trials: Trials, knows_targets: bool = True, origin: TrialCalibration | None = None, rarer: float = 1.0
) -> TrialCalibration:
    """The tail is an upper confidence bound. The impostors who matter may be `rarer` times rarer in these trials."""
    impostors, targets = trials[~trials.is_target], trials[trials.is_target]
    if min(len(impostors.scores), len(targets.scores)) < 3 * _TERMS or not impostors.scores.std():
        raise DellkError("there are too few trials to calibrate on; add speakers, with several seconds of speech each")
    design = terms(impostors.sizes)
    # Only the high scores matter, and the low ones have a shape of their own. So the "mean" and "scale" are those of
    # the Gaussian that has the same upper tail.
    edge = _tail_edge(design, impostors.scores)
    above = impostors.scores - design @ edge
    log_scale = _regression(design[above > 0], np.log(above[above > 0] + 0.3 * above[above > 0].mean()))
    log_scale[0] += np.log((above / np.exp(design @ log_scale))[above > 0].mean() / GAUSSIAN_TAIL[1])
    mean = edge - GAUSSIAN_TAIL[0] * _regression(design, np.exp(design @ log_scale))
    start, excess = _tail((impostors.scores - design @ mean) / np.exp(design @ log_scale), impostors)

    design, is_target = terms(trials.sizes), trials.is_target
    z = (trials.scores - design @ mean) / np.exp(design @ log_scale)
    separation = (-_tail_edge(design[is_target], -z[is_target])).tolist()  # of targets, only the low scores matter
    separation[0] += GAUSSIAN_TAIL[0]
    d = np.minimum(_separation(design, separation), _MOST_SEPARATION)
    fair = d <= d[is_target].max()  # the largest sizes may have only impostors, which must not teach that they are bad
    fusion = train_fusion([z[fair], (d * z)[fair], (d**2)[fair]], is_target[fair])
    least, most = np.quantile(impostors.sizes, [0.02, 0.99], axis=0).round(1).tolist()
    return TrialCalibration(
        mean.tolist(),
        log_scale.tolist(),
        separation,
        [*fusion.weights, fusion.offset],
        [start + excess * float(np.log(rarer)), excess],
        least,
        most,
        knows_targets,
        origin,
    )


def _regression(design: np.ndarray, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The ridge settles terms that the trials leave open."""
    weighted = design.T if weights is None else design.T * (weights / weights.mean())
    ridge = _RIDGE * len(design) * np.diag([0, *[1] * (_TERMS - 1)])
    return np.linalg.solve(weighted @ design + ridge, weighted @ values)


def _tail_edge(design: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Quantile regression, by reweighted least squares."""
    edge, smoothing = _regression(design, scores), 0.03 * scores.std()
    for _ in range(30):
        above = scores - design @ edge
        edge = _regression(design, scores, np.where(above > 0, 1 - TAIL, TAIL) / (np.abs(above) + smoothing))
    return edge


def _tail(standardised: np.ndarray, impostors: Trials) -> tuple[float, float]:
    """Of all the resamplings of the speakers, that whose usual threshold is higher than most."""
    order = np.argsort(-standardised)
    ranked, tails = standardised[order], []
    for weights in impostors[order].resampled_weights():
        if total := weights.sum():
            last = int(np.searchsorted(np.cumsum(weights), _FAR_TAIL * total)) + 1
            tails.append([ranked[last - 1], np.average(ranked[:last], weights=weights[:last]) - ranked[last - 1]])
    tails.sort(key=lambda tail: tail_point(tail, FALSE_ACCEPTS))
    rank = int(_CONFIDENCE * len(tails))
    start, excess = np.mean(tails[rank - 5 : rank + 5], axis=0)
    return float(start), float(excess)
