"""The compiled loops of the back end."""

import numpy as np
from numpy import ndarray

from dellk.native.compiler import compiled
from dellk.native.simd import first_at_least, largest_lane, load, maximum, splat, store
from dellk.native.target import LANES

BARRED = np.float32(-1e30)  # added to a candidate, it keeps that one from being the largest
_TOLERANCE = 1e-4  # on the optimality gap, in units of the margin
_MAX_STEPS = 20_000_000


@compiled
def solve_dual(
    gram: ndarray,
    cross: ndarray,
    positive_gram: ndarray,
    diagonal: ndarray,
    low: ndarray,
    high: ndarray,
    coefficients: ndarray,
    gradient: ndarray,
    bias: ndarray,
    work: ndarray,
) -> int:
    """The SVM of eq. 17 by sequential minimal optimisation, with second-order choice of the pair.

    For N negatives and P positives the kernel matrix K is
    [[gram (N, N), cross.T], [cross (P, N), positive_gram (P, P)]].
    The vectors have N + P entries, padded to whole LANES with low = high = 0, and `work` is five such rows of zeros.
    `diagonal` is K's. `coefficients` c are alpha * y: they start at 0, stay between `low` and `high`, and sum to 0.

    The dual to maximise is y . c - c K c / 2, so `gradient` is y - K c, and starts as y. To keep the sum, a step raises
    one coefficient and lowers another by as much. Returns 0 if it did not converge.
    """
    can_rise, can_fall, first_row, second_row, merit = work[0], work[1], work[2], work[3], work[4]
    size = len(gradient)
    for index in range(size):
        _mark(index, coefficients, low, high, can_rise, can_fall)
    step = np.float32(0)
    for _ in range(_MAX_STEPS):
        # One pass applies the last step to the gradient, and finds its largest entry among the coefficients that can
        # rise (top) and its smallest among those that can fall (bottom).
        tops, bottoms = splat(BARRED), splat(BARRED)
        for at in range(0, size, LANES):
            slope = load(gradient, (at,)) - (load(first_row, (at,)) - load(second_row, (at,))) * step
            store(gradient, (at,), slope)
            store(merit, (at,), slope + load(can_rise, (at,)))
            tops, bottoms = maximum(tops, load(merit, (at,))), maximum(bottoms, load(can_fall, (at,)) - slope)
        top, bottom = largest_lane(tops), -largest_lane(bottoms)
        if top - bottom < _TOLERANCE:  # no pair gains; a coefficient between its bounds has the bias as its gradient
            bias[0] = (top + bottom) / 2
            return 1
        first = _find(merit, top)
        _kernel_row(gram, cross, positive_gram, first, first_row)
        # Moving t from j to `first` gains gap t - curvature t**2 / 2, where gap = top - gradient[j] and curvature is
        # their squared distance. That peaks at t = gap / curvature, so the best j has the largest gap**2 / curvature.
        tops = splat(0)
        for at in range(0, size, LANES):
            gap = maximum(top - load(gradient, (at,)) + load(can_fall, (at,)), 0)
            curvature = maximum(load(diagonal, (at,)) + diagonal[first] - load(first_row, (at,)) * 2, 1e-6)
            store(merit, (at,), gap * gap / curvature)
            tops = maximum(tops, load(merit, (at,)))
        second = _find(merit, largest_lane(tops))
        _kernel_row(gram, cross, positive_gram, second, second_row)
        ideal = (top - gradient[second]) / max(diagonal[first] + diagonal[second] - 2 * first_row[second], 1e-6)
        room_above, room_below = high[first] - coefficients[first], coefficients[second] - low[second]
        change = min(ideal, room_above, room_below)
        # A coefficient that reaches its bound is set to it, because rounding could leave it a hair inside.
        coefficients[first] = high[first] if change == room_above else coefficients[first] + change
        coefficients[second] = low[second] if change == room_below else coefficients[second] - change
        _mark(first, coefficients, low, high, can_rise, can_fall)
        _mark(second, coefficients, low, high, can_rise, can_fall)
        step = np.float32(change)
    return 0


@compiled
def _mark(index: int, coefficients: ndarray, low: ndarray, high: ndarray, can_rise: ndarray, can_fall: ndarray) -> None:
    can_rise[index] = 0 if coefficients[index] < high[index] else BARRED
    can_fall[index] = 0 if coefficients[index] > low[index] else BARRED


@compiled
def _find(values: ndarray, largest: float) -> int:
    """The first index that holds `largest`."""
    for at in range(0, len(values), LANES):
        lane = first_at_least(largest, load(values, (at,)))
        if lane < LANES:
            return at + lane
    return 0


@compiled
def _kernel_row(gram: ndarray, cross: ndarray, positive_gram: ndarray, index: int, out: ndarray) -> None:
    """out = K[index], put together from the three blocks."""
    count = len(gram)
    source = gram[index] if index < count else cross[index - count]
    for column in range(count):
        out[column] = source[column]
    for positive in range(len(positive_gram)):
        out[count + positive] = cross[positive, index] if index < count else positive_gram[index - count, positive]
