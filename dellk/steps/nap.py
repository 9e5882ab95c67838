"""train-nap."""

import itertools
from collections import Counter
from contextlib import ExitStack

from dellk.backend import nap as nap_maths
from dellk.errors import DellkError, naming
from dellk.io.kaldi.table_reader import open_table
from dellk.io.lists.text import read_map
from dellk.io.store.lineage import common_lineage
from dellk.io.store.records import Record
from dellk.io.store.trained import save_nap
from dellk.runner.loop import Loop, log
from dellk.runner.values import VectorCheck, gather
from dellk.settings.backend import NapSettings
from dellk.settings.base import Run


def train_nap(sources: list[str], utt2spk: str, target: str, settings: NapSettings, run: Run) -> None:
    speakers, check = read_map(utt2spk), VectorCheck()
    with ExitStack() as stack:
        tables = [stack.enter_context(open_table(source, "vectors")) for source in sources]
        lineage = common_lineage(*((table.name, table.record.lineage) for table in tables))
        loop = stack.enter_context(Loop(run, Record(), "vectors"))
        indexes = [table.by_key() for table in tables]
        for table, index in zip(tables, indexes, strict=True):
            for key in (key for key in speakers if key not in index):
                loop.fail_absent(key, table)
        if unlisted := len(indexes[0].keys() - speakers.keys()):
            log.info("%d vectors are not in %s and are not used", unlisted, utt2spk)
        sizes = Counter(speakers[key] for index in indexes for key in index if key in speakers)
        useful = [[entry for key, entry in index.items() if sizes[speakers.get(key, "")] > 1] for index in indexes]
        values = (loop.values(table, check, entries) for table, entries in zip(tables, useful, strict=True))
        keys, matrix = gather(itertools.chain.from_iterable(values), sum(map(len, useful)))
        loop.done = len(keys)
    if not keys:
        raise DellkError(f"no speaker in {utt2spk} has two vectors in {tables[0].name}; NAP needs such speakers")
    with naming(tables[0].name):
        nap = nap_maths.train_nap(matrix, [speakers[key] for key in keys], settings.rank, overwrite=True)
    save_nap(target, nap, lineage)
