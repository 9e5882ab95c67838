"""The three answers, and the reasons for giving neither accept nor reject."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from dellk.errors import DellkError
from dellk.scoring.curve import bayes_threshold
from dellk.settings.deploy import FALSE_ACCEPTS
from dellk.settings.scoring import CostSettings

ACCEPT, REJECT, UNDECIDED = "accept", "reject", "undecided"
BAYES_THRESHOLD = bayes_threshold(CostSettings().operating_points[0])

NOT_ADAPTED = (
    "the score would pass, but the model has not been adapted to your audio; run dellk adapt on a few dozen of your "
    "files or, if they are like the training audio, give --familiar"
)
OUT_OF_DOMAIN = (
    "the score would pass, but the audio is clipped, or its room, noise or line is unlike those that the model was "
    "calibrated on, and then its impostors score high too; record again, or run dellk adapt on a few dozen "
    "files like this one"
)
SEVERAL_VOICES = "the audio has several voices; cut out the part in which one person speaks"
TIE = "two speakers of the gallery match about equally well; check whether they are one person, or record more"

_MAX_FALSE_ACCEPTS = 0.1


@dataclass(frozen=True)
class Verdict:
    """It is true only for an accept."""

    score: float  # a natural log-likelihood ratio, if the verifier is calibrated
    accepted: bool
    threshold: float
    decision: str  # accept, reject or undecided
    reason: str  # why it is undecided, and the remedy
    system_score: float  # as the recipe's score files have it

    def __bool__(self) -> bool:
        return self.accepted


def threshold_for(false_accepts: float) -> float:
    """The log-likelihood ratio that impostors reach at no more than this rate, however good the system is.

    Calibrated ratios of impostors that are Gaussian have a mean of -v / 2 and a variance of v. A threshold t is then at
    least sqrt(2 t) standard deviations above that mean, whatever v is.
    """
    return NormalDist().inv_cdf(false_accepts) ** 2 / 2


DEFAULT_THRESHOLD = threshold_for(FALSE_ACCEPTS)


def check_operating_point(threshold: float | None, false_accepts: float | None) -> None:
    if threshold is not None and false_accepts is not None:
        raise DellkError("give --threshold or --false-accepts, not both")
    if threshold is not None and math.isnan(threshold):
        raise DellkError("--threshold is not a number; give a score, such as 2.5")
    if false_accepts is not None and not 1e-9 <= false_accepts <= _MAX_FALSE_ACCEPTS:
        raise DellkError(
            f"--false-accepts is {false_accepts:g}; give a rate up to {_MAX_FALSE_ACCEPTS:g}, such as 0.01 for 1%"
        )


def too_little(seconds: float, needed: float) -> str:
    """Empty if there is enough speech."""
    found = math.floor(10 * seconds + 1e-4) / 10
    problem = f"there is too little speech: {found:.1f} s, where {needed:g} s are needed; record more"
    return problem if seconds + 1e-5 < needed else ""
