"""Where errors gather, and which audio does not sound like its speaker.

A trial counts for the group (a speaker, session or utterance) of each of its two sides. Each search takes the worst
group, sets its trials aside and looks again, so that the good groups that met a bad one are not blamed with it.
"""

from dataclasses import dataclass

import numpy as np

MAX_SUSPECTS = 20
_CHANCE = 1e-3  # of naming anything, among any number of groups, when trials are alike and independent
_MIN_FRACTION, _MIN_ODDS_RATIO = 0.2, 20  # real trials are neither, so a group must also matter and stand far out
_MIN_TRIALS = 3  # that can show audio to be another speaker's


@dataclass(frozen=True, eq=False)
class Grouping:
    """A group's number for the model and for the test of each trial."""

    names: list[str]
    of_model: np.ndarray
    of_test: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Grouping:
        return Grouping(self.names, self.of_model[rows], self.of_test[rows])

    def holds(self, group: int) -> np.ndarray:
        return (self.of_model == group) | (self.of_test == group)

    def totals(self, values: np.ndarray | None = None) -> np.ndarray:
        """Each group's number of trials, or sum of values. A trial within one group counts once."""
        apart = self.of_model != self.of_test
        other_side = np.bincount(self.of_test[apart], None if values is None else values[apart], len(self.names))
        return np.bincount(self.of_model, values, len(self.names)) + other_side


def concentrations(groups: Grouping, wrong: np.ndarray) -> list[int]:
    """The groups that hold far more errors than their trials explain, among trials of one class."""
    from scipy.special import bdtrc

    found: list[int] = []
    min_errors = _MIN_FRACTION * wrong.sum()
    while wrong.any() and (errors := groups[wrong].totals()).max() >= min_errors:
        trials = groups.totals()
        other_errors, other_trials = wrong.sum() - errors, len(wrong) - trials
        chance = bdtrc(errors - 1, int(wrong.sum()), trials / len(wrong))  # of so many errors or more
        stands_out = errors * (other_trials - other_errors) > _MIN_ODDS_RATIO * other_errors * (trials - errors)
        stands_out &= errors >= min_errors
        stands_out &= chance * np.count_nonzero(trials) < _CHANCE
        if not stands_out.any():
            break
        found.append(int(np.argmax(np.where(stands_out, errors * (errors / np.maximum(trials, 1)), -1))))
        rest = ~groups.holds(found[-1])
        groups, wrong = groups[rest], wrong[rest]
    return found


def mislabelled(groups: Grouping, scores: np.ndarray, ceiling: float) -> list[int]:
    """From target trials: groups whose mean score is under the ceiling, and an outlier among the groups."""
    from scipy.special import ndtri

    counts = groups.totals()
    means = groups.totals(scores)[counts > 0] / counts[counts > 0]
    centre, between, single = np.median(means), _spread(means), _spread(scores)
    min_z = -ndtri(_CHANCE / len(means))
    found: list[int] = []
    while len(found) < max(MAX_SUSPECTS, len(means) / 500) and len(scores):
        counts = groups.totals()
        means = groups.totals(scores) / np.maximum(counts, 1)
        lowest = centre - min_z * np.maximum(between, single / np.sqrt(np.maximum(counts, 1)))
        low = (counts > 0) & (means < np.minimum(lowest, ceiling))
        if not low.any():
            break
        found.append(int(np.argmax(np.where(low, (centre - means) * np.sqrt(counts), -np.inf))))
        rest = ~groups.holds(found[-1])
        groups, scores = groups[rest], scores[rest]
    return found


def closest_speaker(speakers: np.ndarray, scores: np.ndarray) -> tuple[int, float]:
    """Of the speakers that some nontarget trials meet, the one with the highest mean score, and that mean."""
    counts = np.bincount(speakers)
    enough = counts >= min(_MIN_TRIALS, int(counts.max()))
    means = np.where(enough, np.bincount(speakers, scores) / np.maximum(counts, 1), -np.inf)
    return int(means.argmax()), float(means.max())


def duplicate_speakers(speakers: Grouping, scores: np.ndarray, floor: float) -> list[tuple[int, int, int, float]]:
    """From nontarget trials: pairs of speakers whose mean score is over the floor, and an outlier among nontargets.

    Each is (speaker, speaker, trials, mean), the highest first.
    """
    from scipy.special import ndtri

    def pairs(sides: Grouping) -> np.ndarray:
        low, high = np.minimum(sides.of_model, sides.of_test), np.maximum(sides.of_model, sides.of_test)
        return low.astype(np.int64) * len(sides.names) + high

    candidates, high_scores = np.unique(pairs(speakers[scores > floor]), return_counts=True)
    candidates = candidates[high_scores > _MIN_TRIALS // 2]
    if not len(candidates):
        return []
    every = pairs(speakers)
    rows = np.isin(every, candidates)
    places = candidates.searchsorted(every[rows])
    counts = np.bincount(places)
    means = np.bincount(places, scores[rows]) / counts
    # Trials of one pair are far from independent, so many count for no more than a few.
    min_z = -ndtri(_CHANCE / min(len(speakers.names) ** 2, len(scores))) / _MIN_TRIALS**0.5
    floor = max(floor, scores.mean() + min_z * scores.std())
    chosen = [i for i in np.argsort(-means) if counts[i] >= _MIN_TRIALS and means[i] > floor]
    return [(*divmod(int(candidates[i]), len(speakers.names)), int(counts[i]), float(means[i])) for i in chosen]


def _spread(values: np.ndarray) -> float:
    """A standard deviation that outliers do not move."""
    return float(1.4826 * np.median(np.abs(values - np.median(values))))
