"""Where errors gather, and which recordings do not sound like their speaker.

Every trial has two sides, and counts for the speaker and the recording of each. So that the sound recordings that met
a bad one are not blamed with it, each search takes the worst, sets its trials aside, and looks again.
"""

from dataclasses import dataclass

import numpy as np

MOST_SUSPECTS = 20
_CHANCE = 1e-3  # of naming anything, among any number of groups, when trials are alike and independent
_LEAST_SHARE, _LEAST_ODDS_RATIO = 0.2, 20  # real trials are neither, so a group must also matter and stand far out
_FEWEST_TRIALS = 3  # that can show a recording to be another speaker's


@dataclass(frozen=True, eq=False)
class Grouping:
    """A group's number for the model and for the test of each trial."""

    names: list[str]
    of_model: np.ndarray
    of_test: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Grouping":
        return Grouping(self.names, self.of_model[rows], self.of_test[rows])

    def holds(self, group: int) -> np.ndarray:
        return np.asarray((self.of_model == group) | (self.of_test == group))

    def totals(self, values: np.ndarray | None = None) -> np.ndarray:
        """Each group's number of trials, or sum of values. A trial within one group counts once."""
        apart = self.of_model != self.of_test
        other_side = np.bincount(self.of_test[apart], None if values is None else values[apart], len(self.names))
        return np.asarray(np.bincount(self.of_model, values, len(self.names)) + other_side)


def concentrations(groups: Grouping, wrong: np.ndarray) -> list[int]:
    """The groups that hold far more than their share of the errors, among trials of one class."""
    from scipy.special import bdtrc

    found: list[int] = []
    fewest = _LEAST_SHARE * wrong.sum()
    while wrong.any() and (errors := groups[wrong].totals()).max() >= fewest:
        trials = groups.totals()
        other_errors, other_trials = wrong.sum() - errors, len(wrong) - trials
        chance = bdtrc(errors - 1, int(wrong.sum()), trials / len(wrong))  # of so many errors or more
        stands_out = errors * (other_trials - other_errors) > _LEAST_ODDS_RATIO * other_errors * (trials - errors)
        stands_out &= errors >= fewest
        stands_out &= chance * np.count_nonzero(trials) < _CHANCE
        if not stands_out.any():
            break
        found.append(int(np.argmax(np.where(stands_out, errors * (errors / np.maximum(trials, 1)), -1))))
        rest = ~groups.holds(found[-1])
        groups, wrong = groups[rest], wrong[rest]
    return found


def strangers(recordings: Grouping, scores: np.ndarray, ceiling: float) -> list[int]:
    """From target trials: recordings whose mean score is under the ceiling, and an outlier among the recordings."""
    from scipy.special import ndtri

    counts = recordings.totals()
    means = recordings.totals(scores)[counts > 0] / counts[counts > 0]
    centre, between, single = np.median(means), _spread(means), _spread(scores)
    deviations = -ndtri(_CHANCE / len(means))
    found: list[int] = []
    while len(found) < MOST_SUSPECTS and len(scores):
        counts = recordings.totals()
        means = recordings.totals(scores) / np.maximum(counts, 1)
        lowest = centre - deviations * np.maximum(between, single / np.sqrt(np.maximum(counts, 1)))
        low = (counts > 0) & (means < np.minimum(lowest, ceiling))
        if not low.any():
            break
        found.append(int(np.argmax(np.where(low, (centre - means) * np.sqrt(counts), -np.inf))))
        rest = ~recordings.holds(found[-1])
        recordings, scores = recordings[rest], scores[rest]
    return found


def closest_speaker(recording: int, recordings: Grouping, speakers: Grouping, scores: np.ndarray) -> tuple[int, float]:
    """From nontarget trials: the speaker with the highest mean score against the recording, or -1, and that mean."""
    rows = np.flatnonzero(recordings.holds(recording))
    if not len(rows):
        return -1, -np.inf
    others = np.where(recordings.of_test[rows] == recording, speakers.of_model[rows], speakers.of_test[rows])
    counts = np.bincount(others)
    enough = counts >= min(_FEWEST_TRIALS, counts.max())
    means = np.where(enough, np.bincount(others, scores[rows]) / np.maximum(counts, 1), -np.inf)
    return int(means.argmax()), float(means.max())


def namesakes(speakers: Grouping, scores: np.ndarray, floor: float) -> list[tuple[int, int, int, float]]:
    """From nontarget trials: pairs of speakers whose mean score is over the floor, and an outlier among nontargets.

    Each is (speaker, speaker, trials, mean), the highest first.
    """
    from scipy.special import ndtri

    def pairs(some: Grouping) -> np.ndarray:
        low, high = np.minimum(some.of_model, some.of_test), np.maximum(some.of_model, some.of_test)
        return np.asarray(low.astype(np.int64) * len(some.names) + high)

    candidates, high_scores = np.unique(pairs(speakers[scores > floor]), return_counts=True)
    candidates = candidates[high_scores > _FEWEST_TRIALS // 2]
    if not len(candidates):
        return []
    every = pairs(speakers)
    rows = np.flatnonzero(np.isin(every, candidates))
    places = np.searchsorted(candidates, every[rows])
    counts = np.bincount(places)
    means = np.bincount(places, scores[rows]) / counts
    # Trials of one pair are far from independent, so many count for no more than a few.
    least = (
        scores.mean() - ndtri(_CHANCE / min(len(speakers.names) ** 2, len(scores))) * scores.std() / _FEWEST_TRIALS**0.5
    )
    chosen = [i for i in np.argsort(-means) if counts[i] >= _FEWEST_TRIALS and means[i] > max(floor, least)]
    return [(*divmod(int(candidates[i]), len(speakers.names)), int(counts[i]), float(means[i])) for i in chosen]


def _spread(values: np.ndarray) -> float:
    """A standard deviation that outliers do not move."""
    return float(1.4826 * np.median(np.abs(values - np.median(values))))
