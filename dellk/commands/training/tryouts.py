"""try-back-ends."""

import itertools
import os
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

import click
import numpy as np

from dellk.commands.command import arguments, command
from dellk.errors import naming
from dellk.io.kaldi.table_reader import open_table
from dellk.io.lists.enrolments import read_enrolments
from dellk.io.lists.text import read_map
from dellk.io.lists.trial_files import read_key
from dellk.io.store.container import Container, write_container
from dellk.io.store.lineage import common_lineage
from dellk.io.store.records import Record
from dellk.io.store.references import FileRef
from dellk.runner.loop import Loop, log
from dellk.runner.values import VectorCheck, gather
from dellk.settings.base import Run
from dellk.settings.choice import TryoutSettings
from dellk.sparse import dense
from dellk.training.tryouts import BackEnd, Fold, try_back_ends


def read_pieces(
    sources: list[str], speaker_of: dict[str, str], run: Run
) -> tuple[list[str], np.ndarray, int, list[Record]]:
    """Keys and vectors of all the tables, how many the first has, and the tables' records."""
    with ExitStack() as stack, Loop(run, Record(), "vectors") as loop:
        tables = [stack.enter_context(open_table(source, "vectors")) for source in sources]
        common_lineage(*((table.name, table.record.lineage) for table in tables))
        listed, check = [[one for one in table.entries if one.key in speaker_of] for table in tables], VectorCheck()
        values = (loop.values(table, check, entries) for table, entries in zip(tables, listed, strict=True))
        keys, vectors = gather(itertools.chain.from_iterable(values), sum(map(len, listed)))
        loop.done = len(keys)
    return keys, dense(vectors), len(listed[0]), [table.record for table in tables]


@command("try-back-ends", blas=True, example="dellk try-back-ends --copies room.scp exp/pieces pieces.scp mel.tryouts")
@arguments("PIECES", "VECTORS", "TRYOUTS>")
@click.option("--copies", multiple=True, metavar="VECTORS", help="Perturbed copies of the pieces, with the same keys.")
def try_out(
    pieces: str, vectors: str, output: str, copies: tuple[str, ...], settings: TryoutSettings, run: Run
) -> None:
    """PIECES is from cut-pieces. Each fold's back ends are trained without its speakers."""
    # `sources` are the pieces' vectors, and then their copies'. A piece that a table lacks had no speech.
    sources = [vectors, *copies]
    speaker_of, fold_of = read_map(f"{pieces}/train/utt2spk"), read_map(f"{pieces}/spk2fold", "SPEAKER FOLD")
    keys, vectors, originals, records = read_pieces(sources, speaker_of, run)
    row_of = {key: row for row, key in enumerate(keys[:originals])}
    owners = np.unique([speaker_of[key] for key in keys], return_inverse=True)[1]
    folds = np.array([fold_of.get(speaker_of[key], "") for key in keys])
    is_copy = np.arange(len(keys)) >= len(row_of)
    cohort = np.array([row_of[key] for key in read_map(f"{pieces}/cohort/utt2spk") if key in row_of])

    trials, _ = read_key(f"{pieces}/trials")
    enrolments = read_enrolments(f"{pieces}/enroll/utt2spk")
    model_rows = [
        np.array([row_of[key] for key in enrolments[name] if key in row_of], int) for name in trials.models.names
    ]
    test_rows = np.array([row_of.get(name, -1) for name in trials.tests.names])
    usable = (test_rows[trials.tests.codes] >= 0) & np.array([len(rows) > 0 for rows in model_rows])[
        trials.models.codes
    ]
    found: dict[BackEnd, np.ndarray] = {}
    for name in sorted(set(fold_of.values())):
        own = np.flatnonzero(usable & (folds[test_rows[trials.tests.codes]] == name))
        models, rows = np.unique(trials.models.codes[own], return_inverse=True)
        tests, columns = np.unique(trials.tests.codes[own], return_inverse=True)
        others = folds != name
        fold = Fold(
            np.flatnonzero(others & ~is_copy),
            np.flatnonzero(others & is_copy),
            cohort[others[cohort]],
            [model_rows[model] for model in models],
            test_rows[tests],
        )
        with naming(f"{sources[0]}, fold {name}"):
            for back_end, scores in try_back_ends(vectors, owners, fold, settings) if len(own) else ():
                found.setdefault(back_end, np.full(len(trials), np.nan, np.float32))[own] = scores[rows, columns]
    # A rank may suit some folds only.
    complete = {back_end: scores for back_end, scores in found.items() if not np.isnan(scores[usable]).any()}
    header: dict[str, Any] = {
        "lineage": common_lineage(*((name, one.lineage) for name, one in zip(sources, records, strict=True))),
        "back_ends": list(map(asdict, complete)),
        "dim": vectors.shape[1],
        "cohort": len(cohort),
    }
    header["tables"] = [FileRef.to(source).to_json(os.path.dirname(os.path.realpath(output))) for source in sources]
    stages = records[0].stages
    header["extractor"] = stages[-1].kind if stages else None
    sizes = (
        file.content.get("bytes", 0) for stage in stages if stage.kind != "network" for file in stage.files.values()
    )
    header["extractor_bytes"] = sum(sizes)
    write_container(output, Container("tryouts", header, {"scores": np.array(list(complete.values()))}))
    log.info("%d back ends tried on %d trials", len(complete), usable.sum())
