"""The score command."""

from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import IO

import click
import numpy as np

from dellk.backend.svm_scorer import Svm
from dellk.commands.backend.enrolment import open_scorer
from dellk.commands.command import arguments, command
from dellk.errors import DellkError, naming
from dellk.io.kaldi.table_reader import Table, open_table
from dellk.io.kaldi.table_writer import recorded_output
from dellk.io.lists.declared import ListSettings
from dellk.io.lists.trial_files import read_trials, write_columns
from dellk.io.store.kinds import SCORES
from dellk.io.store.lineage import NORMALISATION, Lineage, common_lineage
from dellk.io.store.references import FileRef, StageRef
from dellk.io.store.stages import StoredStage, resolve
from dellk.runner.loop import Loop, log, shard_span
from dellk.scoring.normalise import Normaliser, id_numbers, norm_name, scoring_by
from dellk.scoring.trials import Column, Trials
from dellk.settings.base import Run
from dellk.settings.scoring import CohortSettings
from dellk.sparse import dense
from dellk.stage import Batch, Scorer
from dellk.trial_scoring.cohorts import Members, members_of_table, refuse_shared
from dellk.trial_scoring.tables import Side, TableScorer

_MAX_PAIRS = 250_000_000  # for one job without a trial list: about 6 GB of text
_LINES_AT_ONCE = 1 << 20


@command(
    "score",
    writes=SCORES,
    shards=True,
    blas=True,
    example="dellk score --trials data/trials models.ark test.scp scores.txt",
)
@arguments("MODELS", "TEST_VECTORS", "SCORES>")
@click.option("--trials", metavar="TRIALS", help="Score these trials. [default: every pair]")
@click.option(
    "--scorer",
    metavar="SCORER",
    help="The word `cosine` or a PLDA, if MODELS holds vectors. [default: the models' own]",
)
@click.option("--cohort", metavar="MODELS", help="T-norm by these models. With --impostors too, S-norm.")
@click.option("--impostors", metavar="VECTORS", help="Z-norm by these utterances.")
def score(
    models: str,
    test_vectors: str,
    output: str,
    trials: str | None,
    scorer: str | None,
    cohort: str | None,
    impostors: str | None,
    settings: CohortSettings,
    run: Run,
    columns: ListSettings,
) -> None:
    """The output has lines of MODEL TEST SCORE, and --job shards the models. With --scorer, plain vectors serve as
    models and as a cohort. For GMM-UBM, the tests and the impostors are features. A cohort that holds any utterance of
    the trials is refused.
    """
    trial_list = read_trials(trials, columns=columns, sort_ids=bool(run.job)) if trials else None
    with ExitStack() as opened:
        model_table = test_table = opened.enter_context(open_table(models))
        stored = _scorer(model_table, scorer)
        kind = "features" if stored.stage.takes_features else "vectors"
        if test_vectors != models or model_table.record.kind not in (kind, None):
            test_table = opened.enter_context(open_table(test_vectors, kind))
        tables = (model_table, test_table)
        lineage = common_lineage((str(scorer), stored.lineage), *((each.name, each.record.lineage) for each in tables))
        record = test_table.record.derived("scores", run.job, **lineage)
        record.failed |= model_table.record.failed
        record.stages.append(stored.reference)
        record.files = {"models": FileRef.to(models), "tests": FileRef.to(test_vectors)}
        record.lineage[NORMALISATION] = "none"
        normaliser = None
        if cohort or impostors:
            in_trials = _trial_members(*tables, trial_list)
            origin = model_table.name, record.lineage
            normaliser = _normaliser(stored.stage, cohort, impostors, settings, in_trials, origin, run)
            record.lineage[NORMALISATION] = norm_name(bool(cohort), bool(impostors), settings)
            record.stages.append(StageRef.of(Normaliser.kind, asdict(settings), cohort=cohort, impostors=impostors))
        elif settings != CohortSettings():
            raise DellkError("--top and --zt need a cohort; give --cohort, --impostors or both")
        with recorded_output(output, record) as file, Loop(run, "trials") as loop:
            model_side = Side(model_table, loop, stored.stage)
            test_side = Side(test_table, loop, stored.stage, stored.stage.takes_features)
            blocks = TableScorer(scoring_by(stored.stage, normaliser), model_side, test_side)
            if trial_list is None:
                _every_pair(blocks, file, loop)
            else:
                _listed(blocks, trial_list, file, loop)
            record.failed |= loop.failed


def _scorer(models: Table, source: str | None) -> StoredStage[Scorer]:
    """Unless one is named, the scorer that made the models. Models without a record are SVMs."""
    kind, made_by = models.record.kind, models.record.stages[-1:]
    if kind not in ("models", None) and not (kind == "vectors" and source):
        other = ", or give --scorer to score vector against vector" if kind == "vectors" else ""
        raise DellkError(f"{models.name} holds {kind}, not models; check the order of the arguments{other}")
    if source:
        return open_scorer(source)
    if not made_by or made_by[0].kind == Svm.kind:
        return StoredStage(Svm(), {}, made_by[0] if made_by else StageRef(Svm.kind, {}, {"background": FileRef("")}))
    with naming(models.name):
        stage = resolve(made_by[0])
    assert isinstance(stage, Scorer)
    return StoredStage(stage, {}, made_by[0])


def _normaliser(
    scorer: Scorer,
    cohort: str | None,
    impostors: str | None,
    settings: CohortSettings,
    in_trials: list[Members],
    lineage: tuple[str, Lineage],
    run: Run,
) -> Normaliser:
    def read(source: str | None, *kinds: str) -> tuple[np.ndarray, Batch]:
        if not source:
            return np.zeros(0), None
        with open_table(source) as table, Loop(replace(run, job=None), "cohort entries") as loop:
            if table.record.kind not in (*kinds, None):
                raise DellkError(f"{table.name} holds {table.record.kind}, not {kinds[0]}; check the options")
            common_lineage(lineage, (table.name, table.record.lineage))
            side = Side(table, loop, scorer, "features" in kinds)
            refuse_shared(table.name, members_of_table(table), in_trials)
            count = len(side.names)
            blocks = list(side.blocks(np.arange(count), 1e18, count + 1))  # one, or none
            loop.done = sum(len(places) for places, _ in blocks)
        [(places, entries)] = blocks
        return id_numbers(side.names[place] for place in places), entries

    cohort_ids, models = read(cohort, "models") if isinstance(scorer, Svm) else read(cohort, "models", "vectors")
    impostor_ids, utterances = read(impostors, "features" if scorer.takes_features else "vectors")
    return Normaliser(None if models is None else dense(models), utterances, settings, (cohort_ids, impostor_ids))


def _trial_members(models: Table, tests: Table, trials: Trials | None) -> list[Members]:
    """Those of all jobs, so that every job of an array accepts the same cohort."""
    if trials is None:
        return [members_of_table(models), members_of_table(tests)]
    return [members_of_table(models, trials.models.names), members_of_table(tests, trials.tests.names)]


def _every_pair(blocks: TableScorer, file: IO[bytes], loop: Loop) -> None:
    count = len(blocks.models.names)
    mine = np.arange(count, dtype=np.int32)[shard_span(count, loop.run.job)]
    tests = np.arange(len(blocks.tests.names), dtype=np.int32)
    if len(mine) * len(tests) > _MAX_PAIRS:
        raise DellkError(
            f"{len(mine)} models by {len(tests)} tests are over the limit of {_MAX_PAIRS:,} trials a job; "
            "give --trials, split the work with --job, or normalise with --cohort and --impostors"
        )
    for models, scores in blocks.every_pair(mine):
        for rows in np.array_split(np.arange(len(models)), scores.size // _LINES_AT_ONCE + 1):
            pairs = np.repeat(models[rows], len(tests)), np.tile(tests, len(rows))
            loop.done += _write(blocks, file, *pairs, scores[rows].ravel())


def _listed(blocks: TableScorer, trials: Trials, file: IO[bytes], loop: Loop) -> None:
    mine = np.zeros(len(trials.models.names), bool)
    mine[shard_span(len(mine), loop.run.job)] = True
    chosen = mine[trials.models.codes]
    models, tests = blocks.models.places(trials.models[chosen]), blocks.tests.places(trials.tests[chosen])
    loop.stop_if_failed()
    loop.done = _write(blocks, file, models, tests, blocks.listed(models, tests))
    if loop.done < len(models):
        log.warning("%d trials have no score; eval will ask what to do about them", len(models) - loop.done)


def _write(blocks: TableScorer, file: IO[bytes], models: np.ndarray, tests: np.ndarray, scores: np.ndarray) -> int:
    scored = ~np.isnan(scores)
    if not scored.all():
        models, tests, scores = models[scored], tests[scored], scores[scored]
    write_columns(file, [Column(blocks.models.names, models), Column(blocks.tests.names, tests), scores])
    return len(scores)
