"""Read the calibrations and the measures that format versions 2 and 3 stored.

Both knew which score impostors reach, by the durations. The ratios are set so that this score is the threshold.
"""

import itertools
from typing import Any

import numpy as np

from dellk.deploy.calibration import Calibration, saturation
from dellk.deploy.decision import BAYES_THRESHOLD
from dellk.deploy.domain import Domain
from dellk.deploy.measures import ACOUSTIC_DIM
from dellk.scoring.calibration import Fusion
from dellk.stage import State


def upgraded_measures(stored: np.ndarray) -> np.ndarray:
    """Of one file or several. Version 2 had three columns, of which the seconds of speech are still of use."""
    if stored.shape[-1] != 3:
        return stored.astype(float)
    return stored * [1, 0, 0] + [0, 1, 0]


def upgraded_calibration(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Calibration | None:
    if stored := header.get("calibration"):
        domain = Domain.from_state(State({}, arrays)) if stored["domain"] else None
        trend, [slope] = Fusion(**stored["impostors"]), stored["regression"]["weights"]
        lax, strict = stored["quantiles"]
        return _calibration(trend, slope, lax, strict, domain, stored["adapted"])
    if stored := header.get("evidence"):
        # Version 2 did not tell an adapted model from one that was exported with --familiar.
        lax, strict = _highest_impostors(stored["calibration"])
        slope = BAYES_THRESHOLD / (strict - lax)
        return _calibration(Fusion([]), slope, lax, strict, _domain(stored["sound"]), header.get("familiar") is True)
    return None


def _calibration(
    trend: Fusion, slope: float, lax: float, strict: float, domain: Domain | None, adapted: bool
) -> Calibration:
    """One impostor in 20 scores `lax` above the trend, and one in 200 `strict`."""
    quality = {name: [-slope * weight, *limits] for name, (weight, *limits) in trend.quality.items()}
    regression = Fusion([slope], BAYES_THRESHOLD - slope * strict, quality)
    return Calibration(regression, [BAYES_THRESHOLD - slope * (strict - lax), BAYES_THRESHOLD], None, domain, adapted)


def _highest_impostors(stored: dict[str, Any]) -> list[float]:
    """`lax` and `strict` of version 2, at the durations where they are highest."""
    mean, log_scale, (tail, growth) = stored["impostor_mean"], stored["impostor_log_scale"], stored["tail"]
    ends = np.clip([[2, 1, 2], [45, 1, 45]], stored["least"], stored["most"])
    terms = []
    for enrolled, tested in itertools.product(*(saturation(ends[:, [0, 2]].T) - 0.6)):
        terms.append([1, enrolled, tested, enrolled * tested, 0, 0, 0])
    centre, scale = np.dot(terms, mean), np.exp(np.dot(terms, log_scale))
    return [float(np.max(centre + scale * (tail + growth * np.log(0.04 / rate)))) for rate in (0.05, 0.005)]


def _domain(sound: dict[str, Any]) -> Domain:
    """Version 2 knew the first two acoustic measures, and held back accepts two standard deviations below them."""
    state = State({}, {name: np.array(value) for name, value in sound.items()})
    lines, deviations = state.array("lines", 2, 2, dtype=float), state.array("deviations", 2, dtype=float)
    centre = lines[0] * saturation(8.0) + lines[1] + 2 * deviations  # values above the usual did no harm
    whitening = np.eye(ACOUSTIC_DIM, 2) / deviations
    return Domain(np.pad(centre, (0, ACOUSTIC_DIM - 2)), whitening, np.array([0, np.log(4.6), 0.05]))
