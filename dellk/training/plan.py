"""What training works from: chunks of the training speech, their folds, and the trials among them.

The real tests' lengths play no part, so one system serves long and short tests alike.
"""

import statistics
from dataclasses import dataclass

import numpy as np

from dellk.corpus.protocol import target_speakers
from dellk.corpus.sampling import seconds
from dellk.errors import DellkError, log
from dellk.io.lists.data_dir import (
    Utterance,
    audio_lists,
    has_file,
    pair_lines,
    read_part,
    read_utterances,
    trial_lines,
)
from dellk.training import chunks, survey
from dellk.training.folds import assign_folds, fold_trials
from dellk.training.job import Job
from dellk.training.publishing import update

_NARROW_FRACTION = 0.05  # so few recordings do not take the band from all the others
_CHUNK_SECONDS = (6, 40)  # between these, a third of an enrolment's utterance
_LONG_SECONDS = 30  # of such an utterance
_NETWORK_SECONDS = 4 * 3600  # of the chunks that a network embeds


@dataclass(frozen=True)
class Plan:
    folder: str  # with the data directories all, train and network, and the folds' trials as in EXP/lists
    chunks: list[Utterance]  # speakers take turns
    fold_of: dict[str, int]  # of each speaker
    sample_rate: int
    enrolment_seconds: float
    is_long: bool  # the enrolments' utterances are, and so are the chunks
    within_sessions: bool  # too few speakers have a second session, so target trials lie within one


def make_plan(job: Job) -> Plan:
    """It takes seconds, so it is made on every run. Lists that come out the same are left untouched."""
    settings, lists = job.settings, job.lists
    if not has_file(f"{lists}/train", "wav.scp"):
        raise DellkError(f"{job.data}/train has no wav.scp; chunks are cut from audio, so give DATA its wav.scp files")
    train = read_part(f"{lists}/train")
    sources = survey.with_ends(chunks.varied_sample(chunks.stretches(train), settings.pieces), job.run)
    if (count := len({clip.speaker for clip in sources})) < 2 * settings.folds:
        raise DellkError(
            f"train has {count} speakers, and {settings.folds} folds need {2 * settings.folds}; "
            "add speakers, or lower --folds"
        )
    if within_sessions := len(target_speakers(sources)) < 2 * settings.folds:
        sources = chunks.as_sessions(sources)

    utterance_seconds, total_seconds = survey.enrolment_seconds(lists, job.run)
    length = np.clip(utterance_seconds / 3, *_CHUNK_SECONDS)
    cut = [chunk for clip in sources for chunk in chunks.split(clip, round(seconds(clip) / length))]
    training = chunks.varied_sample(cut, settings.pieces)
    # Short tests teach the calibration how scores depend on durations.
    short = [chunks.split(chunk, 4)[0] for chunk in training[::3] if seconds(chunk) > chunks.SHORT_SECONDS]
    tests = training + short

    targets = set(target_speakers(sources))
    models = chunks.enrolments([clip for clip in sources if clip.speaker in targets], utterance_seconds, total_seconds)
    enrolled = [clip for clips in models.values() for clip in clips]
    attributes = survey.attributes_of(job.data, lists)
    fold_of = assign_folds(sources, settings.folds, attributes)

    embedded = chunks.varied_sample(tests, int(_NETWORK_SECONDS / statistics.mean(map(seconds, tests))))
    speakers = {chunk.speaker for chunk in embedded}
    embedded += [clip for clip in enrolled if clip.speaker in speakers]

    files = {
        "test/utt2spk": pair_lines((clip.key, clip.speaker) for clip in tests),
        "enroll/utt2spk": pair_lines((clip.key, name) for name, clips in models.items() for clip in clips),
        "trials": trial_lines(fold_trials(models, tests, fold_of, attributes)),
    }
    for part, clips in {"all": tests + enrolled, "train": training, "network": embedded}.items():
        files |= {f"{part}/{name}": text for name, text in audio_lists(clips).items()}
    for name, text in files.items():
        update(f"{job.plan_folder}/{name}", text)
    is_long = utterance_seconds >= _LONG_SECONDS
    return Plan(job.plan_folder, training, fold_of, _sample_rate(train, job), total_seconds, is_long, within_sessions)


def _sample_rate(train: list[Utterance], job: Job) -> int:
    bands = survey.bandwidths([*train, *read_utterances(f"{job.lists}/evaluated")], job.channel, job.run)
    rate = survey.sample_rate_for(bands, _NARROW_FRACTION)
    if narrow := np.sum(2 * bands + 1 < rate):
        log.info("%d of the recordings measured lack the band of %d Hz, and are used as they are", narrow, rate)
    return rate
