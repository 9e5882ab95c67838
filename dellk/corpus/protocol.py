"""Split a corpus into the parts of an experiment: no speaker on both sides, and no trial within one session."""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from dellk.errors import DellkError
from dellk.settings.corpus import ProtocolSettings

Trial = tuple[str, str, bool]

MIN_TRAINING_SPEAKERS = 3
MIN_SPEAKERS = MIN_TRAINING_SPEAKERS + 2  # two are evaluated
_MIN_COHORT_SPEAKERS = 8  # T-norm needs a spread of voices even in a small corpus
_MAX_COHORT_MODELS = 1000


@dataclass(frozen=True)
class Clip:
    key: str
    speaker: str
    session: str  # whose clips share a channel and a day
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
    rng = random.Random(settings.seed)
    speakers = grouped(clips, lambda clip: clip.speaker)
    eligible = [name for name, spoken in speakers.items() if len({clip.session for clip in spoken}) > 1]
    # NAP needs speakers with several sessions too, so evaluation never takes more than half of them.
    count = max(min(round(settings.eval_share * len(speakers)), len(eligible) // 2), 2)
    if len(eligible) < count or len(speakers) < count + MIN_TRAINING_SPEAKERS:
        raise DellkError(
            f"there are {len(speakers)} speakers, {len(eligible)} of them with two or more sessions; "
            f"an experiment needs at least {MIN_SPEAKERS} speakers, 2 of them with two or more sessions"
        )
    chosen = set(rng.sample(eligible, count))
    enrolled, trials = cross_session_trials([clip for clip in clips if clip.speaker in chosen], settings)
    tests = [(clip, clip.speaker) for clip in clips if clip.speaker in chosen]
    training = training_parts([clip for clip in clips if clip.speaker not in chosen], settings)
    return Protocol(training | {"enroll": enrolled, "test": tests}, trials)


def training_parts(clips: list[Clip], settings: ProtocolSettings) -> dict[str, list[tuple[Clip, str]]]:
    rng = random.Random(settings.seed)
    speakers = list(grouped(clips, lambda clip: clip.speaker))
    if len(speakers) < MIN_TRAINING_SPEAKERS:
        raise DellkError(f"only {len(speakers)} speakers are left for training; add speakers who are not evaluated")
    min_count = max(min(_MIN_COHORT_SPEAKERS, len(speakers) // 2), 2)
    count = min(max(round(settings.cohort_share * len(speakers)), min_count), len(speakers) - 1)
    cohort = set(rng.sample(speakers, count))
    models = _models([clip for clip in clips if clip.speaker in cohort], settings, rng)
    kept = rng.sample(list(models), min(len(models), _MAX_COHORT_MODELS))
    return {
        "train": [(clip, clip.speaker) for clip in clips],
        "background": [(clip, clip.speaker) for clip in clips if clip.speaker not in cohort],
        "cohort": [(clip, model) for model in kept for clip in models[model]],
    }


def cross_session_trials(clips: list[Clip], settings: ProtocolSettings) -> tuple[list[tuple[Clip, str]], list[Trial]]:
    """Enrolments, and every clip against its speaker's other sessions and against others of the same sex."""
    rng = random.Random(settings.seed)
    models = _models(clips, settings, rng)
    by_speaker: dict[str, list[str]] = {}
    by_sex: dict[str | None, list[str]] = {}
    for model, (first, *_) in models.items():
        by_speaker.setdefault(first.speaker, []).append(model)
        by_sex.setdefault(first.sex, []).append(model)
    trials = []
    for clip in clips:
        targets, pool = by_speaker[clip.speaker], by_sex[clip.sex]
        pool = pool if len(pool) > len(targets) else list(models)
        drawn = rng.sample(pool, min(len(pool), settings.nontargets + len(targets)))
        others = [model for model in drawn if model not in targets]
        trials += [(model, clip.key, True) for model in targets if model != clip.session]
        trials += [(model, clip.key, False) for model in others[: settings.nontargets]]
    return [(clip, model) for model, enrolled in models.items() for clip in enrolled], sorted(trials)


def _models(clips: list[Clip], settings: ProtocolSettings, rng: random.Random) -> dict[str, list[Clip]]:
    """A few sessions of each speaker. A model has its session's name."""
    models = {}
    for spoken in grouped(clips, lambda clip: clip.speaker).values():
        sessions = grouped(spoken, lambda clip: clip.session)
        for name in rng.sample(list(sessions), min(len(sessions), settings.models_per_speaker)):
            models[name] = sessions[name]
    return models
