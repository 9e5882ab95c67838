"""make-supervectors."""

import functools
import zlib
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from dellk.commands.command import arguments, command
from dellk.commands.options import option
from dellk.errors import BadEntry, DellkError
from dellk.extractors.supervectors import FeatureMap, RankTable, Supervectors, map_estimate, rank_sample
from dellk.io.kaldi.table_reader import Table, open_table
from dellk.io.store.kinds import TABLE
from dellk.io.store.lineage import Lineage
from dellk.io.store.references import StageRef
from dellk.io.store.trained import load_quantizer
from dellk.parallel import batched_by_cost
from dellk.runner.loop import Loop
from dellk.runner.values import describe, require_finite
from dellk.settings.base import Run
from dellk.settings.extractors import KernelSettings
from dellk.sparse import SparseVector, Value, stack, stored_values, unstack

_BATCH_BYTES = 1 << 19  # stays in the cache
_RANK_BATCH_BYTES = 7 << 20  # a batch shares one pass over the table of ranks


@command(
    "make-supervectors",
    writes=TABLE,
    shards=True,
    example="dellk make-supervectors --kernel eslr ubm counts.scp vectors.scp",
)
@arguments("UBM", "STATS", "VECTORS>")
@option("--background", "STATS", "The counts that --kernel rank ranks against.")
def make_supervectors(
    ubm: str, stats: str, output: str, background: str | None, kernel: KernelSettings, run: Run
) -> None:
    """UBM may be a vocabulary. Sparse counts give sparse vectors as long as tau is 0."""
    quantizer, lineage = load_quantizer(ubm, "ubm", "vocabulary")
    feature_map = FeatureMap(kernel, quantizer)
    is_gsv = kernel.kernel == "gsv"
    if is_gsv and not feature_map.gmm:
        raise DellkError(f"--kernel gsv needs a UBM, but {ubm} is a vocabulary; choose another kernel")
    check = functools.partial(_check, feature_map, ubm)
    identity: Lineage = {"kernel": kernel.kernel}
    identity |= {"relevance": kernel.relevance} if is_gsv else {"tau": feature_map.tau}
    budget, counts = _BATCH_BYTES, None

    def cost(statistics: Value) -> int:
        return max(statistics.nbytes, 4 * len(feature_map.prior) if feature_map.tau else 0)

    if kernel.kernel == "rank":
        if not background:
            raise DellkError("--kernel rank needs --background STATS, the counts to rank against")
        budget, counts = _RANK_BATCH_BYTES, background
        with open_table(background, "statistics") as table:
            table.lineage_with(ubm, lineage)
            ranks = _rank_table(table, feature_map, check, cost, run)
        feature_map = replace(feature_map, rank_table=ranks)
        identity["background"] = f"{zlib.crc32(ranks.values.data):08x}"
    lineage["kernel"] = identity

    def compute(batch: list[Any]) -> list[Value]:
        return unstack(feature_map(np.stack(batch, dtype=np.float32) if is_gsv else stack(batch)))

    with open_table(stats, "statistics", one_pass=not run.job) as table:
        record = table.record.derived("vectors", run.job, **table.lineage_with(ubm, lineage))
        record.settings = table.record.settings
        record.lineage["transform"] = "none"
        described = {"kernel": asdict(kernel), "exact": table.record.settings.get("exact", False)}
        record.stages.append(StageRef.of(Supervectors.kind, described, ubm=ubm, counts=counts))
        loop = Loop(run)
        loop.write_table(output, record, loop.map_batches(compute, loop.each(table, check), cost, budget))


def _rank_table(
    table: Table, feature_map: FeatureMap, check: Callable[[Value], Value], cost: Callable[[Value], int], run: Run
) -> RankTable:
    table.entries = table.index[rank_sample(len(table.index))]
    with Loop(replace(run, job=None), "background vectors") as loop:
        usable = {key for key, _ in loop.each(table, check)}
    counts = (check(entry.load()) for entry in table.entries if entry.key in usable)
    batches = batched_by_cost(counts, cost, _RANK_BATCH_BYTES)
    weights = (map_estimate(stack(batch), feature_map.prior, feature_map.tau) for batch in batches)
    return RankTable.from_batches(weights, len(usable), len(feature_map.prior))


def _check(feature_map: FeatureMap, quantizer_path: str, value: Value) -> Value:
    """Counts, which first-order statistics also hold, or for GSV the whole statistics."""
    size, gmm = len(feature_map.prior), feature_map.gmm
    first_order = gmm is not None and value.shape == (size, 1 + gmm.dim)
    if feature_map.settings.kernel == "gsv" and not first_order:
        raise DellkError(
            f"--kernel gsv needs first-order statistics of {quantizer_path} ({size} rows) but found {describe(value)}; "
            "run accumulate-stats --first-order with that UBM"
        )
    if not first_order and value.shape != (size,):
        raise DellkError(
            f"expected the {size} counts of {quantizer_path} but found {describe(value)}; check both files"
        )
    require_finite(value)
    counts = value[:, 0] if first_order and not isinstance(value, SparseVector) else value
    if stored_values(counts).min(initial=0) < 0:
        raise DellkError("a count is negative, so these are not statistics; check the order of the arguments")
    if not (feature_map.tau or stored_values(counts).any()):
        raise BadEntry("it has no counts, and with --tau 0 there is no prior to fall back on")
    return value if feature_map.settings.kernel == "gsv" else counts
