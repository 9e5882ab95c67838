"""Measure what the real trials and the audio are like. Nothing is learnt from the evaluation's voices."""

import itertools
import os
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dellk.corpus.grouping import grouped_by
from dellk.corpus.sampling import drawn, seconds
from dellk.errors import DellkError
from dellk.frontend.band import bandwidth
from dellk.io.audio import open_recording
from dellk.io.lists.data_dir import Utterance, optional_map, read_part
from dellk.io.lists.trial_files import read_key
from dellk.parallel import ordered_map
from dellk.runner.loop import Loop
from dellk.runner.recordings import Compute, map_listed
from dellk.scoring.trials import Column, match_names
from dellk.settings.augmentation import PerturbSettings
from dellk.settings.base import Run

_SAMPLE = 300  # of the models, and of the recordings whose band is measured
_BAND_SECONDS = 10
_RATES = (8000, 11025, 16000)  # above 8 kHz, speech says little more about its speaker


@dataclass(frozen=True)
class Attribute:
    """A spk2* file, such as the speakers' sex, language or age."""

    values: dict[str, str]  # of the training speakers
    paired: set[frozenset[str]]  # the values that meet in a real nontarget trial

    def sets_apart(self, speaker: str, other: str) -> bool:
        pair = {self.values.get(speaker, ""), self.values.get(other, "")}
        return len(pair) > 1 and pair not in self.paired


def enrolment_seconds(lists: str, run: Run) -> tuple[float, float]:
    """The median length of an enrolment's utterances, and of a whole enrolment."""
    models = list(grouped_by("speaker", read_part(f"{lists}/enroll")).values())
    sample = itertools.chain(*drawn(models, _SAMPLE))
    if not (clips := with_ends(sample, replace(run, skip_failed=True))):
        raise DellkError(f"none of the audio of {lists}/enroll can be read; check its wav.scp")
    totals = [sum(map(seconds, model)) for model in grouped_by("speaker", clips).values()]
    return statistics.median(map(seconds, clips)), statistics.median(totals)


def with_ends(clips: Iterable[Utterance], run: Run) -> list[Utterance]:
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

    return [clip for clip in ordered_map(ended, clips, run.threads) if clip]


def bandwidths(utterances: Sequence[Utterance], channel: int | None, run: Run) -> np.ndarray:
    """In Hz, of a sample of the recordings."""
    recordings = list({utterance.source: utterance for utterance in reversed(utterances)}.values())
    sample = [replace(u, end=u.end and min(u.end, u.start + _BAND_SECONDS)) for u in drawn(recordings, _SAMPLE)]

    found = measured(lambda _, blocks, rate: [np.array(bandwidth(blocks, rate))], sample, channel, run)
    return np.ravel(list(found))


def measured(measure: Compute, clips: list[Utterance], channel: int | None, run: Run) -> Iterator[list[np.ndarray]]:
    """Of each clip that can be read."""
    with Loop(replace(run, skip_failed=True), "excerpts") as loop:
        for _, found in map_listed(measure, clips, channel, PerturbSettings(), loop, fork=True):
            yield found


def sample_rate_for(bands: np.ndarray, narrow_fraction: float = 0.0) -> int:
    """The highest rate whose band all but that fraction of the recordings have."""
    return max((rate for rate in _RATES if np.mean(2 * bands + 1 < rate) <= narrow_fraction), default=_RATES[0])


def attributes_of(data: str, lists: str) -> list[Attribute]:
    """Those that both DATA/train and DATA/test state."""
    key, is_target = read_key(f"{lists}/trials")
    speaker_of = optional_map(f"{data}/test", "utt2spk", "UTT SPEAKER")
    enrolled = read_part(f"{lists}/enroll")
    attributes = []
    for name in sorted(os.listdir(f"{data}/train")):
        if not name.startswith("spk2") or name == "spk2utt":
            continue
        training, tests, models = (_attribute_map(f"{data}/{part}", name) for part in ("train", "test", "enroll"))
        by_test = {utterance: tests.get(speaker, "") for utterance, speaker in speaker_of.items()}
        by_model = {clip.speaker: by_test.get(clip.key, "") for clip in enrolled} | models
        pairs = zip(_values(key.models[~is_target], by_model), _values(key.tests[~is_target], by_test), strict=True)
        if training and tests:
            attributes.append(Attribute(training, set(map(frozenset, pairs))))
    return attributes


def _attribute_map(folder: str, name: str) -> dict[str, str]:
    try:
        return {speaker: value.lower() for speaker, value in optional_map(folder, name, "SPEAKER VALUE").items()}
    except DellkError:  # other tools keep files of other forms under such names
        return {}


def _values(side: Column, value_of: dict[str, str]) -> np.ndarray:
    """Each trial's, or an empty string."""
    return np.array([*value_of.values(), ""], object)[match_names(side.names, list(value_of))][side.codes]
