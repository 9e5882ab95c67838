"""extract-vectors and transform, which run any stage of their role."""

import os
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from dellk.commands.command import arguments, command
from dellk.commands.options import channel_option
from dellk.errors import DellkError, naming
from dellk.io.kaldi.table_reader import Table, open_table
from dellk.io.store.kinds import TABLE
from dellk.io.store.records import Record
from dellk.io.store.stages import StoredStage, open_stage
from dellk.runner.blocks import map_blocks
from dellk.runner.loop import Loop
from dellk.runner.values import StatisticsCheck, VectorCheck, features_for
from dellk.settings.augmentation import PerturbSettings
from dellk.settings.base import Run
from dellk.settings.frontend import AudioSettings
from dellk.sparse import Matrix
from dellk.stage import AudioStage, Extractor, Stage, Transform

if TYPE_CHECKING:
    from dellk.runner.one_pass import Output

_BATCH_BYTES = 16 << 20


@command("extract-vectors", writes=TABLE, shards=True, example="dellk extract-vectors extractor stats.scp ivectors.scp")
@arguments("EXTRACTORS...", "SOURCE", "VECTORS>")
@channel_option
@click.option("--compress", is_flag=True, help="Store 16 bits a value, as Kaldi's compressed matrices of one row.")
def extract_vectors(
    extractors: tuple[str, ...],
    source: str,
    output: str,
    channel: int | None,
    compress: bool,
    audio: AudioSettings,
    perturb: PerturbSettings,
    run: Run,
) -> None:
    """Each of EXTRACTORS is a file from train-extractor, train-ivector or import-network, or a word: `pooled` gives the
    means and standard deviations of the features, and `duration` the seconds of speech.

    SOURCE is a table of features or of first-order statistics, or a data directory if the extractor knows its front
    end. A network that gives a vector for each frame writes features. Several extractors share one pass over a data
    directory; in VECTORS, {} then stands for each one's file name without its extension.
    """
    stages = {name: open_stage(name, Stage) for name in extractors}  # type: ignore[type-abstract]
    for name, stored in stages.items():
        if not isinstance(stored.stage, AudioStage | Extractor):
            raise DellkError(f"{name} is a {stored.stage.kind}, not an extractor; check the order of the arguments")
    (stage_source, stored), *others = stages.items()
    if not isinstance(stored.stage, Extractor) or os.path.isdir(source):
        from dellk.runner.one_pass import write_tables

        write_tables(
            [_from_audio(*pair) for pair in stages.items()], source, output, channel, audio, perturb, run, compress
        )
        return
    if others:
        raise DellkError(f"several extractors need a data directory, and {source} is none; run them one at a time")
    if channel is not None or audio != AudioSettings() or perturb != PerturbSettings():
        raise DellkError(f"{source} is a table, so the options for audio do not apply; give a data directory")
    with open_table(source, one_pass=not run.job) as table:
        kind = table.record.kind
        is_statistics = kind == "statistics" and hasattr(stored.stage, "from_statistics")  # only a record can tell
        if not is_statistics and kind not in ("features", None):
            raise DellkError(f"{table.name} holds {kind}, not features; check the order of the arguments")
        lineage = table.lineage_with(stage_source, stored.lineage)
        record = table.record.derived("vectors", run.job, **lineage | _made_by(stored))
        record.stages.append(stored.reference)
        loop = Loop(run)
        loop.write_table(output, record, _extracted(stored.stage, table, is_statistics, loop), compress)


def _made_by(stored: StoredStage[Any]) -> dict[str, str]:
    return {"extractor": stored.identity, "transform": "none"}


def _from_audio(name: str, stored: StoredStage[Any]) -> Output:
    """An extractor brings the front end that it was trained on."""
    from dellk.runner.one_pass import Output

    stage, stages = stored.stage, [stored.reference]
    if isinstance(stage, AudioStage):
        record = Record("vectors" if stage.gives_vectors else "features", {"network": stored.identity}, stages=stages)
        return Output(name, stage, list, record)
    record = Record("vectors", stored.lineage | _made_by(stored), stages=stages)
    return Output(name, stored.lineage, stage.extract, record)


def _extracted(extractor: Any, table: Table, is_statistics: bool, loop: Loop) -> Iterator[tuple[str, np.ndarray]]:
    if is_statistics:
        check = StatisticsCheck(extractor.check_statistics)
        return map_blocks(extractor.from_statistics, table, check, loop, _BATCH_BYTES)
    utterances = loop.each(table, partial(features_for, extractor))
    return loop.map_batches(extractor.extract, utterances, lambda frames: frames.nbytes, _BATCH_BYTES)


@command("transform", writes=TABLE, shards=True, example="dellk transform projection ivectors.scp projected.scp")
@arguments("TRANSFORM", "VECTORS", "OUT>")
def transform(transform: str, vectors: str, output: str, run: Run) -> None:
    """TRANSFORM may also be Kaldi's transform.mat or mean.vec, or the word `length` to normalise length alone."""
    stored = open_stage(transform, Transform)  # type: ignore[type-abstract]
    with open_table(vectors, "vectors", one_pass=not run.job) as table:
        lineage = table.lineage_with(transform, stored.lineage)
        earlier = lineage.get("transform", "none")
        lineage["transform"] = stored.identity if earlier == "none" else f"{earlier}, {stored.identity}"
        record = table.record.derived("vectors", run.job, **lineage)
        record.stages.append(stored.reference)

        def apply(block: Matrix) -> np.ndarray:
            with naming(transform):
                return stored.stage(block)

        loop = Loop(run, "vectors")
        loop.write_table(output, record, map_blocks(apply, table, VectorCheck(), loop, _BATCH_BYTES))
