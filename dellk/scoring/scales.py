"""Whether several systems' scores can be averaged as they are."""

from collections.abc import Mapping
from itertools import permutations

import numpy as np

from dellk.errors import DellkError

_MIN_TRIALS = 10  # fewer show no scale
_MAX_TAIL_RATIO, _MAX_DEVIATION_RATIO = 3, 2
_OPPOSED = -0.5  # a correlation that two estimates of one similarity do not reach
_REMEDY = "learn weights with train-calibration and pass --calibration, or give --weights"


def require_one_scale(systems: Mapping[str, np.ndarray]) -> None:
    """Refuse systems, by name and on the same trials, of which one would drown or cancel another in a mean.

    A better system's scores vary more on the same scale, as its targets lie further out. So the lower tails, which hold
    only nontargets, must differ too.
    """
    names = list(systems)
    table = np.array(list(systems.values()))
    if table.shape[1] < _MIN_TRIALS:
        return
    table = table / max(np.abs(table).max(), 1e-300)  # so that huge scores have finite squares
    stds = table.std(axis=1)
    tails = np.ptp(np.quantile(table, [0.03, 0.33], axis=1), axis=0)
    for wide, narrow in permutations(np.flatnonzero(stds), 2):
        ratio = stds[wide] / stds[narrow]
        if ratio > _MAX_DEVIATION_RATIO and tails[wide] >= _MAX_TAIL_RATIO * tails[narrow]:
            raise DellkError(
                f"the scores have unlike scales: those of {names[wide]} vary {ratio:.1f} times as much as those of "
                f"{names[narrow]}, so their mean would all but ignore the second; normalise both with a cohort, "
                f"{_REMEDY}"
            )
        if np.corrcoef(table[wide], table[narrow])[0, 1] < _OPPOSED - 1 / np.sqrt(table.shape[1]):
            raise DellkError(
                f"the scores of {names[wide]} and {names[narrow]} run in opposite directions, as distances and "
                f"similarities do; {_REMEDY} with a negative one for the distances"
            )
