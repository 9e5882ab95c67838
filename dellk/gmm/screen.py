"""A tied mixture rounded to bytes, whose rough scores tell which Gaussians are worth scoring in float32.

A standardised frame z scores c + z . w on a Gaussian. Column d of z is rounded to a step a[d], and of w to a step
b[d], with a[d] * b[d] the same `unit` for all d. A rough score is then a sum of products of bytes, in that unit.
"""

import numpy as np

from dellk.gmm.posterior_arguments import Screen
from dellk.native.target import LANES, round_up

_LARGEST_WEIGHT, _LARGEST_FRAME = 64, 127  # in steps
_SPAN = 65_000  # of the scores, in units: what an int16 holds, less room for rounding
_RADIUS = 2.0  # of the frames that are screened, as a multiple of a typical frame's
# The standard deviation of a typical rough score, beyond which a screen passes too many Gaussians to pay.
_MAX_NOISE = 0.8

NO_SCREEN = Screen(np.zeros((0, 1), np.int16), np.zeros(0, np.float32), np.zeros(0, np.float32), 0.0, 0.0, 0.0)


def screen_for(weights: np.ndarray, linear_form: np.ndarray) -> Screen:
    """From the weights (M,) and rows [c, w] (M, 1 + D). Each w is also a standardised mean, of variance 1."""
    constants, slopes = linear_form[:, 0].astype(np.float64), linear_form[:, 1:]
    squares = 1 + weights @ slopes**2  # (D,) a frame's mean z*z
    extremes = np.abs(slopes).max(axis=0)
    radius = _RADIUS * squares.sum() ** 0.5

    def score_range(rows: np.ndarray) -> tuple[float, float]:
        """No frame within the radius scores outside it, by the Cauchy-Schwarz inequality."""
        reach = radius * np.linalg.norm(rows, axis=1)
        return (constants - reach).min(), (constants + reach).max()

    # The unit must let an int16 hold every score, and a byte hold a frame that is somewhat beyond the furthest mean.
    unit = max(
        1.05 * np.ptp(score_range(slopes)) / _SPAN,
        (extremes * (extremes + 2)).max() / (_LARGEST_WEIGHT * _LARGEST_FRAME),
        ((extremes.max() + 4) / _LARGEST_FRAME) ** 2 / 2,
    )
    weight_steps = np.maximum(extremes / _LARGEST_WEIGHT, unit**0.5)
    frame_steps = unit / weight_steps
    # Rounding to a step adds a variance of step**2 / 12, and the Gaussians that matter have w close to z.
    noise = (squares @ (weight_steps**2 + frame_steps**2) / 12) ** 0.5
    rounded = np.rint(slopes / weight_steps.astype(np.float32))
    low, high = score_range(rounded * weight_steps)
    if noise > _MAX_NOISE or high - low > _SPAN * unit:
        return NO_SCREEN

    octets = np.zeros((len(slopes), round_up(2 + len(extremes), 16)), np.int8)
    octets[:, 2 : 2 + len(extremes)] = rounded
    words = octets.view(np.int16)
    # A frame's bytes are stored plus 128, which the constant takes off again. It may wrap around, as the sums do.
    words[:, 0] = (np.rint((constants - (low + high) / 2) / unit) - 128 * rounded.sum(axis=1)).astype(np.int64)
    padding = [(0, 0), (0, -len(extremes) % LANES)]
    steps, steps_per_one = np.pad([frame_steps, 1 / frame_steps], padding).astype(np.float32)
    return Screen(words, steps, steps_per_one, float(unit), float(radius), float(noise))
