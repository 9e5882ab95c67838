"""A little audio of each speaker."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import TYPE_CHECKING

from dellk.corpus.grouping import grouped_by, in_turns

if TYPE_CHECKING:
    from dellk.io.lists.data_dir import Utterance

_MAX_CLIPS = 24


def seconds(clip: Utterance) -> float:
    assert clip.end is not None
    return clip.end - clip.start


def drawn[Item](items: Sequence[Item], limit: int) -> list[Item]:
    """At most so many, in a random order that is the same on every run."""
    return random.Random(0).sample(items, min(len(items), limit))


def speaker_samples(clips: Iterable[Utterance], side_seconds: float) -> list[list[Utterance]]:
    """For each speaker, enough clips to fill two sides of that length from different sessions, if there are any."""
    samples = []
    for spoken in grouped_by("speaker", clips).values():
        sessions = list(grouped_by("session", spoken).values())[:_MAX_CLIPS]
        if all(clip.end for clip in spoken):  # decoding costs most, so few files are opened
            while len(sessions) > 2 and _shorter_side(sessions[:-1]) >= side_seconds:
                sessions.pop()
        needed = 2 * side_seconds if len(sessions) == 1 else side_seconds
        samples.append(in_turns(_first(session, needed) for session in sessions)[:_MAX_CLIPS])
    return samples


def _shorter_side(sessions: list[list[Utterance]]) -> float:
    """In seconds, if the sessions go to the two sides in turn."""
    return min(sum(seconds(clip) for session in sessions[side::2] for clip in session) for side in (0, 1))


def _first(clips: list[Utterance], needed: float) -> list[Utterance]:
    """The earliest that last so long together, as far as their ends are known."""
    kept = []
    for clip in sorted(clips, key=attrgetter("source", "start")):
        if needed <= 0:
            break
        if clip.end:
            end = min(clip.end, clip.start + max(needed, 1))
            needed -= seconds(clip)
            clip = replace(clip, end=end)
        kept.append(clip)
    return kept
