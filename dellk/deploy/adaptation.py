"""Fit a verifier's decisions to a place, from a few dozen of its recordings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dellk.deploy.decision import Evidence
from dellk.deploy.rehearsal import SAME_SPEAKER, SIDE_SECONDS, Cuts, Voice, cut_all, evidence_of, rehearse
from dellk.deploy.verifier import Audio, Verifier
from dellk.errors import DellkError
from dellk.frontend.features import mono
from dellk.frontend.resample import resampled
from dellk.parallel import ordered_map
from dellk.scoring.trial_calibration import Trials

FEWEST_SPEAKERS = 15
MOST_SPEAKERS, MOST_UNLABELLED = 100, 300  # more would cost time, and hardly move the threshold

_BANDS = ((0, 5), (5, 15), (15, None))  # seconds of speech on a trial's shorter side


@dataclass(frozen=True)
class ErrorRates:
    """At the default threshold: each share, and the upper end of its 90% interval."""

    seconds: tuple[float, float | None]
    false_accepts: tuple[float, float]
    false_rejects: tuple[float, float] | None  # known only from labelled speakers with several recordings


@dataclass(frozen=True, eq=False)
class Adaptation:
    verifier: Verifier
    speakers: int
    rates: list[ErrorRates]


def adapt(
    verifier: Verifier, recordings: Sequence[Audio], speakers: Sequence[str] | None = None, threads: int = 1
) -> Adaptation:
    """`speakers` names each recording's. Without it, recordings that sound like one speaker are taken for one."""
    if speakers is not None and len(speakers) != len(recordings):
        raise DellkError(f"there are {len(speakers)} names for {len(recordings)} recordings; give one for each")
    if speakers is None:
        recordings = recordings[:: len(recordings) // (MOST_UNLABELLED + 1) + 1]
    samples = [beginning([mono(own)], rate, verifier) for own, rate in recordings]
    groups: dict[object, list[np.ndarray]] = {}
    names = _guessed_speakers(verifier, samples, threads) if speakers is None else speakers
    for name, own in zip(names, samples, strict=True):
        groups.setdefault(name, []).append(own)
    voices = [Voice(own) for own in groups.values()][:MOST_SPEAKERS]
    return adapt_to(verifier, cut_all(verifier, voices, threads), labelled=speakers is not None)


def adapt_to(verifier: Verifier, speakers: Sequence[Cuts], labelled: bool = True) -> Adaptation:
    _require_speakers(len(speakers), "" if labelled else "what sounds like ")
    known = verifier.evidence.calibration if verifier.evidence else None
    evidence, trials = evidence_of([rehearse(verifier, speakers)], known and (known.origin or known), labelled)
    rates = [found for band in _BANDS if (found := _error_rates(evidence, trials, band))]
    return Adaptation(replace(verifier, evidence=evidence, familiar=True), len(speakers), rates)


def beginning(blocks: Iterable[np.ndarray], rate: float, verifier: Verifier) -> np.ndarray:
    """As much of a recording as can be used, at the verifier's sample rate."""
    kept, room = [np.zeros(0, np.float32)], int(2 * SIDE_SECONDS * verifier.sample_rate)
    for block in resampled(blocks, rate, verifier.sample_rate):
        kept.append(block[:room])
        room -= len(kept[-1])
    return np.concatenate(kept)


def _require_speakers(count: int, wording: str) -> None:
    if count < FEWEST_SPEAKERS:
        raise DellkError(
            f"there is usable speech of {wording}{count} speaker{'s' * (count != 1)}, and a safe threshold takes at "
            f"least {FEWEST_SPEAKERS}; add other people's recordings, best 30 or more"
        )


def _guessed_speakers(verifier: Verifier, samples: list[np.ndarray], threads: int) -> list[int]:
    """Average-linkage clusters. A speaker who is split counts as a strong impostor, which errs on the safe side."""
    from scipy.cluster.hierarchy import fcluster, linkage

    _require_speakers(len(samples), "at most ")
    heard = list(ordered_map(lambda own: verifier.hear((own, verifier.sample_rate)), samples, threads))
    scores = verifier.scores(verifier.models([[one] for one in heard]), heard)
    pairs = (scores + scores.T)[np.triu_indices(len(heard), 1)]
    median, upper = np.quantile(pairs, [0.5, 0.75])
    limit = median + SAME_SPEAKER * (upper - median) / 0.6745
    return list(fcluster(linkage(pairs.max() - pairs, "average"), max(pairs.max() - limit, 0), "distance"))


def _error_rates(evidence: Evidence, trials: Trials, band: tuple[float, float | None]) -> ErrorRates | None:
    shorter = trials.sizes[:, [0, 2]].min(axis=1)
    trials = trials[(band[0] <= shorter) & (shorter < (band[1] or np.inf))]
    passes = evidence.calibration.llr(trials.scores, trials.sizes) >= evidence.threshold(trials.sizes)

    def share(errors: np.ndarray, among: np.ndarray) -> tuple[float, float] | None:
        own = trials[among]
        if (pairs := len(np.unique(np.sort(own.speakers), axis=0))) < 5:
            return None
        shares = [errors[among] @ weights / weights.sum() for weights in own.resampled_weights() if weights.any()]
        # Resampling cannot show errors that never happened; the rule of three bounds those.
        return float(errors[among].mean()), max(float(np.quantile(shares, 0.95)), min(3 / pairs, 1))

    misses = share(~passes, trials.is_target) if evidence.calibration.knows_targets else None
    return ErrorRates(band, found, misses) if (found := share(passes, ~trials.is_target)) else None
