"""Trials of many durations from a few speakers' audio, and the calibration that they give."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from dellk.augmentation import in_a_fixed_room
from dellk.deploy.calibration import Calibration, ScoredTrials, Side
from dellk.deploy.cohort import cohort_of
from dellk.deploy.domain import Domain
from dellk.deploy.measures import DIRECTION, SECONDS, stacked
from dellk.deploy.speaker_audio import SpeakerAudio, by_speaker, chosen_clips, read_clips
from dellk.deploy.system import Embedding
from dellk.deploy.verifier import Verifier
from dellk.errors import DellkError
from dellk.frontend.resample import resampled
from dellk.io.lists.data_dir import Utterance
from dellk.parallel import ordered_map
from dellk.runner.loop import Loop
from dellk.scoring.calibration import Fusion
from dellk.settings.base import Run

_TRAINING_SIDE_SECONDS = 20
_FILE_SECONDS, _FILE_COUNTS = 3.0, (1, 3, 6, 12)  # of the enrolments that are cut from a speaker's first side
_CHUNK_SECONDS = (2.0, 4.0, 9.0)  # cut from the second side
_MIN_CHUNK_SECONDS = 1.0  # of speech
_DEGRADED_SECONDS = 5.0
_MIN_CROSS_SESSION_SPEAKERS = 8
_MAX_IMPOSTOR_TRIALS = 40_000
_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Enrolment:
    """One of a single file also serves as a test."""

    files: list[Embedding]
    half: int  # target trials run between a speaker's two halves: alternate sessions or, of one session, its halves
    condition: int = 0  # trials keep to one; 0 is the audio as it came


@dataclass(frozen=True, eq=False)
class EmbeddedSpeaker:
    enrolments: list[Enrolment]
    sex: str | None
    cross_session: bool


@dataclass(frozen=True, eq=False)
class CalibrationTrials:
    measures: list[np.ndarray]  # (files, columns) for each enrolment
    owners: np.ndarray  # (enrolments,) the speakers' numbers
    pairs: np.ndarray  # (trials, 2): the enrolment, and the one that is the test
    scores: np.ndarray  # (trials,)
    is_degraded: np.ndarray  # (trials,)
    cross_session: np.ndarray  # (speakers,)
    pair_means: np.ndarray | None = None  # (speakers, speakers) scores; joined sets have none

    @classmethod
    def joined(cls, sets: Sequence[CalibrationTrials]) -> CalibrationTrials:
        """Each set has its own speakers."""
        measures, columns, speakers = list[np.ndarray](), [], 0
        for part in sets:
            pairs = part.pairs + len(measures)
            columns.append((part.owners + speakers, pairs, part.scores, part.is_degraded, part.cross_session))
            measures += part.measures
            speakers += len(part.cross_session)
        return cls(measures, *map(np.concatenate, zip(*columns, strict=True)))

    @property
    def has_cross_session_targets(self) -> bool:
        return bool(self.cross_session.sum() >= _MIN_CROSS_SESSION_SPEAKERS)

    def fit(self) -> tuple[Calibration, ScoredTrials]:
        """The calibration, and its trials. No speaker is measured by a cohort or a domain that has heard them."""
        folds = self.owners % _FOLDS
        references = {fold: self._reference(folds != fold) for fold in np.unique(folds)}
        trials = self.measured([references[fold] for fold in folds])
        return self._reference(folds >= 0).refitted(trials), trials

    def measured(self, calibrations: Sequence[Calibration]) -> ScoredTrials:
        """By each enrolment's calibration. Targets within one session flatter a system, so they are a last resort."""
        sides = Side.stacked(list(map(Side.of, self.measures, calibrations, strict=True)))
        enrolled, tested = self.pairs.T
        trials = ScoredTrials(self.scores, sides[enrolled], sides[tested], self.owners[self.pairs], self.is_degraded)
        if not self.has_cross_session_targets:
            return trials
        return trials[~trials.is_target | self.cross_session[self.owners[enrolled]]]

    def _reference(self, is_used: np.ndarray) -> Calibration:
        """A calibration that has only the cohort or the domain of these enrolments' files."""
        rows = [row for row in np.flatnonzero(is_used) if len(self.measures[row]) == 1]
        if len(np.unique(self.owners[rows])) < 2:
            raise DellkError("there are too few speakers to calibrate on; add some, with several seconds of speech")
        measures, unfitted = np.vstack([self.measures[row] for row in rows]), Calibration(Fusion([1.0]), [0.0, 0.0])
        if measures[:, DIRECTION].size:
            return replace(unfitted, cohort=cohort_of(measures[:, DIRECTION], self.owners[rows]))
        return replace(unfitted, domain=Domain.fit(measures, self.owners[rows]))


def read_trials(
    verifier: Verifier, clips: Sequence[Utterance], max_speakers: int, channel: int | None, run: Run
) -> CalibrationTrials:
    """From labelled clips of speakers whom the verifier was not trained on. Clips that fail are passed over."""
    with Loop(replace(run, skip_failed=True)) as loop:
        read = read_clips(chosen_clips(clips, max_speakers, _TRAINING_SIDE_SECONDS), verifier, channel, loop)
        speakers = embed_speakers(verifier, by_speaker(read), _TRAINING_SIDE_SECONDS, run.threads)
    return score_speakers(verifier, speakers)


def with_calibration(verifier: Verifier, sets: Sequence[CalibrationTrials]) -> Verifier:
    calibration, _ = CalibrationTrials.joined(sets).fit()
    return replace(verifier, calibration=calibration)


def embed_speakers(
    verifier: Verifier, speakers: Iterable[SpeakerAudio], side_seconds: float, threads: int, degrade: bool = True
) -> list[EmbeddedSpeaker]:
    """With `degrade`, a model with a network also gets bad copies of the audio, for its cohort and its regression."""
    degrade = degrade and verifier.network is not None
    embedded = ordered_map(lambda audio: _embed_speaker(verifier, audio, side_seconds, degrade), speakers, threads)
    return [speaker for speaker in embedded if speaker.enrolments]


def _embed_speaker(verifier: Verifier, audio: SpeakerAudio, side_seconds: float, degrade: bool) -> EmbeddedSpeaker:
    rate, cross_session = verifier.sample_rate, len(audio.sessions) > 1
    parts = audio.sessions if cross_session else np.array_split(audio.sessions[0], 2)
    first, second = (_joined(parts[side::2], int(side_seconds * rate)) for side in (0, 1))

    def embedded(chunks: Iterable[np.ndarray]) -> list[Embedding]:
        embeddings = []
        for chunk in chunks:
            with suppress(DellkError):  # a chunk may fall in a pause
                embeddings.append(verifier.embed_samples(chunk, rate))
        return [embedding for embedding in embeddings if embedding.speech[SECONDS] >= _MIN_CHUNK_SECONDS]

    enrolments = [Enrolment([whole], 0) for whole in embedded([first])]
    if (count := min(int(len(first) / (_FILE_SECONDS * rate)), _FILE_COUNTS[-1])) > 1:
        files = embedded(np.array_split(first, count))
        for number in sorted({min(wanted, len(files)) for wanted in _FILE_COUNTS} - {0}):
            enrolments.append(Enrolment(files[:: len(files) // number][:number], 0))
    lengths = [int(seconds * rate) for seconds in _CHUNK_SECONDS if seconds * rate < 0.7 * len(second)]
    chunks = [second[(len(second) - length) * number // 2 :][:length] for number, length in enumerate(lengths)]
    enrolments += [Enrolment([chunk], 1) for chunk in embedded([*chunks, second])]
    for half, samples in enumerate([first, second] if degrade else []):
        for condition, copy in enumerate(_degraded(samples[: int(_DEGRADED_SECONDS * rate)], rate), 1):
            enrolments += [Enrolment([chunk], half, condition) for chunk in embedded([copy])]
    return EmbeddedSpeaker(enrolments, audio.sex, cross_session)


def _degraded(samples: np.ndarray, rate: float) -> list[np.ndarray]:
    """In a noisy room, clipped, and too fast and too slow."""
    clipped = samples.clip(-samples.std() / 2, samples.std() / 2)
    off_speed = [np.concatenate(list(resampled([samples], rate * speed, rate))) for speed in (1.4, 0.75)]
    return [in_a_fixed_room(samples, rate), clipped, *off_speed]


def _joined(sessions: Sequence[np.ndarray], max_length: int) -> np.ndarray:
    """Sessions end to end. Where they are too long, several have their part."""
    part = max(max_length // len(sessions), max_length // 4)
    samples = np.concatenate([session[:part] for session in sessions])
    return (samples if len(samples) >= 0.8 * max_length else np.concatenate(sessions))[:max_length]


def score_speakers(verifier: Verifier, speakers: Sequence[EmbeddedSpeaker]) -> CalibrationTrials:
    """Every enrolment against every test of another side. Impostors have the speaker's sex."""
    if not speakers:
        raise DellkError("none of the files has enough speech; check the audio")
    enrolments = [enrolment for speaker in speakers for enrolment in speaker.enrolments]
    owners = np.repeat(np.arange(len(speakers)), [len(speaker.enrolments) for speaker in speakers])
    halves, conditions, counts = np.array([(item.half, item.condition, len(item.files)) for item in enrolments]).T
    singles = np.flatnonzero(counts == 1)
    files = [enrolment.files for enrolment in enrolments]
    scores = verifier.scores(files, [files[row][0] for row in singles], (owners, owners[singles]))

    is_apart = (owners[:, None] != owners[singles]) | (halves[:, None] != halves[singles])
    rows, columns = np.nonzero(is_apart & (conditions[:, None] == conditions[singles]))
    pairs, scores = np.column_stack([rows, singles[columns]]), scores[rows, columns]
    enrolled, tested = owners[pairs].T
    means = _pair_means(scores, enrolled, tested, len(speakers))
    kept = _alike(speakers, means)[enrolled, tested]
    kept &= (enrolled == tested) | (np.random.default_rng(0).random(len(kept)) * kept.sum() < _MAX_IMPOSTOR_TRIALS)

    measures = [stacked([embedding.speech for embedding in embeddings]) for embeddings in files]
    cross_session = np.array([speaker.cross_session for speaker in speakers])
    is_degraded = conditions[rows[kept]] > 0
    return CalibrationTrials(measures, owners, pairs[kept], scores[kept], is_degraded, cross_session, means)


def _alike(speakers: Sequence[EmbeddedSpeaker], means: np.ndarray) -> np.ndarray:
    """(speakers, speakers): who is tried against whom. Where sexes are unknown, the closer half stands for one sex."""
    if all(speaker.sex for speaker in speakers):
        sexes = np.array([speaker.sex for speaker in speakers])
        return np.asarray(sexes[:, None] == sexes)
    return np.asarray((means >= np.median(means)) | np.eye(len(speakers), dtype=bool))


def _pair_means(scores: np.ndarray, enrolled: np.ndarray, tested: np.ndarray, count: int) -> np.ndarray:
    """(speakers, speakers) mean scores. A pair without trials gets the lowest score."""
    pairs = enrolled * count + tested
    sums, sizes = (np.bincount(pairs, weights, count**2).reshape(count, count) for weights in (scores, None))
    sums, sizes = sums + sums.T, sizes + sizes.T
    return np.where(sizes > 0, sums / np.maximum(sizes, 1), scores.min(initial=0))
