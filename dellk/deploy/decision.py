"""From a score to one of three answers."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from dellk.deploy.sound import Sound
from dellk.errors import DellkError
from dellk.scoring.curve import bayes_threshold
from dellk.scoring.trial_calibration import TAIL, TrialCalibration
from dellk.settings.deploy import FALSE_ACCEPTS
from dellk.settings.scoring import CostSettings

ACCEPT, REJECT, UNDECIDED = "accept", "reject", "undecided"
BAYES_THRESHOLD = bayes_threshold(CostSettings().operating_points[0])

UNKNOWN_PLACE = (
    "the model has no evidence for audio from this place; run dellk adapt on a few dozen recordings from here or, if "
    "they are like the training audio, give --familiar"
)
STRANGE_SOUND = (
    "the audio has more echo or noise than the model knows, and then impostors score high too; record again somewhere "
    "quieter, or run dellk adapt on a few dozen recordings like this one"
)


@dataclass(frozen=True)
class Verdict:
    score: float  # a natural log-likelihood ratio, if the verifier is calibrated
    accepted: bool
    threshold: float
    decision: str  # accept, reject or undecided
    reason: str  # why it is undecided, and the remedy
    system_score: float  # as the recipe's score files have it


@dataclass(frozen=True)
class Evidence:
    """What was measured on the audio of one place: the training data, or where the model was adapted."""

    calibration: TrialCalibration
    sound: Sound

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(TrialCalibration.from_json(stored["calibration"]), Sound.from_json(stored["sound"]))

    def threshold(self, sizes: np.ndarray, false_accepts: float | None = None, tries: int = 1) -> np.ndarray:
        """For an impostor who is tried against `tries` speakers. By default the ratio must favour the target too."""
        threshold = self.calibration.threshold(sizes, (false_accepts or FALSE_ACCEPTS) / tries)
        return np.maximum(threshold, 0) if false_accepts is None and self.calibration.knows_targets else threshold


def check_operating_point(threshold: float | None, false_accepts: float | None) -> None:
    if threshold is not None and false_accepts is not None:
        raise DellkError("give --threshold or --false-accepts, not both")
    if threshold is not None and math.isnan(threshold):
        raise DellkError("--threshold is not a number; give a score, such as 2.5")
    if false_accepts is not None and not 1e-9 <= false_accepts <= TAIL:
        raise DellkError(f"--false-accepts is {false_accepts:g}; give a share up to {TAIL:g}, such as 0.01 for 1%")


def sizes_of(enrolled: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """What a calibration knows of a trial, from the speech of its enrolment (files, 3) and of its test (3,)."""
    return np.array([enrolled[:, 0].sum(), len(enrolled), tested[0]])


def too_little(seconds: float, needed: float) -> str:
    """Empty if there is enough."""
    found = math.floor(10 * seconds + 1e-4) / 10
    problem = f"too little speech: {found:.1f} s, where {needed:g} s are needed; record more"
    return problem if seconds + 1e-5 < needed else ""


def decide(score: float, threshold: float, shortage: str, doubt: str) -> tuple[str, str]:
    """The decision and its reason. A `doubt` holds back only an accept, as it is impostors' scores that rise."""
    if shortage:
        return UNDECIDED, shortage
    if not score >= threshold:
        return REJECT, ""
    return (UNDECIDED, doubt) if doubt else (ACCEPT, "")
