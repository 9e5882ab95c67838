"""Work through the utterances of a data directory, decoding each recording once."""

import math
import os
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from dellk.augmentation import forget_recordings, perturbed
from dellk.corpus.grouping import grouped, in_turns
from dellk.errors import DellkError, naming
from dellk.io.audio import open_recording
from dellk.io.kaldi.specifiers import parse_read
from dellk.io.lists.corpora import folder_clips
from dellk.io.lists.data_dir import Utterance, has_file, read_utterances
from dellk.io.store.atomic import output_folder
from dellk.parallel import batched_by_cost, ordered_map
from dellk.runner.loop import Loop, shard
from dellk.runner.workers import forked_map
from dellk.settings.augmentation import PerturbSettings
from dellk.settings.frontend import AudioSettings

Compute = Callable[[str, Iterable[np.ndarray], float], list[np.ndarray]]  # takes the key, the blocks and the rate
Finish = Callable[[list[list[np.ndarray]]], list[list[np.ndarray]]]  # takes what `Compute` gave for some utterances
Outcome = tuple[str, list[np.ndarray] | DellkError]

_START = attrgetter("start")
_TASK_BYTES, _TASK_FILES = 1 << 21, 64  # of audio files
_MIN_TASKS = 16  # for each worker, so that they all end at about the same time
_BATCH_BYTES = 1 << 22
_HELD_BYTES = 1 << 26  # of results that come early; more wait on the output's disk


def map_utterances(
    compute: Compute,
    data: str,
    channel: int | None,
    audio: AudioSettings,
    perturb: PerturbSettings,
    loop: Loop,
    **options: Any,
) -> Iterator[tuple[str, list[np.ndarray]]]:
    """`map_listed` on this job's part of a data directory, or of a folder of audio."""
    is_audio = os.path.isdir(data) and not (audio.segments or has_file(data, "wav.scp") or has_file(data, "utt2spk"))
    everything = folder_clips(data, "any") if is_audio else read_utterances(data, audio.segments)
    utterances = list(shard(_spread(everything, audio.limit) if audio.limit else everything, loop.run.job))
    return map_listed(compute, utterances, channel, perturb, loop, parse_read(data).permissive, **options)


def map_listed(
    compute: Compute,
    utterances: list[Utterance],
    channel: int | None,
    perturb: PerturbSettings,
    loop: Loop,
    permissive: bool = False,
    *,
    finish: Finish | None = None,
    fork: bool = False,
) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Each utterance's key and results, in the order of the list. `finish` continues the work on batches.

    With `fork` the workers are processes, which scale better than threads on short utterances. The work must then
    change nothing in memory, and must not use ONNX Runtime, which does not survive a fork.
    """
    forget_recordings()
    places = {utterance.key: place for place, utterance in enumerate(utterances)}

    def run_task(task: list[list[Utterance]]) -> list[Outcome]:
        outcomes = (outcome for group in task for outcome in _computed(compute, group, channel, perturb))
        if finish:
            batches = batched_by_cost(outcomes, _bytes_of, _BATCH_BYTES)
            outcomes = (outcome for batch in batches for outcome in _finished(finish, batch))
        return sorted(dict(outcomes).items(), key=lambda outcome: places[outcome[0]])

    threads = loop.run.threads
    groups = _by_source(utterances)
    max_files = max(min(_TASK_FILES, len(groups) // (_MIN_TASKS * threads)), 1)

    def share_of_task(group: list[Utterance]) -> float:
        return max(_file_bytes(group) / _TASK_BYTES, 1 / max_files)

    tasks = list(batched_by_cost(groups, share_of_task, 1))
    with forked_map(run_task, tasks, threads) if fork else nullcontext(ordered_map(run_task, tasks, threads)) as done:
        for key, result in loop.progress(_in_order(chain.from_iterable(done), list(places)), len(places)):
            if isinstance(result, DellkError):
                loop.fail(key, result, permissive)
            else:
                loop.done += 1
                yield key, result


def _computed(
    compute: Compute, group: list[Utterance], channel: int | None, perturb: PerturbSettings
) -> Iterator[Outcome]:
    """The outcomes of one recording's utterances. If the recording fails as a whole, each gets a later one."""
    by_start = sorted(group, key=_START)
    next_starts = [utterance.start for utterance in by_start[1:]] + [math.inf]
    try:
        with open_recording(group[0].source) as recording:
            for utterance, next_start in zip(by_start, next_starts, strict=True):
                key = utterance.key
                chosen = channel if utterance.channel is None else utterance.channel
                blocks = recording.stretch(utterance.start, utterance.end, chosen, next_start)
                try:
                    with naming(utterance.source):
                        yield key, compute(key, *perturbed(blocks, recording.rate, key, perturb))
                except DellkError as error:
                    yield key, DellkError(*error.args)  # its traceback would keep the audio in memory
    except DellkError as error:
        yield from ((utterance.key, error) for utterance in group)


def _finished(finish: Finish, batch: list[Outcome]) -> list[Outcome]:
    """A batch that fails is done again one by one, to find which utterance is to blame."""
    good = {key: result for key, result in batch if not isinstance(result, DellkError)}
    try:
        finished = dict(zip(good, finish(list(good.values())), strict=True)) if good else {}
    except DellkError as error:
        if len(batch) == 1:
            return [(key, error) for key in good]
        return [outcome for single in batch for outcome in _finished(finish, [single])]
    return [(key, result if isinstance(result, DellkError) else finished[key]) for key, result in batch]


def _bytes_of(outcome: Outcome) -> int:
    _, result = outcome
    return 0 if isinstance(result, DellkError) else sum(array.nbytes for array in result)


def _file_bytes(group: list[Utterance]) -> int:
    """A pipe's size is unknown, so it gets a task to itself."""
    try:
        return os.path.getsize(group[0].source) or _TASK_BYTES
    except OSError, ValueError:
        return _TASK_BYTES


def _by_source(utterances: Iterable[Utterance]) -> list[list[Utterance]]:
    return list(grouped((utterance.source, utterance) for utterance in utterances).values())


def _spread(utterances: list[Utterance], limit: int) -> list[Utterance]:
    """Every recording's first segment, then every second one: the most variety for the least decoding."""
    groups = _by_source(utterances)
    if len(groups) > limit:
        groups = [groups[turn * len(groups) // limit] for turn in range(limit)]
    chosen = set(in_turns(sorted(group, key=_START) for group in groups)[:limit])
    return [utterance for utterance in utterances if utterance in chosen]


def _in_order(outcomes: Iterable[Outcome], keys: list[str]) -> Iterator[Outcome]:
    """A recording's segments may lie far apart in the list. Results that come early wait their turn."""
    offsets: dict[str, int] = {}
    turn = 0
    with tempfile.SpooledTemporaryFile(_HELD_BYTES, prefix=".", dir=output_folder.get()) as spool:
        for key, result in outcomes:
            if key == keys[turn]:
                yield key, result
                turn += 1
            else:
                offsets[key] = spool.seek(0, os.SEEK_END)
                pickle.dump((key, result), spool)
            while turn < len(keys) and keys[turn] in offsets:
                spool.seek(offsets.pop(keys[turn]))
                yield pickle.load(spool)
                turn += 1
