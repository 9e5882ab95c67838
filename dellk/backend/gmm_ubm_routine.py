"""The compiled loop of GMM-UBM scoring.

Moving a Gaussian's mean changes its log-likelihood by a linear function of the frame, so a model costs one inner
product for each of a frame's chosen Gaussians.
"""

import math

import numpy as np
from numpy import ndarray

from dellk.native.compiler import compiled
from dellk.native.simd import exp, lane_sum, load, maximum, splat, store
from dellk.native.target import LANES


@compiled
def score_pairs(
    models: ndarray,
    means: ndarray,
    centre: ndarray,
    scale: ndarray,
    precisions: ndarray,
    frames: ndarray,
    gaussians: ndarray,
    log_posteriors: ndarray,
    starts: ndarray,
    rows: ndarray,
    columns: ndarray,
    scores: ndarray,
    slopes: ndarray,
    middle: ndarray,
    terms: ndarray,
    results: ndarray,
) -> int:
    """The mean log-likelihood ratio of each pair (`rows`, `columns`), which are sorted by row.

    Test i is `frames[starts[i] : starts[i + 1]]`, standardised rows [1, x, padding]. `gaussians` and `log_posteriors`
    are (frames, C). From `slopes` on is scratch.
    """
    block = terms.shape[1]
    for pair in range(len(rows)):
        if pair == 0 or rows[pair] != rows[pair - 1]:
            _linearise(models[rows[pair]], means, centre, scale, precisions, slopes, middle)
        start, end = starts[columns[pair]], starts[columns[pair] + 1]
        total = 0.0
        for first in range(start, end, block):
            count = min(block, end - first)
            for offset in range(count):
                frame = np.uint64(first + offset)
                for rank in range(len(terms)):
                    change = _dot(slopes, np.uint32(gaussians[frame, rank]), frames, frame)
                    terms[rank, offset] = log_posteriors[frame, rank] + change
            total += _sum_of_log_sums(terms, count, results)
        scores[pair] = total / (end - start)
    return 0


@compiled
def _dot(left: ndarray, left_row: int, right: ndarray, right_row: int) -> float:
    total = load(left, (left_row, 0)) * load(right, (right_row, 0))
    for column in range(LANES, left.shape[1], LANES):
        total += load(left, (left_row, column)) * load(right, (right_row, column))
    return lane_sum(total)


@compiled
def _linearise(
    model: ndarray,
    means: ndarray,
    centre: ndarray,
    scale: ndarray,
    precisions: ndarray,
    slopes: ndarray,
    middle: ndarray,
) -> None:
    """A Gaussian's gain on x is slope * (x - the midpoint of the two means); column 0 takes the constant."""
    halfway = middle[0, 1:]
    for gaussian in range(len(means)):
        adapted, prior, precision, slope = model[gaussian], means[gaussian], precisions[gaussian], slopes[gaussian, 1:]
        for axis in range(len(prior)):
            slope[axis] = (adapted[axis] - prior[axis]) * scale[axis] * precision[axis]
        for axis in range(len(prior)):
            halfway[axis] = (
                ((adapted[axis] - centre[axis]) + (prior[axis] - centre[axis])) * scale[axis] * np.float32(0.5)
            )
        slopes[gaussian, 0] = 0
        slopes[gaussian, 0] = -_dot(slopes, gaussian, middle, 0)


@compiled
def _sum_of_log_sums(terms: ndarray, count: int, results: ndarray) -> float:
    """The sum over `count` columns of log(sum(exp(column))), with one logarithm for them all."""
    for column in range(0, count, LANES):
        peak = load(terms, (0, column))
        for rank in range(1, len(terms)):
            peak = maximum(peak, load(terms, (rank, column)))
        total = splat(0)
        for rank in range(len(terms)):
            total += exp(load(terms, (rank, column)) - peak)
        store(results, (0, column), peak)
        store(results, (1, column), total)
    peaks, product = 0.0, 1.0
    for column in range(count):
        peaks += results[0, column]
        product *= results[1, column]
    return peaks + math.log(product)
