"""Cut training speech into chunks like the two sides of the real trials."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace

from dellk.corpus.grouping import grouped_by, in_turns
from dellk.corpus.sampling import seconds
from dellk.io.lists.data_dir import Utterance
from dellk.training.survey import TrialShape

_MODELS_PER_SPEAKER = 4
_MIN_CHUNKS_PER_SPEAKER = 6
_MAX_CHUNK_SECONDS = 40.0
_SHORT = 0.6  # of the length that was wanted


def stretches(clips: Iterable[Utterance]) -> list[Utterance]:
    """Segments of one speaker that touch are joined, so that chunks can be longer than they are."""
    joined: list[Utterance] = []
    for clip in sorted(clips, key=lambda clip: (clip.source, clip.speaker, clip.channel or 0, clip.start)):
        last = joined[-1] if joined else None
        same = last and (last.source, last.speaker, last.channel) == (clip.source, clip.speaker, clip.channel)
        if last and same and last.end is not None and clip.end is not None and clip.start <= last.end + 0.01:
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
        speakers = sorted(speakers, key=lambda spoken: -min(len(spoken), 3))[: max(limit // _MIN_CHUNKS_PER_SPEAKER, 1)]
    return in_turns(map(in_turns, speakers))[:limit]


def in_halves(clips: list[Utterance]) -> list[Utterance]:
    """Each speaker's speech as two recordings, for a corpus in which speakers have only one."""
    halves = []
    for speaker, spoken in grouped_by("speaker", clips).items():
        if len(spoken) == 1:
            middle = spoken[0].start + seconds(spoken[0]) / 2
            spoken = [
                _chunk(spoken[0], spoken[0].start, middle),
                _chunk(spoken[0], middle, middle + seconds(spoken[0]) / 2),
            ]
        halves += [replace(clip, session=f"{speaker}/{2 * place // len(spoken)}") for place, clip in enumerate(spoken)]
    return halves


def like_tests(clips: list[Utterance], shape: TrialShape) -> list[Utterance]:
    """A clip that is no longer than real tests stays whole."""
    chance, chunks = random.Random(0), []
    for clip in clips:
        if seconds(clip) <= 1.2 * max(shape.test_seconds):
            chunks.append(_chunk(clip, clip.start, clip.start + seconds(clip)))
            continue
        start, end = clip.start, clip.start + seconds(clip)
        while end - start >= _SHORT * (length := chance.choice(shape.test_seconds)):
            chunks.append(_chunk(clip, start, start := min(start + length, end)))
    return chunks


def training_chunks(clips: list[Utterance], shape: TrialShape, limit: int) -> tuple[list[Utterance], list[Utterance]]:
    """Chunks like the tests and, if `limit` of those cannot hold all the speech, longer ones that hold more of it."""
    tests = like_tests(clips, shape)
    length = min(sum(map(seconds, clips)) / (limit // 2), _MAX_CHUNK_SECONDS)
    longer = like_tests(clips, replace(shape, test_seconds=[length]))
    if len(tests) <= limit or len(longer) > 0.8 * len(tests):
        return varied_sample(tests, limit), []
    return varied_sample(tests, limit // 2), varied_sample(longer, limit // 2)


def enrolments(clips: list[Utterance], shape: TrialShape) -> dict[str, list[Utterance]]:
    """A few models for each speaker, each from at most half of that speaker's sessions."""
    chance = random.Random(0)
    models: dict[str, list[Utterance]] = {}
    for speaker, spoken in grouped_by("speaker", clips).items():
        sessions = list(grouped_by("session", spoken).values())
        chance.shuffle(sessions)
        distinct: dict[tuple[str, ...], list[Utterance]] = {}
        for first in range(_MODELS_PER_SPEAKER):
            allowed = [sessions[(first + step) % len(sessions)] for step in range(max(len(sessions) // 2, 1))]
            sources = in_turns(chance.sample(session, len(session)) for session in allowed)
            model = _enrolment(sources, shape, chance)
            distinct[tuple(clip.key for clip in model)] = model
        models |= {f"{speaker}-model{number}": model for number, model in enumerate(distinct.values(), 1)}
    return models


def _enrolment(sources: list[Utterance], shape: TrialShape, chance: random.Random) -> list[Utterance]:
    """A chunk for each utterance of a real enrolment, and more while that is less speech than any real one has."""
    lengths = chance.choice(shape.enrolment_seconds)
    max_length = 1.2 * max(map(max, shape.enrolment_seconds))
    min_total = _SHORT * min(map(sum, shape.enrolment_seconds))
    chunks: dict[str, Utterance] = {}
    for number in range(max(len(lengths), len(sources))):
        if number >= len(lengths) and sum(map(seconds, chunks.values())) >= min_total:
            break
        source = sources[number % len(sources)]
        length = seconds(source) if seconds(source) <= max_length else lengths[number % len(lengths)]
        start = source.start + chance.uniform(0, seconds(source) - length)
        chunk = _chunk(source, start, start + length)
        chunks[chunk.key] = chunk
    return list(chunks.values())


def _chunk(clip: Utterance, start: float, end: float) -> Utterance:
    start, end = round(start, 2), round(end, 2)
    return replace(clip, key=f"{clip.key}/{start:g}-{end:g}", start=start, end=end)
