"""Choose subsystems and their weights by their scores on held-out speakers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dellk.scoring.calibration import Fusion, train_fusion
from dellk.scoring.curve import ErrorCurve
from dellk.system.tryouts import BackEnd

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

    @property
    def name(self) -> str:
        return f"{self.extractor}_{self.back_end.scorer}"


def cost(scores: np.ndarray, is_target: np.ndarray) -> float:
    """minCllr. It weighs all operating points, and a few mislabelled trials cannot dominate it."""
    return ErrorCurve.from_scores(scores, is_target).min_cllr()


def finalists(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The best back end of each extractor with each scorer, the best first."""
    best: dict[str, Candidate] = {}
    for candidate in sorted(candidates, key=lambda one: one.cost / (_FOR_COPIES if one.back_end.copies else 1)):
        best.setdefault(candidate.name, candidate)
    return list(best.values())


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
