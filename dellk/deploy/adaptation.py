"""Calibrate a verifier's decisions on a few dozen in-domain speakers."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from dellk.corpus.grouping import grouped
from dellk.deploy.audio import Audio, opened
from dellk.deploy.calibration import Calibration, ScoredTrials
from dellk.deploy.calibration_trials import CalibrationTrials, trials_of
from dellk.deploy.clustering import clusters
from dellk.deploy.networks import built_in_calibration
from dellk.deploy.speaker_audio import SIDE_SECONDS, SpeakerAudio, session_samples
from dellk.deploy.verifier import Verifier
from dellk.errors import DellkError
from dellk.parallel import ordered_map

MIN_SPEAKERS = 15
MAX_SPEAKERS, MAX_UNLABELLED_FILES = 100, 300  # more would cost time, and hardly move the threshold

_SAME_SPEAKER = 3.1  # standard deviations above the usual impostor; any lower would merge the impostors who matter
_NEARLY = 0.7  # of the way from the usual score between speakers to a speaker's own
_BANDS = ((0, 5), (5, 15), (15, None))  # seconds of speech on a trial's shorter side
_SPLITS = 12
_MIN_PAIRS = 5  # of speakers, for a rate to be reported


@dataclass(frozen=True)
class ErrorRates:
    """At the default threshold, on held-out speakers: each rate, and the upper end of its 90% interval."""

    seconds: tuple[float, float | None]
    false_accepts: tuple[float, float]
    false_rejects: tuple[float, float] | None  # known only from labelled speakers with several sessions


@dataclass(frozen=True, eq=False)
class Adaptation:
    verifier: Verifier
    speakers: int
    rates: list[ErrorRates]


def adapt(
    verifier: Verifier, recordings: Sequence[Audio], speakers: Sequence[str] | None = None, threads: int = 1
) -> Adaptation:
    """`speakers` labels each file. Without it, files that sound like one speaker are taken for one."""
    if speakers is not None and len(speakers) != len(recordings):
        raise DellkError(f"there are {len(speakers)} labels for {len(recordings)} files; give one for each")

    def read(audio: Audio) -> np.ndarray:
        with opened(audio, verifier.sample_rate) as (blocks, rate):
            return session_samples(verifier, blocks, rate, check=True)

    if speakers is None:
        spread = recordings[:: len(recordings) // (MAX_UNLABELLED_FILES + 1) + 1]
        return adapt_unlabelled(verifier, list(ordered_map(read, spread, threads)), threads)
    groups = list(grouped(zip(speakers, recordings, strict=True)).values())[:MAX_SPEAKERS]
    return adapt_labelled(verifier, (SpeakerAudio([read(audio) for audio in files]) for files in groups), threads)


def adapt_unlabelled(verifier: Verifier, files: list[np.ndarray], threads: int) -> Adaptation:
    """From samples at the verifier's rate."""
    _require_speakers(len(files), f"the number of files is {len(files)}")
    guesses = _guessed_speakers(verifier, files, threads)
    speakers = list(grouped(zip(guesses, files, strict=True)).values())
    _require_speakers(len(speakers), f"the {len(files)} files sound like {len(speakers)} speaker(s)")
    return adapt_labelled(verifier, map(SpeakerAudio, speakers[:MAX_SPEAKERS]), threads, guessed=True)


def adapt_labelled(
    verifier: Verifier, speakers: Iterable[SpeakerAudio], threads: int, guessed: bool = False
) -> Adaptation:
    built_in = built_in_calibration(verifier)
    trials = trials_of(verifier, speakers, SIDE_SECONDS, threads, degrade=not built_in)
    count, distinct = len(set(trials.owners)), _distinct_speakers(trials)
    _require_speakers(distinct, f"to this model, the {count} speakers with usable speech sound like {distinct}")
    # A few dozen people cannot improve on a built-in calibration, but can show that their impostors score higher.
    calibration, scored = (built_in, trials.measured([built_in] * len(trials.owners))) if built_in else trials.fit()
    refit = calibration.made_safe_for if built_in else calibration.refitted
    adapted = replace(verifier, calibration=replace(refit(scored), adapted=True), familiar=True)
    rates = held_out_rates(scored, refit, knows_targets=trials.crosses_sessions and not guessed)
    return Adaptation(adapted, distinct if guessed else count, rates)


def _require_speakers(count: int, finding: str) -> None:
    if count < MIN_SPEAKERS:
        raise DellkError(
            f"{finding}, and a safe threshold takes at least {MIN_SPEAKERS} people; add other people's audio, and best "
            "have 30 or more"
        )


def _guessed_speakers(verifier: Verifier, files: list[np.ndarray], threads: int) -> np.ndarray:
    """A speaker who is split in two counts as a strong impostor, which errs on the safe side."""
    rate = verifier.sample_rate
    embeddings = list(ordered_map(lambda samples: verifier.embed_samples(samples, rate), files, threads))
    scores = verifier.scores([[embedding] for embedding in embeddings], embeddings)
    scores = (scores + scores.T) / 2
    median, upper = np.quantile(scores[np.triu_indices(len(files), 1)], [0.5, 0.75])
    return clusters(scores, median + _SAME_SPEAKER * (upper - median) / 0.6745).argmax(axis=0)


def _distinct_speakers(trials: CalibrationTrials) -> int:
    """Speakers count once if they score against each other nearly as speakers do against themselves."""
    means = trials.pair_means
    assert means is not None
    same, usual = np.median(means.diagonal()), np.median(means)
    return len(clusters(means, float(usual + _NEARLY * (same - usual))))


def held_out_rates(
    trials: ScoredTrials, fit: Callable[[ScoredTrials], Calibration], knows_targets: bool
) -> list[ErrorRates]:
    """Again and again, two thirds of the speakers give the calibration for the trials among the others."""
    random, count = np.random.default_rng(0), trials.speakers.max() + 1
    passed, tried = np.zeros((2, len(trials.scores)))
    for _ in range(_SPLITS):
        is_held_out = (random.permutation(count) < count / 3)[trials.speakers]
        rows = is_held_out.all(axis=1) & ~trials.is_degraded
        with suppress(DellkError):  # a split may leave too few trials
            passed[rows] += fit(trials[~is_held_out.any(axis=1)]).accepts(trials[rows])
            tried[rows] += 1
    pass_rates = passed / np.maximum(tried, 1)
    shorter = np.minimum(trials.enrolled.seconds, trials.tested.seconds)
    rates = []
    for low, high in _BANDS:
        in_band = (tried > 0) & (low <= shorter) & (shorter < (high or np.inf))
        impostors, targets = in_band & ~trials.is_target, in_band & trials.is_target
        if false_accepts := _rate(pass_rates[impostors], trials[impostors]):
            false_rejects = _rate(1 - pass_rates[targets], trials[targets]) if knows_targets else None
            rates.append(ErrorRates((low, high), false_accepts, false_rejects))
    return rates


def _rate(errors: np.ndarray, trials: ScoredTrials) -> tuple[float, float] | None:
    from scipy.special import betaincinv  # slow to import

    if (pairs := len(np.unique(np.sort(trials.speakers), axis=0))) < _MIN_PAIRS:
        return None
    # The trials of one pair of speakers rise and fall together, so each pair counts once in this exact binomial bound.
    wrong = errors.mean() * pairs
    return float(errors.mean()), float(betaincinv(wrong + 1, pairs - wrong + 1e-9, 0.95))
