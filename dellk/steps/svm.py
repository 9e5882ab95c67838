"""train-svm."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from dellk.backend.svm import Background, Enrolment, GramSolver, choose_solver
from dellk.errors import naming
from dellk.io.kaldi.table_reader import Table, open_table
from dellk.io.kaldi.table_writer import table_writer
from dellk.io.lists.enrolments import read_enrolments
from dellk.io.store.records import Lineage, Record, common_lineage
from dellk.io.store.trained import load_nap
from dellk.parallel import batched_by_cost
from dellk.runner.loop import Loop, log, shard
from dellk.runner.values import VectorCheck, gather
from dellk.scoring.trials import match_names
from dellk.settings.backend import SvmSettings
from dellk.settings.base import Run
from dellk.sparse import row_dots, stack

_BATCH_BYTES = 32 << 20


def load_background(source: str, nap_path: str | None, run: Run) -> tuple[Background, list[str], Lineage]:
    nap, nap_lineage = load_nap(nap_path) if nap_path else (None, {"NAP": "none"})
    with open_table(source, "vectors") as table, Loop(replace(run, job=None), Record(), "background vectors") as loop:
        lineage = common_lineage((str(nap_path), nap_lineage), (table.name, table.record.lineage))
        check = VectorCheck() if nap is None else VectorCheck(nap.shape[1], str(nap_path))
        keys, matrix = gather(loop.values(table, check), len(list(table.entries)))
        loop.done = len(keys)
    with naming(table.name):
        return Background(matrix, nap, overwrite=True), keys, lineage


def train_svm(
    background_source: str, enrol: str, utt2model: str, target: str, nap_path: str | None,
    settings: SvmSettings, run: Run,
) -> None:  # fmt: skip
    listed = read_enrolments(utt2model)
    background, background_keys, lineage = load_background(background_source, nap_path, run)
    with open_table(enrol, "vectors") as table:
        lineage = common_lineage((background_source, lineage), (table.name, table.record.lineage))
        record = table.record.derived("models", run.job, **lineage)
        record.settings = asdict(settings := replace(settings, solver=choose_solver(background, settings)))
        with table_writer(target, record) as write, Loop(run, record, "models") as loop:
            enrolments = _enrolments(listed, table, background, background_keys, background_source, loop)
            solver = None
            for batch in batched_by_cost(
                loop.progress(enrolments), lambda item: _bytes(item[1], background), _BATCH_BYTES
            ):
                loop.stop_if_failed()
                solver = solver or _solver(background, settings, run.threads)
                for (model, _), vector in zip(batch, solver.train([one for _, one in batch]), strict=True):
                    write(model, vector)
                loop.done += len(batch)


def _solver(background: Background, settings: SvmSettings, threads: int) -> Any:
    log.info("solving with %s against %d vectors of dimension %d", settings.solver, background.count, background.dim)
    if settings.solver == "gram":
        return GramSolver(background, settings, threads)
    from dellk.backend.liblinear_solver import LiblinearSolver

    return LiblinearSolver(background, settings)


def _bytes(enrolment: Enrolment, background: Background) -> int:
    return 4 * (background.dim + background.count * len(enrolment.vectors)) + sum(v.nbytes for v in enrolment.vectors)


def _enrolments(
    listed: dict[str, list[str]],
    table: Table,
    background: Background,
    background_keys: list[str],
    origin: str,
    loop: Loop,
) -> Iterator[tuple[str, Enrolment]]:
    entries = list(table.entries)
    names = list(dict.fromkeys(name for own in listed.values() for name in own))
    places = dict(zip(names, match_names(names, [entry.key for entry in entries]).tolist(), strict=True))
    mine = list(shard(listed, loop.run.job))
    for name in (name for model in mine for name in listed[model] if places[name] < 0):
        loop.fail_absent(name, table)
    loop.stop_if_failed()
    rows, check = {key: row for row, key in enumerate(background_keys)}, VectorCheck(background.dim, origin)
    for model in mine:
        own = dict(loop.values(table, check, (entries[places[name]] for name in listed[model] if places[name] >= 0)))
        if not own:
            loop.fail(model, "none of its enrolment utterances is left")
            continue
        # An id alone is no proof: two corpora may both have an utt1.
        shared = [key for key in own if key in rows]
        same = [rows[key] for key in shared if _is_row(background, rows[key], own[key])]
        yield model, Enrolment(list(own.values()), same)


def _is_row(background: Background, row: int, vector: Any) -> bool:
    stored = background.vectors[row : row + 1]
    difference = background.centred(stack([vector])) - stored
    return bool(row_dots(difference, difference)[0] < 1e-6 * background.mean_square)
