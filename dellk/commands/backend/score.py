"""The score command."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace

import numpy as np

from dellk.backend.svm_scorer import Svm
from dellk.commands.backend.enrolment import open_scorer
from dellk.commands.command import arguments, command
from dellk.commands.options import option
from dellk.errors import DellkError, naming
from dellk.indexing import slices
from dellk.io.kaldi.table_reader import Table, open_table
from dellk.io.kaldi.table_writer import recorded_output
from dellk.io.lists.declared import ListSettings
from dellk.io.lists.trial_files import read_trials, write_columns
from dellk.io.store.kinds import SCORES
from dellk.io.store.lineage import NORMALISATION, Lineage
from dellk.io.store.references import FileRef, StageRef
from dellk.io.store.stages import StoredStage, resolve
from dellk.runner.loop import Loop, log, shard_span
from dellk.runner.values import VectorCheck
from dellk.scoring.normalise import Normaliser, id_numbers, norm_name, scoring_by
from dellk.scoring.trials import Column, Trials
from dellk.settings.base import Run
from dellk.settings.scoring import CohortSettings
from dellk.sparse import dense
from dellk.stage import Batch, Scorer
from dellk.trial_scoring.cohorts import Members, members_of_table, refuse_shared
from dellk.trial_scoring.tables import Check, Side, TableScorer, utterance_check

_MAX_PAIRS = 250_000_000  # for one job without a trial list: about 6 GB of text
_LINES_AT_ONCE = 1 << 20
_FOREIGN_SVM = StageRef(Svm.kind, {}, {"background": FileRef("")})  # models without a record are taken for these


@command(
    "score",
    writes=SCORES,
    shards=True,
    blas=True,
    example="dellk score --trials data/trials models.ark test.scp scores.txt",
)
@arguments("MODELS", "TEST_VECTORS", "SCORES>")
@option("--trials", "TRIALS", "Score these trials. [default: every pair]")
@option("--scorer", "SCORER", "The word `cosine` or a PLDA, if MODELS holds vectors. [default: the models' own]")
@option("--cohort", "MODELS", "T-norm by these models. With --impostors too, S-norm.")
@option("--impostors", "VECTORS", "Z-norm by these utterances.")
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
        lineage = test_table.lineage_with(model_table.name, model_table.lineage_with(str(scorer), stored.lineage))
        record = test_table.record.derived("scores", run.job, **lineage)
        record.failed |= model_table.record.failed
        record.stages.append(stored.reference)
        record.files = {"models": FileRef.to(models), "tests": FileRef.to(test_vectors)}
        record.lineage[NORMALISATION] = "none"
        normaliser = None
        if cohort or impostors:
            # Those of all jobs, so that every job of an array accepts the same cohort.
            names = (trial_list.models.names, trial_list.tests.names) if trial_list else (None, None)
            in_trials = list(map(members_of_table, (model_table, test_table), names, strict=True))
            origin = model_table.name, record.lineage
            normaliser = _normaliser(stored.stage, cohort, impostors, settings, in_trials, origin, run)
            record.lineage[NORMALISATION] = norm_name(cohort, impostors, settings)
            record.stages.append(StageRef.of(Normaliser.kind, asdict(settings), cohort=cohort, impostors=impostors))
        elif settings != CohortSettings():
            raise DellkError("--top and --zt need a cohort; give --cohort, --impostors or both")
        with recorded_output(output, record) as file, Loop(run, "trials") as loop:
            model_side = Side(model_table, loop, VectorCheck(may_be_zero=stored.stage.takes_zeros))
            test_side = Side(test_table, loop, utterance_check(stored.stage))
            blocks = TableScorer(scoring_by(stored.stage, normaliser), model_side, test_side)
            parts = _listed(blocks, trial_list, loop) if trial_list else _every_pair(blocks, run)
            for model_places, test_places, scores in parts:
                scored = ~np.isnan(scores)
                ids = Column(model_table.keys, model_places[scored]), Column(test_table.keys, test_places[scored])
                write_columns(file, [*ids, scores[scored]])
                loop.done += int(scored.sum())
            record.failed |= loop.failed


def _scorer(models: Table, source: str | None) -> StoredStage[Scorer]:
    """Unless one is named, the scorer that made the models."""
    kind = models.record.kind
    if kind not in ("models", None) and not (kind == "vectors" and source):
        raise DellkError(
            f"{models.name} holds {kind}, not models; check the order of the arguments, "
            "or give --scorer to score vector against vector"
        )
    if source:
        return open_scorer(source)
    *_, made_by = models.record.stages or [_FOREIGN_SVM]
    with naming(models.name):
        stage = Svm() if made_by.kind == Svm.kind else resolve(made_by)
    assert isinstance(stage, Scorer)
    return StoredStage(stage, {}, made_by)


def _normaliser(
    scorer: Scorer,
    cohort: str | None,
    impostors: str | None,
    settings: CohortSettings,
    in_trials: list[Members],
    lineage: tuple[str, Lineage],
    run: Run,
) -> Normaliser:
    def read(source: str | None, check: Check, *kinds: str) -> tuple[np.ndarray, Batch]:
        if not source:
            return np.zeros(0), None
        with open_table(source) as table, Loop(replace(run, job=None), "cohort entries") as loop:
            if table.record.kind not in (*kinds, None):
                raise DellkError(f"{table.name} holds {table.record.kind}, not {kinds[0]}; check the options")
            table.lineage_with(*lineage)
            refuse_shared(table.name, members_of_table(table), in_trials)
            places, entries = Side(table, loop, check).whole()
        return id_numbers(table.index.keys[places]), entries

    kinds = ["models"] if isinstance(scorer, Svm) else ["models", "vectors"]
    cohort_ids, models = read(cohort, VectorCheck(may_be_zero=scorer.takes_zeros), *kinds)
    kind = "features" if scorer.takes_features else "vectors"
    impostor_ids, utterances = read(impostors, utterance_check(scorer), kind)
    return Normaliser(None if models is None else dense(models), utterances, settings, (cohort_ids, impostor_ids))


def _every_pair(blocks: TableScorer, run: Run) -> Iterator[tuple[np.ndarray, ...]]:
    """The places of some models and tests, and their scores, with NaN where either failed."""
    count = len(blocks.models.table.keys)
    mine = np.arange(count)[shard_span(count, run.job)]
    tests = np.arange(len(blocks.tests.table.keys))
    if len(mine) * len(tests) > _MAX_PAIRS:
        raise DellkError(
            f"{len(mine)} models by {len(tests)} tests are over the limit of {_MAX_PAIRS:,} trials a job; "
            "give --trials, split the work with --job, or normalise with --cohort and --impostors"
        )
    for models, scores in blocks.every_pair(mine):
        for rows in slices(len(models), _LINES_AT_ONCE // len(tests)):
            yield np.broadcast_arrays(models[rows, None], tests, scores[rows])


def _listed(blocks: TableScorer, trials: Trials, loop: Loop) -> Iterator[tuple[np.ndarray, ...]]:
    """As `_every_pair`. The caller counts what it writes as done."""
    mine = shard_span(len(trials.models.names), loop.run.job)
    chosen = (trials.models.codes >= mine.start) & (trials.models.codes < mine.stop)
    models, tests = blocks.models.places(trials.models[chosen]), blocks.tests.places(trials.tests[chosen])
    loop.stop_if_failed()
    yield models, tests, blocks.listed(models, tests)
    if loop.done < len(models):
        log.warning("%d trials have no score; eval will ask what to do about them", len(models) - loop.done)
