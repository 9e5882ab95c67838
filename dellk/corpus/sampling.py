"""A little audio of each speaker."""

import itertools
from collections.abc import Iterable
from dataclasses import replace

from dellk.corpus.protocol import Clip, grouped

_MAX_CLIPS = 24


def seconds(clip: Clip) -> float:
    assert clip.end is not None
    return clip.end - clip.start


def speaker_samples(clips: Iterable[Clip], side_seconds: float) -> list[list[Clip]]:
    """For each speaker, enough clips to fill two sides of that length from different sessions, if there are any."""
    samples = []
    for spoken in grouped(clips, lambda clip: clip.speaker).values():
        sessions = list(grouped(spoken, lambda clip: clip.session).values())[:_MAX_CLIPS]
        if all(clip.end is not None for clip in spoken):  # decoding costs most, so few files are opened
            while len(sessions) > 2 and all(
                sum(seconds(clip) for some in sessions[:-1][side::2] for clip in some) >= side_seconds
                for side in (0, 1)
            ):
                sessions.pop()
        needed = side_seconds * (2 if len(sessions) == 1 else 1)
        samples.append(_in_turns(_first(some, needed) for some in sessions)[:_MAX_CLIPS])
    return samples


def _first(clips: list[Clip], needed: float) -> list[Clip]:
    """The earliest that last so long together, as far as their ends are known."""
    kept = []
    for clip in sorted(clips, key=lambda clip: (clip.source, clip.start)):
        if needed > 0:
            kept.append(clip if clip.end is None else replace(clip, end=min(clip.end, clip.start + max(needed, 1))))
            needed -= 0 if clip.end is None else seconds(clip)
    return kept


def _in_turns(groups: Iterable[list[Clip]]) -> list[Clip]:
    return [clip for turn in itertools.zip_longest(*groups) for clip in turn if clip]
