"""Trials of many durations from a few speakers' audio, and the calibration that they give."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from dellk.augmentation import in_a_fixed_room
from dellk.deploy.calibration import RATES, Calibration, ScoredTrials
from dellk.deploy.domain import Domain
from dellk.deploy.measures import SECONDS
from dellk.deploy.speaker_audio import SpeakerAudio, by_speaker, chosen_clips, read_clips
from dellk.deploy.system import Embedding
from dellk.deploy.verifier import Verifier
from dellk.errors import DellkError
from dellk.io.lists.data_dir import Utterance
from dellk.parallel import ordered_map
from dellk.runner.loop import Loop
from dellk.settings.base import Run

_TRAINING_SIDE_SECONDS = 20
_FILE_SECONDS, _FILE_COUNTS = 3.0, (1, 3, 6, 12)  # of the enrolments that are cut from a speaker's first side
_CHUNK_SECONDS = (2.0, 4.0, 9.0)  # cut from the second side
_MIN_CHUNK_SECONDS = 0.6  # of speech
_BOTH_SIDES = 2
_DEGRADED_SECONDS = 8.0
_MIN_CROSS_SESSION_SPEAKERS = 8
_MAX_IMPOSTOR_TRIALS = 40_000


@dataclass(frozen=True, eq=False)
class EmbeddedSpeaker:
    """Target trials run between a speaker's two sides: alternate sessions or, if there is only one, its halves."""

    enrolments: list[tuple[int, list[Embedding]]]  # each with its side; those of one file are also the tests
    degraded: list[Embedding]  # at most one chunk, in a room and noise that all speakers share
    sex: str | None
    cross_session: bool


@dataclass(frozen=True, eq=False)
class CalibrationTrials:
    trials: ScoredTrials
    degraded: ScoredTrials  # impostors only
    cross_session: np.ndarray  # (speakers,)
    measures: np.ndarray  # (tests, COLUMNS)
    test_speakers: np.ndarray  # (tests,)
    pair_means: np.ndarray | None = None  # (speakers, speakers) scores; joined sets have none

    @classmethod
    def joined(cls, sets: Sequence[CalibrationTrials]) -> CalibrationTrials:
        """Each set has its own speakers."""
        trials, degraded, test_speakers, first = [], [], [], 0
        for part in sets:
            trials.append(replace(part.trials, speakers=part.trials.speakers + first))
            degraded.append(replace(part.degraded, speakers=part.degraded.speakers + first))
            test_speakers.append(part.test_speakers + first)
            first += len(part.cross_session)
        return cls(
            ScoredTrials.joined(trials),
            ScoredTrials.joined(degraded),
            np.concatenate([part.cross_session for part in sets]),
            np.concatenate([part.measures for part in sets]),
            np.concatenate(test_speakers),
        )

    @property
    def has_cross_session_targets(self) -> bool:
        return bool(self.cross_session.sum() >= _MIN_CROSS_SESSION_SPEAKERS)

    def fair_trials(self) -> ScoredTrials:
        """Targets within one session flatter a system, so they are a last resort."""
        if not self.has_cross_session_targets:
            return self.trials
        return self.trials[~self.trials.is_target | self.cross_session[self.trials.speakers[:, 0]]]

    def fit(self, earlier: Calibration | None = None) -> Calibration:
        calibration = replace(Calibration.fit(self.fair_trials()), origin=earlier and (earlier.origin or earlier))
        if not len(self.degraded.scores):
            return calibration
        # Few speakers give few degraded trials, so the rise is that of the quantile that they can show.
        excess = self.degraded.scores - calibration.impostor_score(*self.degraded.sides, RATES[0])
        rise = calibration.regression.weights[0] * max(float(np.quantile(excess, 1 - RATES[0])), 0.0)
        return replace(calibration, domain=Domain.fit(self.measures, self.test_speakers, rise))


def read_trials(
    verifier: Verifier, clips: Sequence[Utterance], max_speakers: int, channel: int | None, run: Run
) -> CalibrationTrials:
    """From labelled clips of speakers whom the verifier was not trained on. Clips that fail are passed over."""
    with Loop(replace(run, skip_failed=True)) as loop:
        read = read_clips(chosen_clips(clips, max_speakers, _TRAINING_SIDE_SECONDS), verifier, channel, loop)
        speakers = embed_speakers(verifier, by_speaker(read), _TRAINING_SIDE_SECONDS, run.threads)
    return score_speakers(verifier, speakers)


def with_calibration(verifier: Verifier, sets: Sequence[CalibrationTrials]) -> Verifier:
    return replace(verifier, calibration=CalibrationTrials.joined(sets).fit())


def embed_speakers(
    verifier: Verifier, speakers: Iterable[SpeakerAudio], side_seconds: float, threads: int, cautious: bool = True
) -> list[EmbeddedSpeaker]:
    """`cautious` adds chunks that show how high impostors can go: degraded ones, and the longest that there are."""
    embedded = ordered_map(lambda audio: _embed_speaker(verifier, audio, side_seconds, cautious), speakers, threads)
    return [speaker for speaker in embedded if speaker.enrolments]


def _embed_speaker(verifier: Verifier, audio: SpeakerAudio, side_seconds: float, cautious: bool) -> EmbeddedSpeaker:
    rate, cross_session = verifier.sample_rate, len(audio.sessions) > 1
    parts = audio.sessions if cross_session else np.array_split(audio.sessions[0], 2)
    first, second = (_joined(parts[side::2], int(side_seconds * rate)) for side in (0, 1))

    def embedded(chunks: Iterable[np.ndarray]) -> list[Embedding]:
        embeddings = []
        for chunk in chunks:
            with suppress(DellkError):  # a chunk may fall in a pause
                embeddings.append(verifier.embed_samples(chunk, rate))
        return [embedding for embedding in embeddings if embedding.speech[SECONDS] >= _MIN_CHUNK_SECONDS]

    enrolments = [(0, [whole]) for whole in embedded([first])]
    if (count := min(int(len(first) / (_FILE_SECONDS * rate)), _FILE_COUNTS[-1])) > 1:
        files = embedded(np.array_split(first, count))
        for number in sorted({min(wanted, len(files)) for wanted in _FILE_COUNTS} - {0}):
            enrolments.append((0, files[:: len(files) // number][:number]))
    lengths = [int(seconds * rate) for seconds in _CHUNK_SECONDS if seconds * rate < 0.7 * len(second)]
    chunks = [second[(len(second) - length) * number // 2 :][:length] for number, length in enumerate(lengths)]
    enrolments += [(1, [chunk]) for chunk in embedded([*chunks, second])]
    if cautious and len(first) + len(second) <= 1.5 * side_seconds * rate:  # impostors need no second side
        enrolments += [(_BOTH_SIDES, [whole]) for whole in embedded([np.concatenate([first, second])])]
    degraded = embedded(
        [in_a_fixed_room(first[: int(_DEGRADED_SECONDS * rate)], rate)] if cautious and first.any() else []
    )
    return EmbeddedSpeaker(enrolments, degraded, audio.sex, cross_session)


def _joined(sessions: Sequence[np.ndarray], max_length: int) -> np.ndarray:
    """Sessions end to end. Where they are too long, several have their part."""
    part = max(max_length // len(sessions), max_length // 4)
    samples = np.concatenate([session[:part] for session in sessions])
    return (samples if len(samples) >= 0.8 * max_length else np.concatenate(sessions))[:max_length]


def score_speakers(verifier: Verifier, speakers: Sequence[EmbeddedSpeaker]) -> CalibrationTrials:
    """Every enrolment against every test of another side. Impostors have the speaker's sex."""
    if not speakers:
        raise DellkError("none of the files has enough speech; check the audio")
    listed = [(number, *enrolment) for number, speaker in enumerate(speakers) for enrolment in speaker.enrolments]
    trials = _scored(verifier, listed)
    degraded = _scored(verifier, [(number, 0, s.degraded) for number, s in enumerate(speakers) if s.degraded])

    means = _pair_means(trials, len(speakers))
    alike = _alike(speakers, means)
    trials, degraded = (part[alike[tuple(part.speakers.T)]] for part in (trials, degraded))
    drawn = np.random.default_rng(0).random(len(trials.scores)) * (~trials.is_target).sum() < _MAX_IMPOSTOR_TRIALS
    tests = [(number, files[0].speech) for number, _, files in listed if len(files) == 1]
    test_speakers, measures = map(np.array, zip(*tests, strict=True))
    cross_session = np.array([speaker.cross_session for speaker in speakers])
    kept = trials[drawn | trials.is_target]
    return CalibrationTrials(kept, degraded, cross_session, measures, test_speakers, means)


def _scored(verifier: Verifier, listed: list[tuple[int, int, list[Embedding]]]) -> ScoredTrials:
    """From each enrolment's speaker, side and files."""
    if not listed:
        return ScoredTrials(np.zeros(0), np.ones((0, 3)), np.zeros((0, 2), int))
    speakers, sides = np.array([item[:2] for item in listed]).T
    enrolments = [files for _, _, files in listed]
    counts = np.array([len(files) for files in enrolments])
    seconds = np.array([sum(embedding.speech[SECONDS] for embedding in files) for files in enrolments])
    singles = np.flatnonzero(counts == 1)
    scores = verifier.scores(enrolments, [enrolments[row][0] for row in singles], (speakers, speakers[singles]))
    rows, columns = np.nonzero((speakers[:, None] != speakers[singles]) | (sides[:, None] + sides[singles] == 1))
    tested = singles[columns]
    durations = np.column_stack([seconds[rows], counts[rows], seconds[tested]])
    return ScoredTrials(scores[rows, columns], durations, np.column_stack([speakers[rows], speakers[tested]]))


def _alike(speakers: Sequence[EmbeddedSpeaker], means: np.ndarray) -> np.ndarray:
    """(speakers, speakers): who is tried against whom. Where sexes are unknown, the closer half stands for one sex."""
    if all(speaker.sex for speaker in speakers):
        sexes = np.array([speaker.sex for speaker in speakers])
        return np.asarray(sexes[:, None] == sexes)
    return np.asarray((means >= np.median(means)) | np.eye(len(speakers), dtype=bool))


def _pair_means(trials: ScoredTrials, count: int) -> np.ndarray:
    """(speakers, speakers) mean scores. A pair without trials gets the lowest score."""
    pairs = trials.speakers @ [count, 1]
    sums, sizes = (np.bincount(pairs, weights, count**2).reshape(count, count) for weights in (trials.scores, None))
    sums, sizes = sums + sums.T, sizes + sizes.T
    return np.where(sizes > 0, sums / np.maximum(sizes, 1), trials.scores.min(initial=0))
