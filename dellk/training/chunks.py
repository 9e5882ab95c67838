"""Cut training speech into pieces like the real trials' two sides, and make held-out trials of them."""

import itertools
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from dellk.corpus.protocol import Clip, Trial, grouped

_MODELS_PER_SPEAKER, _NONTARGETS_PER_TEST = 4, 40
_LEAST_PIECES_PER_SPEAKER = 6
_MOST_CLIPS = 24
_LONGEST_PIECE = 40.0
_SHORT = 0.6  # of the length that was wanted


@dataclass(frozen=True)
class Demands:
    """What the real trials look like."""

    test_seconds: list[float]  # a sample of the tests
    enrolment_seconds: list[list[float]]  # a sample of the models, each with its utterances
    same_sex: bool


def seconds(clip: Clip) -> float:
    assert clip.end is not None
    return clip.end - clip.start


def stretches(clips: Iterable[Clip]) -> list[Clip]:
    """Segments of one speaker that touch are joined, so that pieces can be longer than they are."""
    joined: list[Clip] = []
    for clip in sorted(clips, key=lambda clip: (clip.source, clip.speaker, clip.channel or 0, clip.start)):
        last = joined[-1] if joined else None
        same = last and (last.source, last.speaker, last.channel) == (clip.source, clip.speaker, clip.channel)
        if last and same and last.end is not None and clip.end is not None and clip.start <= last.end + 0.01:
            joined[-1] = replace(last, end=max(last.end, clip.end))
        else:
            joined.append(clip)
    return joined


def varied_sample(clips: Sequence[Clip], most: int) -> list[Clip]:
    """Speakers take turns, and so do each one's recordings. Of very many speakers, those with most recordings stay."""
    chance = random.Random(0)
    speakers = []
    for own in grouped(clips, lambda clip: clip.speaker).values():
        speakers.append([chance.sample(some, len(some)) for some in grouped(own, lambda clip: clip.recording).values()])
    if len(clips) > most:
        chance.shuffle(speakers)
        speakers = sorted(speakers, key=lambda own: -min(len(own), 3))[: max(most // _LEAST_PIECES_PER_SPEAKER, 1)]
    return _in_turns(map(_in_turns, speakers))[:most]


def speaker_samples(clips: Iterable[Clip], side_seconds: float) -> list[list[Clip]]:
    """For each speaker, enough clips to fill two sides of that length from different recordings, if there are any."""
    samples = []
    for own in grouped(clips, lambda clip: clip.speaker).values():
        recordings = list(grouped(own, lambda clip: clip.recording).values())[:_MOST_CLIPS]
        if all(clip.end is not None for clip in own):  # decoding costs most, so few recordings are opened
            while len(recordings) > 2 and all(
                sum(seconds(clip) for some in recordings[:-1][side::2] for clip in some) >= side_seconds
                for side in (0, 1)
            ):
                recordings.pop()
        needed = side_seconds * (2 if len(recordings) == 1 else 1)
        samples.append(_in_turns(_first(some, needed) for some in recordings)[:_MOST_CLIPS])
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


def in_halves(clips: list[Clip]) -> list[Clip]:
    """Each speaker's speech as two recordings, for a corpus in which speakers have only one."""
    halves = []
    for speaker, own in grouped(clips, lambda clip: clip.speaker).items():
        if len(own) == 1:
            middle = own[0].start + seconds(own[0]) / 2
            own = [_piece(own[0], own[0].start, middle), _piece(own[0], middle, middle + seconds(own[0]) / 2)]
        halves += [replace(clip, recording=f"{speaker}/{2 * place // len(own)}") for place, clip in enumerate(own)]
    return halves


def test_pieces(clips: list[Clip], demands: Demands) -> list[Clip]:
    """A clip that is no longer than real tests stays whole."""
    chance, pieces = random.Random(0), []
    for clip in clips:
        if seconds(clip) <= 1.2 * max(demands.test_seconds):
            pieces.append(_piece(clip, clip.start, clip.start + seconds(clip)))
            continue
        start, end = clip.start, clip.start + seconds(clip)
        while end - start >= _SHORT * (length := chance.choice(demands.test_seconds)):
            pieces.append(_piece(clip, start, start := min(start + length, end)))
    return pieces


def training_pieces(clips: list[Clip], demands: Demands, most: int) -> tuple[list[Clip], list[Clip]]:
    """Pieces like the tests and, if `most` of those cannot hold all the speech, longer ones that hold more of it."""
    tests = test_pieces(clips, demands)
    length = min(sum(map(seconds, clips)) / (most // 2), _LONGEST_PIECE)
    longer = test_pieces(clips, replace(demands, test_seconds=[length]))
    if len(tests) <= most or len(longer) > 0.8 * len(tests):
        return varied_sample(tests, most), []
    return varied_sample(tests, most // 2), varied_sample(longer, most // 2)


def enrolments(clips: list[Clip], demands: Demands) -> dict[str, list[Clip]]:
    """A few models for each speaker, each from at most half of that speaker's recordings."""
    chance = random.Random(0)
    models: dict[str, list[Clip]] = {}
    longest = 1.2 * max(map(max, demands.enrolment_seconds))
    for speaker, own in grouped(clips, lambda clip: clip.speaker).items():
        recordings = list(grouped(own, lambda clip: clip.recording).values())
        chance.shuffle(recordings)
        distinct: dict[tuple[str, ...], list[Clip]] = {}
        for first in range(_MODELS_PER_SPEAKER):
            allowed = [recordings[(first + i) % len(recordings)] for i in range(max(len(recordings) // 2, 1))]
            sources = _in_turns(chance.sample(some, len(some)) for some in allowed)
            model = _model(sources, chance.choice(demands.enrolment_seconds), longest, chance)
            distinct[tuple(clip.key for clip in model)] = model
        models |= {f"{speaker}-model{number}": model for number, model in enumerate(distinct.values(), 1)}
    return models


def _model(sources: list[Clip], lengths: list[float], longest: float, chance: random.Random) -> list[Clip]:
    """One piece for each length, and more if the sources are so short that there is too little speech."""
    pieces: dict[str, Clip] = {}
    for number, (source, length) in enumerate(zip(itertools.cycle(sources), itertools.cycle(lengths), strict=False)):
        enough = sum(map(seconds, pieces.values())) >= _SHORT * sum(lengths) or number >= len(sources)
        if number >= len(lengths) and (enough or (len(lengths) == 1 and longest < 2 * seconds(source))):
            break
        length = seconds(source) if seconds(source) <= longest else length
        start = source.start + chance.uniform(0, seconds(source) - length)
        piece = _piece(source, start, start + length)
        pieces[piece.key] = piece
    return list(pieces.values())


def _piece(clip: Clip, start: float, end: float) -> Clip:
    start, end = round(start, 2), round(end, 2)
    return replace(clip, key=f"{clip.key}/{start:g}-{end:g}", start=start, end=end)


def assign_folds(clips: list[Clip], folds: int) -> dict[str, int]:
    """Speakers with several recordings give target trials. A few of the others join them as further impostors."""
    speakers = grouped(clips, lambda clip: clip.speaker)
    ordered = sorted(speakers, key=lambda name: (speakers[name][0].sex or "", name))
    several = [name for name in ordered if len({clip.recording for clip in speakers[name]}) > 1]
    single = sorted(set(ordered) - set(several))[::4][: len(several)]
    return {name: place % folds for place, name in enumerate(several + single)}


def held_out_trials(
    models: dict[str, list[Clip]], tests: list[Clip], fold_of: dict[str, int], demands: Demands
) -> list[Trial]:
    """Both sides of a trial are in one fold, and never in one recording."""
    chance, trials = random.Random(0), []
    peers: dict[int, list[str]] = {}
    for name, own in models.items():
        peers.setdefault(fold_of[own[0].speaker], []).append(name)
    for test in (test for test in tests if test.speaker in fold_of):
        others = []
        for name in peers[fold_of[test.speaker]]:
            if models[name][0].speaker != test.speaker:
                others.append(name)
            elif all(clip.recording != test.recording for clip in models[name]):
                trials.append((name, test.key, True))
        if demands.same_sex:  # a tiny fold may have no other speaker of that sex
            others = [name for name in others if models[name][0].sex == test.sex] or others
        trials += [(name, test.key, False) for name in chance.sample(others, min(len(others), _NONTARGETS_PER_TEST))]
    return sorted(trials)
