"""Read the calibrations and the measures that version 2 stored."""

from dataclasses import replace
from typing import Any

import numpy as np

from dellk.deploy.calibration import RATES, Calibration, duration_measures, plane_of, saturation
from dellk.deploy.domain import Domain
from dellk.deploy.measures import ACOUSTIC_DIM, bare_measures
from dellk.scoring.calibration import Fusion, Quality
from dellk.stage import State

_SHAPES = {"impostor_mean": 7, "impostor_log_scale": 7, "separation": 7, "ratio": 4, "tail": 2, "least": 3, "most": 3}


def upgraded_measures(stored: np.ndarray) -> np.ndarray:
    """Of one file or several. Version 2 had three columns, of which the seconds of speech are still of use."""
    if stored.shape[-1] != 3:
        return stored.astype(float)
    return np.apply_along_axis(lambda row: bare_measures(float(row[0])), -1, stored)


def upgraded_calibration(evidence: dict[str, Any]) -> Calibration:
    stored = evidence["calibration"]
    origin = _linear(stored["origin"]) if stored["origin"] else None
    return replace(_linear(stored), domain=_domain(evidence["sound"]), origin=origin)


def _linear(stored: dict[str, Any]) -> Calibration:
    """Version 2 had curved regressions on the durations. These are the planes that follow them best."""
    state = State({}, {name: np.array(stored[name]) for name in _SHAPES})
    mean, log_scale, separation, ratio, tail, low, high = (
        state.array(name, length, dtype=float) for name, length in _SHAPES.items()
    )
    grid = np.meshgrid(*np.geomspace(np.clip(low, [2, 1, 2], high), high, 8).T)
    durations = np.stack(grid, axis=-1).reshape(-1, 3)
    enrolled, files, tested = durations[durations[:, 0] >= np.minimum(2 * durations[:, 1], high[0])].T
    measures = duration_measures(Quality(enrolled, files), Quality(tested))
    e, t, f = measures["enrolment"] - 0.6, measures["test"] - 0.6, measures["files"] / 2
    terms = np.column_stack([np.ones_like(e), e, t, e * t, f, f * t, f * e])

    # Impostors had a mean and a scale, and targets lay `distance` scales above them.
    centre, scale, distance = terms @ mean, np.exp(terms @ log_scale), np.clip(terms @ separation, 0.5, 6)
    gain = np.maximum(ratio[0] + ratio[1] * distance, 0.3) / scale  # of the ratio, for each unit of the score
    even = centre - (ratio[2] * distance**2 + ratio[3]) / gain  # the score whose ratio is 0
    lax, strict = (centre + scale * (tail[0] + tail[1] * np.log(0.04 / rate)) for rate in RATES)

    def plane(values: np.ndarray) -> Fusion:
        weights = np.linalg.lstsq(np.column_stack([*measures.values(), np.ones(len(values))]), values)[0]
        return plane_of(measures, weights[:-1], float(weights[-1]))

    slope = float(gain.mean())
    regression = replace(plane(-slope * even), weights=[slope])
    return Calibration(regression, plane(strict), [float(np.mean(lax - strict)), 0.0])


def _domain(sound: dict[str, Any]) -> Domain:
    """Version 2 knew the first two acoustic measures, and held back accepts two standard deviations below them."""
    state = State({}, {name: np.array(value) for name, value in sound.items()})
    lines, deviations = state.array("lines", 2, 2, dtype=float), state.array("deviations", 2, dtype=float)
    centre = lines[0] * saturation(8.0) + lines[1] + 2 * deviations  # values above the usual did no harm
    whitening = np.eye(ACOUSTIC_DIM, 2) / deviations
    return Domain(np.pad(centre, (0, ACOUSTIC_DIM - 2)), whitening, np.array([0, np.log(4.6), 0.05]), 40.0)
