"""score."""

from contextlib import nullcontext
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
from dellk.io.store.lineage import NORMALISATION, common_lineage
from dellk.io.store.records import Record
from dellk.io.store.references import FileRef, StageRef
from dellk.io.store.stages import StoredStage, resolve
from dellk.runner.loop import Loop, log, shard_span
from dellk.runner.trial_blocks import BlockScorer, Side
from dellk.scoring.normalise import Normaliser, id_numbers, norm_name
from dellk.scoring.trials import Column, Trials
from dellk.settings.base import Run
from dellk.settings.scoring import CohortSettings
from dellk.sparse import dense
from dellk.stage import Batch, Scorer

_MOST_PAIRS = 250_000_000  # for one job without a trial list: about 6 GB of text
_LINES_AT_ONCE = 1 << 20


def _score(
    models_source: str,
    tests_source: str,
    target: str,
    trials_source: str | None,
    scorer_source: str | None,
    cohort: str | None,
    impostors: str | None,
    settings: CohortSettings,
    run: Run,
    columns: ListSettings,
) -> None:
    trials = read_trials(trials_source, columns=columns) if trials_source else None
    with open_table(models_source) as models:
        scorer = _scorer(models, scorer_source)
        takes_features = scorer.stage.takes_features
        kind = "features" if takes_features else "vectors"
        is_shared = tests_source == models_source and models.record.kind in (kind, None)
        with nullcontext(models) if is_shared else open_table(tests_source, kind) as tests:
            lineages = [
                (str(scorer_source), scorer.lineage),
                *((one.name, one.record.lineage) for one in (models, tests)),
            ]
            record = tests.record.derived("scores", run.job, **common_lineage(*lineages))
            record.failed |= models.record.failed
            record.stages.append(scorer.reference)
            record.files = {"models": FileRef.to(models_source), "tests": FileRef.to(tests_source)}
            normaliser = _normaliser(cohort, impostors, settings, scorer.stage, models.name, record, run)
            with recorded_output(target, record) as file, Loop(run, record, "trials") as loop:
                sides = Side(models, loop, scorer.stage), Side(tests, loop, scorer.stage, takes_features)
                blocks = BlockScorer(scorer.stage, normaliser, *sides)
                if trials is None:
                    _every_pair(blocks, file, loop)
                else:
                    _listed(blocks, trials, file, loop)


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
    cohort: str | None,
    impostors: str | None,
    settings: CohortSettings,
    scorer: Scorer,
    origin: str,
    record: Record,
    run: Run,
) -> Normaliser:
    """It is noted in the record too. With neither table, it changes no score."""

    def read(source: str | None, kinds: tuple[str, ...]) -> tuple[np.ndarray, Batch]:
        if not source:
            return np.zeros(0), None
        with open_table(source) as table, Loop(replace(run, job=None), Record(), "cohort entries") as loop:
            if table.record.kind not in (*kinds, None):
                raise DellkError(f"{table.name} holds {table.record.kind}, not {kinds[0]}; check the options")
            common_lineage((origin, record.lineage), (table.name, table.record.lineage))
            side = Side(table, loop, scorer, "features" in kinds)
            found = list(side.blocks(np.arange(len(side.names)), 1e18, len(side.names) + 1))
            loop.done = sum(len(places) for places, _ in found)
        return id_numbers(side.names[place] for place in found[0][0]), found[0][1]

    record.lineage[NORMALISATION] = "none"
    if not (cohort or impostors):
        if settings != CohortSettings():
            raise DellkError("--top and --zt need a cohort; give --cohort, --impostors or both")
        return Normaliser()
    cohort_ids, models = read(cohort, ("models",) if isinstance(scorer, Svm) else ("models", "vectors"))
    impostor_ids, utterances = read(impostors, ("features",) if scorer.takes_features else ("vectors",))
    record.lineage[NORMALISATION] = norm_name(bool(cohort), bool(impostors), settings)
    record.stages.append(StageRef.of(Normaliser.kind, asdict(settings), cohort=cohort, impostors=impostors))
    return Normaliser(None if models is None else dense(models), utterances, settings, (cohort_ids, impostor_ids))


def _every_pair(blocks: BlockScorer, file: IO[bytes], loop: Loop) -> None:
    mine = np.arange(count := len(blocks.models.names), dtype=np.int32)[shard_span(count, loop.run.job)]
    tests = np.arange(len(blocks.tests.names), dtype=np.int32)
    if len(mine) * len(tests) > _MOST_PAIRS:
        raise DellkError(
            f"{len(mine)} models by {len(tests)} tests are over the limit of {_MOST_PAIRS:,} trials a job; "
            "give --trials, split the work with --job, or normalise with --cohort and --impostors"
        )
    for models, scores in blocks.every_pair(mine):
        for rows in np.array_split(np.arange(len(models)), scores.size // _LINES_AT_ONCE + 1):
            pairs = np.repeat(models[rows], len(tests)), np.tile(tests, len(rows))
            loop.done += _write(blocks, file, *pairs, scores[rows].ravel())


def _listed(blocks: BlockScorer, trials: Trials, file: IO[bytes], loop: Loop) -> None:
    mine = np.zeros(len(trials.models.names), bool)
    mine[shard_span(len(mine), loop.run.job)] = True
    chosen = mine[trials.models.codes]
    models, tests = blocks.models.places(trials.models[chosen]), blocks.tests.places(trials.tests[chosen])
    loop.stop_if_failed()
    loop.done = _write(blocks, file, models, tests, blocks.listed(models, tests))
    if loop.done < len(models):
        log.warning("%d trials have no score; eval will ask what to do about them", len(models) - loop.done)


def _write(blocks: BlockScorer, file: IO[bytes], models: np.ndarray, tests: np.ndarray, scores: np.ndarray) -> int:
    if not (scored := ~np.isnan(scores)).all():
        models, tests, scores = models[scored], tests[scored], scores[scored]
    write_columns(file, [Column(blocks.models.names, models), Column(blocks.tests.names, tests), scores])
    return len(scores)


@command("score", shards=True, blas=True, example="dellk score --trials data/trials models.ark test.scp scores.txt")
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
    """Writes lines of MODEL TEST SCORE. --job shards the models. With --scorer, plain vectors serve as models and as a
    cohort. GMM-UBM's tests and impostors are features.
    """
    _score(models, test_vectors, output, trials, scorer, cohort, impostors, settings, run, columns=columns)
