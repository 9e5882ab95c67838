"""Cut the training speech into chunks, and into enrolments like the real ones."""

import itertools
import random
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from dellk.corpus.grouping import grouped_by, in_turns
from dellk.corpus.sampling import seconds
from dellk.io.lists.data_dir import Utterance

_MODELS_PER_SPEAKER = 4
_MIN_CHUNKS_PER_SPEAKER = 6
SHORT_SECONDS = 9  # a clip of this length is never cut


def stretches(clips: Iterable[Utterance]) -> list[Utterance]:
    """Segments of one speaker that touch are joined, so that chunks can be longer than they are."""
    joined: list[Utterance] = []
    for clip in sorted(clips, key=lambda clip: (_track(clip), clip.start)):
        last = joined[-1] if joined else None
        if last and _track(last) == _track(clip) and last.end and clip.end and clip.start <= last.end + 0.01:
            joined[-1] = replace(last, end=max(last.end, clip.end))
        else:
            joined.append(clip)
    return joined


def varied_sample(clips: Sequence[Utterance], limit: int) -> list[Utterance]:
    """Speakers take turns, and so do each one's recordings. Of very many speakers, those with most recordings stay."""
    chance = random.Random(0)
    speakers = []
    for spoken in grouped_by("speaker", clips).values():
        speakers.append([chance.sample(some, len(some)) for some in grouped_by("session", spoken).values()])
    if len(clips) > limit:
        chance.shuffle(speakers)
        speakers = sorted(speakers, key=lambda spoken: -min(len(spoken), 3))[: limit // _MIN_CHUNKS_PER_SPEAKER]
    return in_turns(map(in_turns, speakers))[:limit]


def split(clip: Utterance, count: int) -> list[Utterance]:
    """Into equal parts, and at least one."""
    cuts = np.linspace(0, seconds(clip), max(count, 1) + 1).tolist()
    return [excerpt(clip, end - start, start) for start, end in itertools.pairwise(cuts)]


def excerpt(clip: Utterance, length: float, offset: float = 0) -> Utterance:
    """It is shorter if the clip ends first. The same cut always has the same key."""
    start = round(clip.start + offset, 2)
    end = round(clip.start + min(offset + length, seconds(clip)), 2)
    return replace(clip, key=f"{clip.key}/{start}-{end}", start=start, end=end)


def as_sessions(clips: list[Utterance]) -> list[Utterance]:
    """For a corpus in which speakers have one session: each clip counts as one, or each half of an only clip."""
    parts = []
    for spoken in grouped_by("speaker", clips).values():
        parts += spoken if len(spoken) > 1 else split(spoken[0], 2)
    return [replace(part, session=part.key) for part in parts]


def enrolments(clips: list[Utterance], utterance_seconds: float, total_seconds: float) -> dict[str, list[Utterance]]:
    """A few models for each speaker, each from at most half of that speaker's sessions."""
    utterances = [excerpt(clip, max(utterance_seconds, SHORT_SECONDS)) for clip in clips]
    count = max(round(total_seconds / statistics.median(map(seconds, utterances))), 1)
    chance, models = random.Random(0), {}
    for speaker, spoken in grouped_by("speaker", utterances).items():
        sessions = list(grouped_by("session", spoken).values())
        chance.shuffle(sessions)
        for first in range(min(len(sessions), _MODELS_PER_SPEAKER)):
            allowed = (2 * sessions)[first : first + len(sessions) // 2]
            models[f"{speaker}-model{first + 1}"] = in_turns(allowed)[:count]
    return models


def _track(clip: Utterance) -> tuple[str, str, int]:
    return clip.source, clip.speaker, clip.channel or 0
