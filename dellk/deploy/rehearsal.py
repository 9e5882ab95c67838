"""Trials of many sizes from a few speakers' audio, and the evidence that they give."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from dellk.deploy.decision import Evidence
from dellk.deploy.sound import Sound
from dellk.deploy.verifier import Heard, Verifier
from dellk.errors import DellkError
from dellk.parallel import ordered_map
from dellk.scoring.calibration import Quality, quality_measures
from dellk.scoring.trial_calibration import TrialCalibration, Trials, train_trial_calibration

SIDE_SECONDS = 45  # the most that is used of each of a speaker's two sides
FEWEST_SPEAKERS = 8  # with target trials across recordings
SAME_SPEAKER = 2.5  # deviations above the usual impostor

_PIECE_SECONDS = ((1.5, 8.0, SIDE_SECONDS), (1.5, 3.0, 6.0, 12.0, 30.0))  # on each side
_LEAST_FILE_SECONDS, _FILE_COUNTS = 1.8, (1, 3, 6, 12)
_BOTH_SIDES = 2
_AMPLE_SPEAKERS = 30
_MOST_IMPOSTOR_TRIALS = 60_000


@dataclass(frozen=True, eq=False)
class Voice:
    """One speaker's recordings, at the verifier's sample rate."""

    recordings: list[np.ndarray]
    sex: str | None = None


@dataclass(frozen=True, eq=False)
class Cuts:
    """One speaker's enrolments, each with the side that it is from. Those of one file are also the tests."""

    enrolments: list[tuple[int, list[Heard]]]
    sex: str | None
    across: bool  # whether the sides are different recordings


@dataclass(frozen=True, eq=False)
class Rehearsal:
    trials: Trials
    speech: np.ndarray  # (tests, 3)
    across: np.ndarray  # for each trial: whether its sides are different recordings
    same_sex: bool


def cut_all(verifier: Verifier, voices: Iterable[Voice], threads: int) -> list[Cuts]:
    return [own for own in ordered_map(lambda voice: _cut(verifier, voice), voices, threads) if own.enrolments]


def _cut(verifier: Verifier, voice: Voice) -> Cuts:
    """Target trials run between the two sides: alternate recordings or, if there is only one, its halves."""
    rate, across = verifier.sample_rate, len(voice.recordings) > 1
    parts = voice.recordings if across else np.array_split(voice.recordings[0][: int(2 * SIDE_SECONDS * rate)], 2)
    sides = [_tape(parts[first::2], int(SIDE_SECONDS * rate)) for first in (0, 1)]

    def heard(pieces: Iterable[np.ndarray]) -> list[Heard]:
        found = []
        for piece in pieces:
            with contextlib.suppress(DellkError):  # a piece may fall in a pause
                found.append(verifier.hear((piece, rate)))
        return found

    enrolments = []
    for side, (tape, wanted) in enumerate(zip(sides, _PIECE_SECONDS, strict=True)):
        lengths = sorted({min(int(seconds * rate), len(tape)) for seconds in wanted})
        starts = [(len(tape) - length) * (place + 1) // (len(lengths) + 1) for place, length in enumerate(lengths)]
        pieces = (tape[start : start + length] for start, length in zip(starts, lengths, strict=True))
        enrolments += [(side, [one]) for one in heard(pieces)]
    tapes = {0: sides[0]}
    if len(sides[0]) < SIDE_SECONDS * rate / 2:  # impostors matter most, so they are tried on all the speech there is
        tapes[_BOTH_SIDES] = np.concatenate(sides)
        enrolments += [(_BOTH_SIDES, [one]) for one in heard([tapes[_BOTH_SIDES]])]
    for side, tape in tapes.items():
        count = int(np.clip(len(tape) / (_LEAST_FILE_SECONDS * rate), 1, _FILE_COUNTS[-1]))
        files = heard(np.array_split(tape, count)) if count > 1 else []
        for number in sorted({min(wanted, len(files)) for wanted in _FILE_COUNTS} - {0}):
            enrolments.append((side, files[:: len(files) // number][:number]))
    return Cuts(enrolments, voice.sex, across)


def _tape(recordings: Sequence[np.ndarray], most: int) -> np.ndarray:
    """Recordings end to end. Where they are too long, all have their share."""
    share = most if sum(map(len, recordings)) <= most else max(most // len(recordings), most // 4)
    tape = np.concatenate([one[:share] for one in recordings])
    return tape[:most] if len(tape) >= 0.8 * most else np.concatenate(recordings)[:most]


def rehearse(verifier: Verifier, speakers: Sequence[Cuts], first_number: int = 0) -> Rehearsal:
    """Every enrolment against every test. Where sexes are known, impostors have the speaker's."""
    listed = [(number, *one) for number, own in enumerate(speakers) for one in own.enrolments]
    if not listed:
        raise DellkError("none of the recordings has enough speech; check the audio")
    owners, sides = (np.array([one[column] for one in listed]) for column in (0, 1))
    enrolments = [one[2] for one in listed]
    files = np.array([len(own) for own in enrolments])
    seconds = np.array([sum(one.speech[0] for one in own) for own in enrolments])
    singles = np.flatnonzero(files == 1)
    tests = [enrolments[place][0] for place in singles]
    norms = np.array([np.mean([one.speech[3] for one in own]) for own in enrolments])
    enrolled = Quality(seconds[:, None], files[:, None], norms[:, None])
    measures = quality_measures(enrolled, Quality(seconds[singles], 1, norms[singles]))
    scores = verifier.scores(verifier.models(enrolments), tests, (owners, owners[singles]), measures)

    sexes = np.array([(own.sex or "?").lower()[0] for own in speakers])
    same_sex = "?" not in sexes
    is_target = owners[:, None] == owners[singles]
    is_impostor = ~is_target & ((sexes[owners][:, None] == sexes[owners[singles]]) | (not same_sex))
    is_impostor &= np.random.default_rng(0).random(scores.shape) * is_impostor.sum() < _MOST_IMPOSTOR_TRIALS
    rows, columns = np.nonzero(is_impostor | (is_target & (sides[:, None] + sides[singles] == 1)))
    tested = singles[columns]
    trials = Trials(
        scores[rows, columns],
        np.column_stack([seconds[rows], files[rows], seconds[tested]]),
        first_number + np.column_stack([owners[rows], owners[tested]]),
    )
    across = np.array([own.across for own in speakers])[owners[rows]] | ~trials.is_target
    return Rehearsal(trials, np.array([test.speech for test in tests]), across, same_sex)


def evidence_of(
    rehearsals: Sequence[Rehearsal], origin: TrialCalibration | None = None, labelled: bool = True
) -> tuple[Evidence, Trials]:
    """With the trials that it rests on. Targets within one recording flatter a system, so they are a last resort."""
    trials, across = Trials.joined([one.trials for one in rehearsals]), np.concatenate([r.across for r in rehearsals])
    enough = len(np.unique(trials.speakers[across & trials.is_target])) >= FEWEST_SPEAKERS
    trials = trials[across] if enough else trials
    # Half of all pairs differ in sex and never pass. Without labels, the most alike may be taken for one speaker.
    rarer = (1 if all(one.same_sex for one in rehearsals) else 2) * (1 if labelled else 1.5)
    # Resampling cannot show pairs that are not there, and the pairs go as the square of the speakers.
    rarer *= max(_AMPLE_SPEAKERS / len(np.unique(trials.speakers)), 1) ** 2
    calibration = train_trial_calibration(trials, enough and labelled, origin, rarer)
    if not labelled:  # joined recordings show better than single ones did which "speakers" are one
        pairs = np.unique(np.sort(trials.speakers), axis=0, return_inverse=True)[1].ravel()
        likeness = np.bincount(pairs, calibration.standardised(trials.scores, trials.sizes)) / np.bincount(pairs)
        trials = trials[trials.is_target | (likeness[pairs] < SAME_SPEAKER)]
        calibration = train_trial_calibration(trials, False, origin, rarer)
    return Evidence(calibration, Sound.of(np.concatenate([one.speech for one in rehearsals]))), trials
