"""Work through the utterances of a data directory, decoding each recording once."""

import math
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from dellk.errors import DellkError, naming
from dellk.io.audio import open_recording
from dellk.io.kaldi.specifiers import parse_read
from dellk.io.lists.data_dir import Utterance, read_utterances
from dellk.parallel import batched_by_cost, ordered_map
from dellk.runner.augmentation import perturbed
from dellk.runner.loop import Loop, shard
from dellk.settings.augmentation import PerturbSettings
from dellk.settings.frontend import AudioSettings

Compute = Callable[[str, Iterable[np.ndarray], float], list[np.ndarray]]  # key, blocks, rate
Outcome = tuple[str, list[np.ndarray] | DellkError]

_TASK_BYTES, _TASK_FILES = 1 << 21, 64


def map_utterances(
    compute: Compute, data: str, channel: int | None, audio: AudioSettings, perturb: PerturbSettings, loop: Loop
) -> Iterator[tuple[str, list[np.ndarray]]]:
    """The results of this job's utterances, in the order of their list."""
    everything = read_utterances(data, audio.segments)
    if not everything:
        raise DellkError(f"{data} lists no utterances; check its wav.scp and segments")
    utterances = list(shard(_spread(everything, audio.limit) if audio.limit else everything, loop.run.job))
    return map_listed(compute, utterances, channel, perturb, loop, parse_read(data).permissive)


def map_listed(
    compute: Compute,
    utterances: list[Utterance],
    channel: int | None,
    perturb: PerturbSettings,
    loop: Loop,
    permissive: bool = False,
) -> Iterator[tuple[str, list[np.ndarray]]]:
    recordings = _by_source(one if one.channel is not None else replace(one, channel=channel) for one in utterances)

    def one_recording(own: list[Utterance]) -> list[Outcome]:
        outcomes: dict[str, list[np.ndarray] | DellkError] = {}
        by_start = sorted(own, key=lambda utterance: utterance.start)
        try:
            with open_recording(own[0].source) as recording:
                for one, next_start in zip(by_start, [u.start for u in by_start[1:]] + [math.inf], strict=True):
                    blocks = recording.stretch(one.start, one.end, one.channel, next_start)
                    try:
                        with naming(one.source):
                            outcomes[one.key] = compute(one.key, *perturbed(blocks, recording.rate, one.key, perturb))
                    except DellkError as error:
                        outcomes[one.key] = error
        except DellkError as error:
            return [(one.key, error) for one in own]
        return [(one.key, outcomes[one.key]) for one in own]

    def one_task(task: list[list[Utterance]]) -> list[Outcome]:
        return [outcome for own in task for outcome in one_recording(own)]

    tasks = batched_by_cost(recordings, _task_share, 1)
    outcomes = (outcome for task in ordered_map(one_task, tasks, loop.run.threads) for outcome in task)
    for key, result in loop.progress(_in_order(outcomes, [one.key for one in utterances]), len(utterances)):
        if isinstance(result, DellkError):
            loop.fail(key, result, permissive)
        else:
            loop.done += 1
            yield key, result


def _by_source(utterances: Iterable[Utterance]) -> list[list[Utterance]]:
    groups: dict[str, list[Utterance]] = {}
    for utterance in utterances:
        groups.setdefault(utterance.source, []).append(utterance)
    return list(groups.values())


def _spread(utterances: list[Utterance], limit: int) -> list[Utterance]:
    """Every recording's first segment, then every second one: the most variety for the least decoding."""
    groups = _by_source(utterances)
    if len(groups) > limit:
        groups = [groups[turn * len(groups) // limit] for turn in range(limit)]
    turns = {one: turn for own in groups for turn, one in enumerate(sorted(own, key=lambda one: one.start))}
    chosen = set(sorted(turns, key=turns.__getitem__)[:limit])
    return [utterance for utterance in utterances if utterance in chosen]


def _task_share(own: list[Utterance]) -> float:
    """Short files go several to a task, which spares hand-overs between threads."""
    size = os.path.isfile(own[0].source) and os.path.getsize(own[0].source)
    return max(size / _TASK_BYTES, 1 / _TASK_FILES) if size else 1


def _in_order(outcomes: Iterable[Outcome], keys: list[str]) -> Iterator[Outcome]:
    """A recording's segments may lie far apart in the list. Results that come early wait on disk."""
    waiting: dict[str, tuple[int, int] | DellkError] = {}
    turn = 0
    with tempfile.TemporaryFile() as spool:
        for key, result in outcomes:
            if key == keys[turn]:
                yield key, result
                turn += 1
            elif isinstance(result, DellkError):
                waiting[key] = result
            else:
                waiting[key] = spool.seek(0, os.SEEK_END), len(result)
                for array in result:
                    np.save(spool, array)
            while turn < len(keys) and (held := waiting.pop(keys[turn], None)) is not None:
                if isinstance(held, DellkError):
                    yield keys[turn], held
                else:
                    spool.seek(held[0])
                    yield keys[turn], [np.load(spool) for _ in range(held[1])]
                turn += 1
