"""Read the calibrations and the measures that format versions 2 and 3 stored.

Both knew which score one impostor in 200 reaches. The ratios are set so that this score is at the default threshold.
"""

from typing import Any

import numpy as np

from dellk.deploy.calibration import Calibration, saturation
from dellk.deploy.decision import DEFAULT_THRESHOLD
from dellk.deploy.domain import Domain
from dellk.deploy.measures import ACOUSTIC_DIM
from dellk.scoring.calibration import Fusion
from dellk.stage import State

_ADDED_NOVELTY = 0.75  # these domains know no faults' directions, so they must end sooner
_RATIO_OF_A_DECADE = 2.0  # between the thresholds for one impostor in 20 and in 200


def upgraded_measures(stored: np.ndarray) -> np.ndarray:
    """Of one file or several. Version 2 had three columns, of which the seconds of speech are still of use."""
    return stored * [1, 0, 0] + [0, 1, 0] if stored.shape[-1] == 3 else stored.astype(float)


def upgraded_calibration(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Calibration | None:
    if stored := header.get("calibration"):
        (lax, strict), trend, adapted = stored["quantiles"], stored["impostors"]["quality"], stored["adapted"]
        weight, low, high = np.maximum(trend.pop("enrolment"), trend.pop("test")).tolist()
        trend["durations"] = [weight, 2 * low, 2 * high]
    elif stored := header.get("evidence"):
        # Version 2 did not tell an adapted model from one that was exported with --familiar.
        (lax, strict), trend, adapted = _highest_impostors(stored["calibration"]), {}, header.get("familiar") is True
        arrays = _domain_arrays(stored["sound"])
    else:
        return None
    slope = _RATIO_OF_A_DECADE / (strict - lax)
    quality = {name: [-slope * weight, *limits] for name, (weight, *limits) in trend.items()}
    domain = None
    if "whitening" in arrays:
        domain = Domain.from_state(State({}, arrays | {"faults": arrays["whitening"][:0]}))
        domain.usual[1] -= _ADDED_NOVELTY * domain.usual[2]
    return Calibration(Fusion([slope], DEFAULT_THRESHOLD - slope * strict, quality), None, domain, adapted)


def _highest_impostors(stored: dict[str, Any]) -> np.ndarray:
    """The scores of one impostor in 20 and in 200, at the durations where version 2 had them highest."""
    enrolled, tested = saturation(np.array([[2, 2, 45, 45], [2, 45, 2, 45]]).clip(max=stored["most"][2])) - 0.6
    terms = np.array([np.ones(4), enrolled, tested, enrolled * tested])
    centre, scale = stored["impostor_mean"][:4] @ terms, np.exp(stored["impostor_log_scale"][:4] @ terms)
    scales_above = stored["tail"][0] + stored["tail"][1] * np.log(0.04 / np.array([[0.05], [0.005]]))
    return np.max(centre + scale * scales_above, axis=1)


def _domain_arrays(sound: dict[str, Any]) -> dict[str, np.ndarray]:
    """Version 2 knew the first two acoustic measures, and held back accepts two standard deviations below them."""
    deviations = np.array(sound["deviations"])
    centre = np.dot([saturation(8.0), 1], sound["lines"]) + 2 * deviations  # values above the usual did no harm
    return {
        "mean": np.pad(centre, (0, ACOUSTIC_DIM - 2)),
        "whitening": np.eye(ACOUSTIC_DIM, 2) / deviations,
        "usual": np.array([0, np.log(4.6), 0.05]),
    }
