"""Read the calibrations and the measures that version 2 stored."""

from dataclasses import replace
from typing import Any

import numpy as np

from dellk.deploy.calibration import RATES, Calibration, duration_measures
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
    """Version 2 had curved regressions on the durations. This is the plane that follows their threshold best."""
    state = State({}, {name: np.array(stored[name]) for name in _SHAPES})
    mean, log_scale, separation, ratio, tail, low, high = (
        state.array(name, length, dtype=float) for name, length in _SHAPES.items()
    )
    durations = np.stack(np.meshgrid(*np.geomspace(np.clip(low, [2, 1, 2], high), high, 8).T), axis=-1).reshape(-1, 3)
    durations = durations[durations[:, 0] >= np.minimum(2 * durations[:, 1] - 1, high[0])]
    enrolled, tested = (_saturation(durations[:, column]) - 0.6 for column in (0, 2))
    files = np.log(durations[:, 1]) / 2
    terms = np.column_stack(
        [np.ones_like(files), enrolled, tested, enrolled * tested, files, files * tested, files * enrolled]
    )
    scale, distance = np.exp(terms @ log_scale), np.clip(terms @ separation, 0.5, 6)
    gain = np.maximum(ratio[0] + ratio[1] * distance, 0.3)  # of the ratio, for each standard deviation of impostors
    points = tail[0] + tail[1] * np.log(0.04 / np.array(RATES))
    quantiles = [float(np.mean(gain * point + ratio[2] * distance**2 + ratio[3])) for point in points]

    slope, thresholds = float(np.mean(gain / scale)), terms @ mean + scale * points[1]
    measures = duration_measures(Quality(durations[:, 0], durations[:, 1]), Quality(durations[:, 2]))
    design = np.column_stack([*measures.values(), np.ones(len(durations))])
    wanted, importance = quantiles[1] - slope * thresholds, np.ones(len(design))
    for _ in range(10):  # a threshold that is too low counts for more than one that is too high
        plane = np.linalg.lstsq(design * importance[:, None], wanted * importance)[0]
        importance = np.where(design @ plane > wanted, 2.5, 1)
    *weights, offset = plane.tolist()
    quality = {
        name: [weight, float(values.min()), float(values.max())]
        for weight, (name, values) in zip(weights, measures.items(), strict=True)
    }
    return Calibration(Fusion([slope], offset, quality), quantiles)


def _domain(sound: dict[str, Any]) -> Domain:
    """Version 2 knew the first two acoustic measures, and held back accepts two standard deviations below them."""
    state = State({}, {name: np.array(value) for name, value in sound.items()})
    lines, deviations = state.array("lines", 2, 2, dtype=float), state.array("deviations", 2, dtype=float)
    centre = lines[0] * _saturation(np.array(8.0)) + lines[1] + 2 * deviations  # values above the usual did no harm
    whitening = np.eye(ACOUSTIC_DIM, 2) / deviations
    return Domain(np.pad(centre, (0, ACOUSTIC_DIM - 2)), whitening, np.array([0, np.log(4.5), 0.05]), 20.0)


def _saturation(seconds: np.ndarray) -> np.ndarray:
    return np.sqrt(seconds / (seconds + 10))
