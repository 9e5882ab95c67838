"""extract-mfcc and finish-feats."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict

import numpy as np

from dellk.errors import BadEntry, DellkError
from dellk.frontend.finish import finish_features
from dellk.io.kaldi.table_reader import open_table
from dellk.io.kaldi.table_writer import table_writer
from dellk.io.store.records import FRONT_END_TOPICS, Record
from dellk.runner.loop import Loop
from dellk.runner.values import as_features, wrong_kind
from dellk.settings.base import Run
from dellk.settings.frontend import AudioSettings, FinishSettings, MfccSettings, PerturbSettings, VadSettings


def extract_mfcc(
    data: str, feats: str, channel: int | None, vad_table: str | None, audio: AudioSettings, perturb: PerturbSettings,
    mfcc: MfccSettings, vad: VadSettings, finish: FinishSettings, run: Run,
) -> None:  # fmt: skip
    from dellk.frontend.features import FrontEnd
    from dellk.runner.recordings import map_utterances

    front_end = FrontEnd(mfcc, vad, finish)
    stages = (mfcc, finish) if vad_table else (mfcc, vad, finish)
    record = Record().derived("features", run.job, **{FRONT_END_TOPICS[type(one)]: asdict(one) for one in stages})
    with _decisions(vad_table) as decisions, table_writer(feats, record) as write, Loop(run, record) as loop:

        def compute(key: str, blocks: Iterable[np.ndarray], rate: float) -> list[np.ndarray]:
            return [front_end.from_blocks(blocks, rate, decisions(key))]

        for key, (features,) in map_utterances(compute, data, channel, audio, perturb, loop):
            write(key, features)


def finish_feats(source: str, target: str, vad_table: str | None, finish: FinishSettings, run: Run) -> None:
    with open_table(source, "features", one_pass=not run.job) as table, _decisions(vad_table) as decisions:
        record = table.record.derived("features", run.job, **{"finish-feats setting": asdict(finish)})
        with table_writer(target, record) as write, Loop(run, record) as loop:
            for key, cepstra in loop.values(table, as_features):
                try:
                    finished = finish_features(cepstra, decisions(key), finish)
                except DellkError as error:
                    loop.fail(key, error)
                else:
                    write(key, finished)
                    loop.done += 1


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
