"""Split a corpus into the parts of an experiment: no speaker on both sides, and no trial within one recording."""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from dellk.errors import DellkError
from dellk.settings.corpus import ProtocolSettings

Trial = tuple[str, str, bool]

FEWEST_SPEAKERS = 5  # two to evaluate and three to train
_FEW_COHORT_SPEAKERS = 8  # T-norm needs a spread of voices even in a small corpus
_MOST_COHORT_MODELS = 1000


@dataclass(frozen=True)
class Clip:
    key: str
    speaker: str
    recording: str  # clips of one recording share a channel and a day
    source: str
    sex: str | None = None
    start: float = 0.0
    end: float | None = None
    channel: int | None = None


@dataclass(frozen=True)
class Protocol:
    """Each part lists clips with their utt2spk value, which in cohort and enroll is a model."""

    parts: dict[str, list[tuple[Clip, str]]]
    trials: list[Trial]


def grouped(clips: Iterable[Clip], by: Callable[[Clip], str]) -> dict[str, list[Clip]]:
    groups: dict[str, list[Clip]] = {}
    for clip in sorted(clips, key=lambda clip: clip.key):
        groups.setdefault(by(clip), []).append(clip)
    return groups


def split_speakers(clips: list[Clip], settings: ProtocolSettings) -> Protocol:
    chance = random.Random(settings.seed)
    speakers = grouped(clips, lambda clip: clip.speaker)
    eligible = [name for name, own in speakers.items() if len({clip.recording for clip in own}) > 1]
    # NAP needs speakers with several recordings too, so evaluation never takes more than half of them.
    count = max(min(round(settings.eval_share * len(speakers)), len(eligible) // 2), 2)
    if len(eligible) < count or len(speakers) < count + 3:
        raise DellkError(
            f"there are {len(speakers)} speakers, {len(eligible)} of them with two or more recordings; "
            f"an experiment needs at least {FEWEST_SPEAKERS} speakers, 2 of them with two or more recordings"
        )
    chosen = set(chance.sample(eligible, count))
    enrolled, trials = cross_recording_trials([clip for clip in clips if clip.speaker in chosen], settings)
    tests = [(clip, clip.speaker) for clip in clips if clip.speaker in chosen]
    training = training_parts([clip for clip in clips if clip.speaker not in chosen], settings)
    return Protocol(training | {"enroll": enrolled, "test": tests}, trials)


def training_parts(clips: list[Clip], settings: ProtocolSettings) -> dict[str, list[tuple[Clip, str]]]:
    chance = random.Random(settings.seed)
    speakers = list(grouped(clips, lambda clip: clip.speaker))
    if len(speakers) < 3:
        raise DellkError(f"only {len(speakers)} speakers are left for training; add speakers who are not evaluated")
    fewest = max(min(_FEW_COHORT_SPEAKERS, len(speakers) // 2), 2)
    count = min(max(round(settings.cohort_share * len(speakers)), fewest), len(speakers) - 1)
    cohort = set(chance.sample(speakers, count))
    models = _models([clip for clip in clips if clip.speaker in cohort], settings, chance)
    kept = chance.sample(list(models), min(len(models), _MOST_COHORT_MODELS))
    return {
        "train": [(clip, clip.speaker) for clip in clips],
        "background": [(clip, clip.speaker) for clip in clips if clip.speaker not in cohort],
        "cohort": [(clip, model) for model in kept for clip in models[model]],
    }


def cross_recording_trials(clips: list[Clip], settings: ProtocolSettings) -> tuple[list[tuple[Clip, str]], list[Trial]]:
    """Enrolments, and every clip against its speaker's other recordings and against others of the same sex."""
    chance = random.Random(settings.seed)
    models = _models(clips, settings, chance)
    own_models: dict[str, list[str]] = {}
    by_sex: dict[str | None, list[str]] = {}
    for model, (first, *_) in models.items():
        own_models.setdefault(first.speaker, []).append(model)
        by_sex.setdefault(first.sex, []).append(model)
    trials = []
    for clip in clips:
        own, pool = own_models[clip.speaker], by_sex[clip.sex]
        pool = pool if len(pool) > len(own) else list(models)
        others = [
            model for model in chance.sample(pool, min(len(pool), settings.nontargets + len(own))) if model not in own
        ]
        trials += [(model, clip.key, True) for model in own if model != clip.recording]
        trials += [(model, clip.key, False) for model in others[: settings.nontargets]]
    return [(clip, model) for model, own_clips in models.items() for clip in own_clips], sorted(trials)


def _models(clips: list[Clip], settings: ProtocolSettings, chance: random.Random) -> dict[str, list[Clip]]:
    """A few recordings of each speaker. A model has its recording's name."""
    models = {}
    for own in grouped(clips, lambda clip: clip.speaker).values():
        recordings = grouped(own, lambda clip: clip.recording)
        for name in chance.sample(list(recordings), min(len(recordings), settings.models_per_speaker)):
            models[name] = recordings[name]
    return models
