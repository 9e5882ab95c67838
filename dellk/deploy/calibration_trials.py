"""Trials of many durations from a few speakers' audio, and the calibration that they give."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dellk.deploy.bad_copies import bad_copies
from dellk.deploy.calibration import Calibration, ScoredTrials, Side
from dellk.deploy.cohort import cohort_of
from dellk.deploy.domain import Domain
from dellk.deploy.measures import DIRECTION, SECONDS, stacked
from dellk.deploy.speaker_audio import SpeakerAudio, by_speaker, chosen_clips, read_clips
from dellk.deploy.system import Embedding
from dellk.deploy.verifier import MIN_SECONDS, Verifier
from dellk.errors import DellkError
from dellk.io.lists.data_dir import Utterance
from dellk.parallel import ordered_map
from dellk.scoring.calibration import Fusion
from dellk.settings.base import Run

_TRAINING_SIDE_SECONDS = 20
_FILE_SECONDS, _FILE_COUNTS = 3, (1, 3, 6, 12)  # of the enrolments that are cut from a speaker's first half
_CHUNK_SECONDS = (2, 4, 9)  # cut from the second half
_DEGRADED_SECONDS = 6
_MIN_CROSS_SESSION_SPEAKERS = 5
_MAX_IMPOSTOR_TRIALS = 40_000
_FOLDS = 5


class Enrolment(NamedTuple):
    """One of a single file also serves as a test."""

    half: int  # target trials run between a speaker's halves: alternate sessions or, of one session, its two halves
    condition: int  # trials keep to one; 0 is the audio as it came
    files: list[Embedding]


@dataclass(frozen=True, eq=False)
class CalibrationTrials:
    measures: list[np.ndarray]  # (files, columns) for each enrolment
    owners: np.ndarray  # (enrolments,) the speakers' numbers
    conditions: np.ndarray  # (enrolments,)
    pairs: np.ndarray  # (trials, 2): the enrolment, and the one that is the test
    scores: np.ndarray  # (trials,)
    pair_means: np.ndarray | None = None  # (speakers, speakers) scores
    crosses_sessions: bool = False  # whether the target trials do

    def fit(self) -> tuple[Calibration, ScoredTrials]:
        """The calibration, and its trials. No speaker is measured by a cohort or a domain that has heard them."""
        folds = self.owners % _FOLDS
        references = [self._reference(folds != fold) for fold in range(_FOLDS)]
        trials = self.measured([references[fold] for fold in folds])
        return self._reference(folds >= 0).refitted(trials), trials

    def measured(self, calibrations: Sequence[Calibration]) -> ScoredTrials:
        """Each enrolment by its own calibration."""
        sides = Side.stacked(list(map(Side.of, self.measures, calibrations, strict=True)))
        enrolled, tested = self.pairs.T
        is_degraded = self.conditions[tested] > 0
        return ScoredTrials(self.scores, sides[enrolled], sides[tested], self.owners[self.pairs], is_degraded)

    def _reference(self, is_used: np.ndarray) -> Calibration:
        """A calibration that has only the cohort or the domain of these enrolments' files."""
        rows = [row for row in np.flatnonzero(is_used) if len(self.measures[row]) == 1]
        owners = self.owners[rows]
        if len(set(owners)) < 3:
            raise DellkError("there are too few speakers to calibrate on; add some, with several seconds of speech")
        measures = np.vstack([self.measures[row] for row in rows])
        if measures[:, DIRECTION].size:
            return Calibration(Fusion([]), cohort=cohort_of(measures[:, DIRECTION], owners))
        return Calibration(Fusion([]), domain=Domain.fit(measures, owners, self.conditions[rows]))


def read_trials(
    verifier: Verifier, clips: Sequence[Utterance], max_speakers: int, channel: int | None, run: Run
) -> CalibrationTrials:
    """From labelled clips of speakers whom the verifier was not trained on. Clips that fail are passed over."""
    chosen = chosen_clips(clips, max_speakers, _TRAINING_SIDE_SECONDS)
    read = read_clips(chosen, verifier, channel, replace(run, skip_failed=True))
    return trials_of(verifier, by_speaker(read), _TRAINING_SIDE_SECONDS, run.threads)


def with_calibration(verifier: Verifier, sets: Sequence[CalibrationTrials]) -> Verifier:
    """Each set has its own speakers."""
    measures, columns = list[np.ndarray](), []
    for part in sets:
        columns.append((part.owners + len(measures), part.conditions, part.pairs + len(measures), part.scores))
        measures += part.measures
    owners, conditions, pairs, scores = map(np.concatenate, zip(*columns, strict=True))
    calibration, _ = CalibrationTrials(measures, owners, conditions, pairs, scores).fit()
    return replace(verifier, calibration=calibration)


def trials_of(
    verifier: Verifier, audio: Iterable[SpeakerAudio], side_seconds: float, threads: int, degrade: bool = True
) -> CalibrationTrials:
    """Every enrolment against every test of another half. `degrade` adds trials between bad copies of the audio."""

    def embedded(speaker: SpeakerAudio) -> tuple[str | None, bool, list[Enrolment]]:
        return speaker.sex, len(speaker.sessions) > 1, _enrolments(verifier, speaker.sessions, side_seconds, degrade)

    speakers = [(*facts, listed) for *facts, listed in ordered_map(embedded, audio, threads) if listed]
    if not speakers:
        raise DellkError("none of the files has enough speech; check the audio")
    sexes, have_sessions, enrolments = zip(*speakers, strict=True)
    owners = np.repeat(np.arange(len(speakers)), list(map(len, enrolments)))
    halves, conditions, files = zip(*(enrolment for listed in enrolments for enrolment in listed), strict=True)
    singles = np.flatnonzero([len(embeddings) == 1 for embeddings in files])
    scores = verifier.scores(files, [files[row][0] for row in singles], (owners, owners[singles]))

    def is_same(labels: Sequence | np.ndarray) -> np.ndarray:
        return np.equal.outer(labels, np.take(labels, singles))

    is_target = is_same(owners)
    is_trial = is_same(conditions) & ~(is_target & is_same(halves))
    means = _pair_means(scores, is_trial & (np.array(conditions)[singles] == 0), owners, owners[singles])
    # Impostors have the speaker's sex. Where that is unknown, the closer half of the people stand for it.
    is_alike = (
        is_same(np.take(sexes, owners)) if all(sexes) else (means >= np.median(means))[np.ix_(owners, owners[singles])]
    )
    is_alike &= np.random.default_rng(0).random(scores.shape) * (is_trial & is_alike).sum() < _MAX_IMPOSTOR_TRIALS
    # Targets within one session flatter a system, so they are a last resort.
    crosses_sessions = sum(have_sessions) >= _MIN_CROSS_SESSION_SPEAKERS
    is_trial &= np.where(is_target, np.take(have_sessions, owners[singles]) | (not crosses_sessions), is_alike)

    rows, columns = np.nonzero(is_trial)
    measures = [stacked([embedding.speech for embedding in embeddings]) for embeddings in files]
    pairs = np.column_stack([rows, singles[columns]])
    return CalibrationTrials(measures, owners, np.array(conditions), pairs, scores[is_trial], means, crosses_sessions)


def _enrolments(verifier: Verifier, sessions: list[np.ndarray], side_seconds: float, degrade: bool) -> list[Enrolment]:
    rate = int(verifier.sample_rate)
    parts = sessions if len(sessions) > 1 else np.array_split(sessions[0], 2)
    first, second = (_joined(parts[half::2], int(side_seconds * rate)) for half in (0, 1))

    def embedded(chunks: Iterable[np.ndarray]) -> list[Embedding]:
        embeddings = []
        for chunk in chunks:
            with suppress(DellkError):  # a chunk may fall in a pause
                embeddings.append(verifier.embed_samples(chunk, rate))
        return [embedding for embedding in embeddings if embedding.speech[SECONDS] >= MIN_SECONDS]

    chunks = [(0, 0, first), (1, 0, second)]
    lengths = [seconds * rate for seconds in _CHUNK_SECONDS if seconds * rate < 0.7 * len(second)]
    chunks += [(1, 0, second[(len(second) - length) * place // 2 :][:length]) for place, length in enumerate(lengths)]
    for half, samples in enumerate([first, second] if degrade else []):
        chunks += [(half, *copy) for copy in enumerate(bad_copies(samples[: _DEGRADED_SECONDS * rate], rate), 1)]
    enrolments = [Enrolment(half, condition, embedded([chunk])) for half, condition, chunk in chunks]

    if (count := min(len(first) // (_FILE_SECONDS * rate), _FILE_COUNTS[-1])) > 1:
        files = embedded(np.array_split(first, count))
        for number in sorted({min(wanted, len(files)) for wanted in _FILE_COUNTS} - {0}):
            enrolments.append(Enrolment(0, 0, files[:: len(files) // number][:number]))
    return [enrolment for enrolment in enrolments if enrolment.files]


def _joined(sessions: Sequence[np.ndarray], max_length: int) -> np.ndarray:
    """Sessions end to end. Where they are too long, several have their part."""
    part = max_length // min(len(sessions), 4)
    return np.concatenate([session[:part] for session in sessions])[:max_length]


def _pair_means(scores: np.ndarray, is_trial: np.ndarray, enrolled: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """(speakers, speakers) mean scores. A pair without trials gets the lowest score."""
    members = np.eye(enrolled.max() + 1)
    sums, sizes = (members[enrolled].T @ values @ members[tested] for values in (scores * is_trial, is_trial))
    sums, sizes = sums + sums.T, sizes + sizes.T
    return np.where(sizes > 0, sums / np.maximum(sizes, 1), scores.min())
