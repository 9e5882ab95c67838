"""Measure what the real trials and the audio are like. Nothing is learnt from the evaluation's voices."""

import os
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dellk.corpus.grouping import grouped_by
from dellk.corpus.sampling import seconds
from dellk.errors import DellkError
from dellk.frontend.band import BandMeter
from dellk.io.audio import open_recording
from dellk.io.lists.data_dir import Utterance, optional_map, read_part
from dellk.io.lists.trial_files import read_key
from dellk.parallel import ordered_map
from dellk.runner.loop import Loop
from dellk.runner.recordings import map_listed
from dellk.scoring.trials import Column, match_names
from dellk.settings.augmentation import PerturbSettings
from dellk.settings.base import Run

_SAMPLE = 300  # of the models, of the tests, and of the recordings whose band is measured
_BAND_SECONDS = 10
_RATES = (8000, 11025, 16000)  # above 8 kHz, speech says little more about its speaker
_MAX_DISAGREEMENT = 0.5  # on a shared attribute, relative to that of speakers who are paired by chance


@dataclass(frozen=True)
class TrialShape:
    test_seconds: list[float]  # a sample of the tests
    enrolment_seconds: list[list[float]]  # a sample of the models, each with its utterances


@dataclass(frozen=True)
class Attribute:
    """A spk2* file on which the two speakers of a real nontarget trial agree, such as their sex or language."""

    name: str
    values: dict[str, str]  # of the training speakers
    is_unseen: bool  # most evaluation speakers have a value that no training speaker has


def trial_shape(lists: str, run: Run) -> TrialShape:
    chance = random.Random(0)
    models = list(grouped_by("speaker", read_part(f"{lists}/enroll")).values())
    tests = read_part(f"{lists}/test")
    models, tests = chance.sample(models, min(len(models), _SAMPLE)), chance.sample(tests, min(len(tests), _SAMPLE))
    lenient = replace(run, skip_failed=True)
    shape = TrialShape(
        [seconds(clip) for clip in with_ends(tests, lenient)],
        [lengths for clips in models if (lengths := [seconds(clip) for clip in with_ends(clips, lenient)])],
    )
    if not (shape.test_seconds and shape.enrolment_seconds):
        raise DellkError(f"none of the audio of {lists}/test or {lists}/enroll can be read; check their wav.scp")
    return shape


def with_ends(clips: Sequence[Utterance], run: Run) -> list[Utterance]:
    """The clips, each with its end. One that cannot be read is refused, or left out if failures may be skipped."""

    def ended(clip: Utterance) -> Utterance | None:
        if clip.end is not None:
            return clip
        try:
            with open_recording(clip.source) as recording:
                end = int(100 * recording.seconds()) / 100
        except DellkError as error:
            if not run.skip_failed:
                raise DellkError(f"{clip.key}: {error}. Mend it, or pass --skip-failed to go on without it") from None
            return None
        return replace(clip, end=end) if end >= clip.start + 0.1 else None

    return [clip for clip in ordered_map(ended, clips, run.threads if len(clips) > _SAMPLE else 1) if clip]


def bandwidths(utterances: Sequence[Utterance], channel: int | None, run: Run) -> np.ndarray:
    """In Hz, of a sample of the recordings."""
    recordings = list({utterance.source: utterance for utterance in reversed(utterances)}.values())
    sample = random.Random(0).sample(recordings, min(len(recordings), _SAMPLE))
    sample = [replace(u, end=u.end and min(u.end, u.start + _BAND_SECONDS)) for u in sample]

    def measure(_: str, blocks: Iterable[np.ndarray], rate: float) -> list[np.ndarray]:
        meter = BandMeter(rate)
        for _block in meter.watching(blocks):
            pass
        return [np.array(meter.bandwidth())]

    with Loop(replace(run, skip_failed=True), "recordings") as loop:
        return np.array(
            [band for _, (band,) in map_listed(measure, sample, channel, PerturbSettings(), loop, fork=True)]
        )


def sample_rate_for(bands: np.ndarray, narrow_fraction: float = 0.0) -> int:
    """The highest rate whose band all but that fraction of the recordings have."""
    return max([_RATES[0], *(rate for rate in _RATES if np.mean(2 * bands + 1 < rate) <= narrow_fraction)])


def shared_attributes(data: str, lists: str) -> list[Attribute]:
    """Those of DATA/train's spk2* files on which nontargets agree far more often than they would by chance."""
    key, is_target = read_key(f"{lists}/trials")
    enrolled = [(clip.speaker, clip.key) for clip in read_part(f"{lists}/enroll")]
    speaker_of = optional_map(f"{data}/test", "utt2spk", "UTT SPEAKER")
    shared = []
    for name in sorted(os.listdir(f"{data}/train")):
        if not name.startswith("spk2") or name == "spk2utt":
            continue
        of_training, of_tests, of_models = (
            {speaker: value.lower() for speaker, value in _attribute_map(f"{data}/{part}", name).items()}
            for part in ("train", "test", "enroll")
        )
        by_test = {utterance: of_tests.get(speaker, "") for utterance, speaker in speaker_of.items()}
        by_model = {model: of_models.get(model) or by_test.get(utterance, "") for model, utterance in enrolled}
        first, second = _values(key.models, by_model)[~is_target], _values(key.tests, by_test)[~is_target]
        known = (first != "") & (second != "")
        if known.mean() <= 0.5:
            continue
        first, second = first[known].tolist(), second[known].tolist()
        for groups in ({}, _linked_values(first, second)):
            left, right = (np.array([groups.get(value, value) for value in side]) for side in (first, second))
            by_chance = np.count_nonzero(left != np.random.default_rng(0).permutation(right))
            if np.count_nonzero(left != right) < _MAX_DISAGREEMENT * by_chance:
                values = {speaker: groups.get(value, value) for speaker, value in of_training.items()}
                shared.append(Attribute(name, values, bool(np.isin(right, list(values.values())).mean() < 0.5)))
                break
    return shared


def _linked_values(first: list[str], second: list[str]) -> dict[str, str]:
    """One name for each set of values that the trials link, such as the ages of an age group."""
    groups = {value: value for value in sorted({*first, *second})}
    for left, right in sorted(set(zip(first, second, strict=True))):
        if (kept := groups[left]) != (merged := groups[right]):
            groups = {value: kept if group == merged else group for value, group in groups.items()}
    return groups


def _attribute_map(folder: str, name: str) -> dict[str, str]:
    try:
        return optional_map(folder, name, "SPEAKER VALUE")
    except DellkError:  # other tools keep files of other forms under such names
        return {}


def _values(side: Column, value_of: dict[str, str]) -> np.ndarray:
    """Each trial's, or an empty string."""
    return np.array([*value_of.values(), ""])[match_names(side.names, list(value_of))][side.codes]
