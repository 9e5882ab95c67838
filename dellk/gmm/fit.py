"""Whether features are of the kind that a UBM was trained on, where no record says how either was made.

A trained mixture has the mean and variance of its training frames. Other speakers, rooms and noise move those a
little; another front end moves them in ways that they do not.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from dellk.errors import DellkError
from dellk.gmm.model import Gmm
from dellk.parallel import batched_by_cost

_MIN_FRAMES, _ENOUGH_FRAMES = 300, 10_000
_MAX_VARIANCE_RATIO = 8  # noise as loud as the speech gives 2.5
_MAX_DELTA_RATIO = 1.45  # other speech gives up to 1.2, and a window of 2 for one of 3 gives 2
_MAX_SHIFT = 3  # of a mean, in standard deviations


def fitting(gmm: Gmm, utterances: Iterable[tuple[str, np.ndarray]]) -> Iterator[tuple[str, np.ndarray]]:
    """The same (key, frames), once the first of them have together passed `require_fit`."""
    remaining = iter(utterances)
    first = next(batched_by_cost(remaining, lambda utterance: len(utterance[1]), _ENOUGH_FRAMES), [])
    if first:
        require_fit(gmm, np.concatenate([frames[:_ENOUGH_FRAMES] for _, frames in first]))
    yield from chain(first, remaining)


def require_fit(gmm: Gmm, frames: np.ndarray) -> None:
    """Refuse (frames, D) that plainly come from another front end. Too few frames to tell are let pass."""
    if len(frames) >= _MIN_FRAMES and (problem := _misfit(gmm, frames.astype(np.float64))):
        raise DellkError(
            f"the features do not fit the UBM: {problem}; make them as its training features were made. Kaldi's sid/ "
            "uses --delta-window=3, then --norm-vars=false --center=true --cmn-window=300 (see docs/kaldi.md)"
        )


def _misfit(gmm: Gmm, frames: np.ndarray) -> str | None:
    means = gmm.centre
    variances = gmm.weights @ (gmm.variances + (gmm.means - means) ** 2)
    ratios = np.maximum(frames.var(axis=0) / variances, 1e-30)
    typical = np.exp(np.median(np.abs(np.log(ratios))))
    if typical > _MAX_VARIANCE_RATIO:
        return f"their variances differ from its own by a factor of {typical:.0f}, as with another CMVN or lifter"

    # Without mean normalisation, gain and channel move a few columns far. With it, none moves.
    shifts = np.abs(frames.mean(axis=0) - means) / np.sqrt(variances)
    centred = (means**2 < variances).all()
    if (shifts.max() if centred else np.median(shifts)) > _MAX_SHIFT:
        return f"a column's mean is off by {shifts.max():.0f} standard deviations, as with another mean normalisation"

    # How much double deltas vary beside deltas depends on their window, and hardly on the speech.
    if len(variances) % 3 or len(variances) < 12:
        return None
    thirds = variances.reshape(3, -1)
    has_double_deltas = (thirds[1:] < thirds[:-1] / 2).all()
    _, deltas, doubles = ratios.reshape(3, -1)
    ratio = np.median(doubles / deltas)
    if has_double_deltas and abs(np.log(ratio)) > np.log(_MAX_DELTA_RATIO):
        return f"their double deltas vary {ratio:.1f} times as much as it expects, as with another --delta-window"
    return None
