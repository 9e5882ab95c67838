"""Split a corpus into the parts of an experiment: no speaker on both sides, and no trial within one session."""

import random
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from dellk.corpus.grouping import grouped, grouped_by
from dellk.errors import DellkError
from dellk.settings.corpus import ProtocolSettings

if TYPE_CHECKING:
    from dellk.io.lists.data_dir import Utterance

Trial = tuple[str, str, bool]
type Parts = dict[str, list[Utterance]]  # in cohort and enroll, an utterance's speaker is its model

MIN_TRAINING_SPEAKERS = 3
MIN_SPEAKERS = MIN_TRAINING_SPEAKERS + 2  # two are evaluated
_MIN_COHORT_SPEAKERS = 8  # T-norm needs a spread of voices even in a small corpus
_MAX_COHORT_MODELS = 1000


def target_speakers(clips: Iterable[Utterance]) -> list[str]:
    """Those who were recorded in several sessions."""
    speakers = grouped_by("speaker", clips)
    return [name for name, spoken in speakers.items() if len({clip.session for clip in spoken}) > 1]


def split_speakers(clips: list[Utterance], settings: ProtocolSettings) -> tuple[Parts, list[Trial]]:
    speakers = {clip.speaker for clip in clips}
    eligible = target_speakers(clips)
    # NAP needs speakers with several sessions too, so evaluation never takes more than half of them.
    count = max(min(round(settings.eval_share * len(speakers)), len(eligible) // 2), 2)
    if len(eligible) < count or len(speakers) < count + MIN_TRAINING_SPEAKERS:
        raise DellkError(
            f"there are {len(speakers)} speakers, {len(eligible)} of them with two or more sessions; "
            f"an experiment needs at least {MIN_SPEAKERS} speakers, 2 of them with two or more sessions"
        )
    chosen = set(random.Random(settings.seed).sample(eligible, count))
    tests = [clip for clip in clips if clip.speaker in chosen]
    enrolled, trials = cross_session_trials(tests, settings)
    training = training_parts([clip for clip in clips if clip.speaker not in chosen], settings)
    return training | {"enroll": enrolled, "test": tests}, trials


def training_parts(clips: list[Utterance], settings: ProtocolSettings) -> Parts:
    rng = random.Random(settings.seed)
    speakers = list(grouped_by("speaker", clips))
    if len(speakers) < MIN_TRAINING_SPEAKERS:
        raise DellkError(f"only {len(speakers)} speakers are left for training; add speakers who are not evaluated")
    min_count = max(min(_MIN_COHORT_SPEAKERS, len(speakers) // 2), 2)
    wanted = max(round(settings.cohort_share * len(speakers)), min_count)
    cohort = set(rng.sample(speakers, min(wanted, len(speakers) - 1)))
    models = _models([clip for clip in clips if clip.speaker in cohort], settings, rng)
    kept = rng.sample(models, min(len(models), _MAX_COHORT_MODELS))
    background = [clip for clip in clips if clip.speaker not in cohort]
    return {"train": clips, "background": background, "cohort": _enrolled(kept)}


def cross_session_trials(clips: list[Utterance], settings: ProtocolSettings) -> tuple[list[Utterance], list[Trial]]:
    """Enrolments, and every clip against its speaker's other sessions and against others of the same sex."""
    rng = random.Random(settings.seed)
    models = _models(clips, settings, rng)
    by_speaker = grouped((first.speaker, first.session) for first, *_ in models)
    by_sex = grouped((first.sex, first.session) for first, *_ in models)
    trials = []
    for clip in clips:
        targets = by_speaker[clip.speaker]
        pool = by_sex[clip.sex]
        if len(pool) <= len(targets):  # nobody else has that sex
            pool = [first.session for first, *_ in models]
        drawn = rng.sample(pool, min(len(pool), settings.nontargets + len(targets)))
        others = [model for model in drawn if model not in targets]
        trials += [(model, clip.key, True) for model in targets if model != clip.session]
        trials += [(model, clip.key, False) for model in others[: settings.nontargets]]
    return _enrolled(models), sorted(trials)


def _models(clips: list[Utterance], settings: ProtocolSettings, rng: random.Random) -> list[list[Utterance]]:
    """A few sessions of each speaker."""
    models = []
    for spoken in grouped_by("speaker", clips).values():
        sessions = list(grouped_by("session", spoken).values())
        models += rng.sample(sessions, min(len(sessions), settings.models_per_speaker))
    return models


def _enrolled(models: list[list[Utterance]]) -> list[Utterance]:
    """A model has its session's name."""
    return [replace(clip, speaker=clip.session) for session in models for clip in session]
