"""extract-mfcc and finish-feats."""

import math
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace

import numpy as np

from dellk.errors import BadEntry, DellkError, naming
from dellk.frontend.finish import finish_features
from dellk.io.data_dir import Utterance, read_utterances
from dellk.io.records import Lineage, Record
from dellk.io.table_reader import open_table
from dellk.io.table_writer import table_writer
from dellk.parallel import batched_by_cost, ordered_map
from dellk.settings import FinishSettings, MfccSettings, Run, VadSettings
from dellk.steps.loop import Loop, shard
from dellk.steps.values import as_features, wrong_kind

Outcome = tuple[str, np.ndarray | DellkError]

_TASK_BYTES = 1 << 20


def front_end_lineage(mfcc: MfccSettings, finish: FinishSettings) -> Lineage:
    """The VAD is left out: it picks frames but does not change what a column means."""
    return {"front end": asdict(mfcc), "feature finishing": asdict(finish)}


def extract_mfcc(
    data: str, feats: str, segments: str | None, channel: int | None, vad_table: str | None,
    mfcc: MfccSettings, vad: VadSettings, finish: FinishSettings, run: Run,
) -> None:  # fmt: skip
    from dellk.frontend.features import FrontEnd
    from dellk.io.audio import open_recording

    front_end = FrontEnd(mfcc, vad, finish)
    everything = read_utterances(data, segments)
    if not everything:
        raise DellkError(f"{data} lists no utterances; check its wav.scp and segments")
    utterances = list(shard(everything, run.job))
    recordings: dict[str, list[Utterance]] = {}
    for utterance in utterances:
        chosen = utterance if utterance.channel is not None else replace(utterance, channel=channel)
        recordings.setdefault(utterance.source, []).append(chosen)

    def one_recording(own: list[Utterance]) -> Iterable[Outcome]:
        outcomes: dict[str, np.ndarray | DellkError] = {}
        by_start = sorted(own, key=lambda utterance: utterance.start)
        try:
            with open_recording(own[0].source) as recording:
                for one, next_start in zip(by_start, [u.start for u in by_start[1:]] + [math.inf], strict=True):
                    blocks = recording.stretch(one.start, one.end, one.channel, next_start)
                    try:
                        with naming(one.source):
                            outcomes[one.key] = front_end.from_blocks(blocks, recording.rate, decisions(one.key))
                    except DellkError as error:
                        outcomes[one.key] = error
        except DellkError as error:
            return [(one.key, error) for one in own]
        return [(one.key, outcomes[one.key]) for one in own]

    def one_task(task: list[list[Utterance]]) -> list[Outcome]:
        return [outcome for own in task for outcome in one_recording(own)]

    record = Record("features", front_end_lineage(mfcc, finish), asdict(vad), run.job and list(run.job))
    with _decisions(vad_table) as decisions, table_writer(feats, record) as write, Loop(run, record) as loop:
        # Short files go several to a task, which spares hand-overs between threads.
        tasks = batched_by_cost(recordings.values(), _task_share, 1)
        outcomes = (outcome for task in ordered_map(one_task, tasks, run.threads) for outcome in task)
        for key, result in loop.progress(_in_order(outcomes, [one.key for one in utterances]), len(utterances)):
            if isinstance(result, DellkError):
                loop.fail(key, result)
            else:
                write(key, result)
                loop.done += 1


def finish_feats(source: str, target: str, vad_table: str | None, finish: FinishSettings, run: Run) -> None:
    with open_table(source, "features", one_pass=not run.job) as table, _decisions(vad_table) as decisions:
        record = table.record.derived("features", run.job, **{"feature finishing": asdict(finish)})
        with table_writer(target, record) as write, Loop(run, record) as loop:
            for key, cepstra in loop.values(table, as_features):
                try:
                    finished = finish_features(cepstra, decisions(key), finish)
                except DellkError as error:
                    loop.fail(key, error)
                else:
                    write(key, finished)
                    loop.done += 1


def _task_share(own: list[Utterance]) -> float:
    small = os.path.isfile(own[0].source) and os.path.getsize(own[0].source)
    return max(small / _TASK_BYTES, 1 / 64) if small else 1


@contextmanager
def _decisions(specifier: str | None) -> Iterator[Callable[[str], np.ndarray | None]]:
    """Looks up an utterance's external VAD decisions."""
    if not specifier:
        yield lambda key: None
        return
    with open_table(specifier) as table:
        entries = table.by_key()

        def lookup(key: str) -> np.ndarray:
            if key not in entries:
                raise BadEntry(f"{table.name} has no VAD decisions for it")
            value = entries[key].load()
            if not isinstance(value, np.ndarray) or value.ndim != 1 or not np.isin(value, (0, 1)).all():
                raise wrong_kind(f"VAD decisions of 0 and 1 in {table.name}", value)
            return value > 0

        yield lookup


def _in_order(outcomes: Iterable[Outcome], keys: list[str]) -> Iterator[Outcome]:
    """A recording's segments may lie far apart in the list. Results that come early wait on disk."""
    waiting: dict[str, int | DellkError] = {}
    turn = 0
    with tempfile.TemporaryFile() as spool:
        for key, result in outcomes:
            if key == keys[turn]:
                yield key, result
                turn += 1
            elif isinstance(result, DellkError):
                waiting[key] = result
            else:
                waiting[key] = spool.seek(0, 2)
                np.save(spool, result)
            while turn < len(keys) and (held := waiting.pop(keys[turn], None)) is not None:
                if isinstance(held, int):
                    spool.seek(held)
                yield keys[turn], np.load(spool) if isinstance(held, int) else held
                turn += 1
