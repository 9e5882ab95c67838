"""Choose subsystems and their weights by their scores on held-out speakers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dellk.scoring.calibration import Fusion, train_fusion
from dellk.scoring.curve import ErrorCurve, default_cost
from dellk.settings.scoring import CostSettings
from dellk.training.tryouts import BackEnd

_MOST_VOTES = 24
_FOR_COPIES = 1.05  # they guard against rooms that the folds lack, so they go only if they cost more than this
_AS_GOOD = 1.15  # a few dozen speakers cannot tell costs apart that are this close
_NEWCOMER = 0.005  # of the cost: what a subsystem must gain over more weight for one that is in already
_LEAST_GAIN = 0.003  # of the cost, for one more vote


@dataclass(frozen=True, eq=False)
class Candidate:
    extractor: str
    back_end: BackEnd
    scores: np.ndarray  # of the held-out trials
    cost: float
    stored_bytes: int
    kind: str = ""  # of the extractor

    @property
    def name(self) -> str:
        return f"{self.extractor}_{self.back_end.scorer}"


def cost(scores: np.ndarray, is_target: np.ndarray) -> float:
    """The mean of minCllr, which weighs all thresholds, and minDCF. A few mislabelled trials cannot dominate either."""
    curve, point = ErrorCurve.from_scores(scores, is_target), CostSettings().operating_points[0]
    return (curve.min_cllr() + curve.min_dcf(point) / default_cost(point)) / 2


def finalists(candidates: Sequence[Candidate], is_target: np.ndarray) -> list[Candidate]:
    """One back end for each extractor and scorer, the best first.

    Extractors of one kind share their NAP rank and copies, by the cost of their sum. A high rank adds noise to each
    alone, but that averages out in a fusion, and the nuisance that it removes does not.
    """
    groups: dict[str, dict[BackEnd, list[Candidate]]] = {}
    for one in candidates:
        group = one.kind if one.back_end.scorer == "cosine" and one.kind != "pooled" else one.name
        groups.setdefault(group, {}).setdefault(one.back_end, []).append(one)

    def rating(team: list[Candidate]) -> tuple[int, float]:
        together = cost(np.sum([one.scores for one in team], axis=0), is_target)
        return -len(team), together / (_FOR_COPIES if team[0].back_end.copies else 1)

    chosen = [one for teams in groups.values() for one in min(teams.values(), key=rating)]
    return sorted(chosen, key=lambda one: one.cost)


def choose_fusion(
    candidates: Sequence[Candidate], is_target: np.ndarray, most_bytes: float
) -> tuple[list[Candidate], Fusion]:
    """The members, and the weights that turn their scores into log-likelihood ratios.

    Those that are about as good as the best start with a vote. Each round gives one more to the candidate that
    lowers the cost of the mean most. Unlike a regression on all of them, this gives no negative weights, and few
    speakers cannot make it overfit much.
    """
    slopes = {one: max(train_fusion([one.scores], is_target).weights[0], 1e-6) for one in candidates}
    votes: Counter[Candidate] = Counter()
    for one in sorted(candidates, key=lambda one: one.cost):
        fits = one.stored_bytes + sum(other.stored_bytes for other in votes) <= most_bytes
        if not votes or (fits and one.cost <= _AS_GOOD * min(other.cost for other in votes)):
            votes[one] = 1
    total = Fusion([slopes[one] for one in votes])(one.scores for one in votes)
    best_votes, best_cost = votes.copy(), cost(total, is_target)
    for _ in range(_MOST_VOTES):
        room = most_bytes - sum(one.stored_bytes for one in votes)
        allowed = [one for one in candidates if one in votes or one.stored_bytes <= room]
        costs = [cost(total + slopes[one] * one.scores, is_target) for one in allowed]
        place = int(
            np.argmin([own * (1 + _NEWCOMER * (one not in votes)) for one, own in zip(allowed, costs, strict=True)])
        )
        winner = allowed[place]
        votes[winner] += 1
        total += slopes[winner] * winner.scores
        if costs[place] < best_cost * (1 - _LEAST_GAIN):
            best_votes, best_cost = votes.copy(), costs[place]
        elif votes.total() > best_votes.total() + 4:
            break
    members = list(best_votes)
    shares = [best_votes[one] * slopes[one] for one in members]
    calibration = train_fusion([Fusion(shares)(one.scores for one in members)], is_target)
    return members, Fusion([calibration.weights[0] * share for share in shares], calibration.offset)
