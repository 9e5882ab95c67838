"""train-svm and make-models: one model for each entry of an enrolment list."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from itertools import chain
from typing import Any

import numpy as np

from dellk.backend.svm_scorer import Svm
from dellk.commands.command import arguments, command
from dellk.commands.options import option
from dellk.errors import naming
from dellk.io.kaldi.table_reader import Table, open_table
from dellk.io.lists.enrolments import read_enrolments
from dellk.io.store.kinds import TABLE
from dellk.io.store.references import FileRef, StageRef
from dellk.io.store.stages import StoredStage, lineage_after_nap, open_stage
from dellk.io.store.trained import holds_ubm, load_ubm_with_lineage
from dellk.runner.loop import Loop, shard
from dellk.runner.values import VectorCheck
from dellk.settings.backend import SvmSettings
from dellk.settings.base import Run
from dellk.settings.baselines import MapSettings
from dellk.sparse import Value
from dellk.stage import Scorer
from dellk.trial_scoring.tables import Side, utterance_check

_BATCH_BYTES = 32 << 20


def open_scorer(source: str, settings: MapSettings | None = None) -> StoredStage[Scorer]:
    """`cosine`, a trained scorer's file, or a UBM for GMM-UBM. The lineage names the scorer too."""
    if holds_ubm(source):
        from dellk.backend.gmm_ubm import GmmUbm

        ubm, lineage = load_ubm_with_lineage(source)
        stage = GmmUbm(ubm, settings or MapSettings())
        reference = StageRef.of(stage.kind, stage.state().settings, ubm=source)
        return StoredStage(stage, lineage | {"scorer": stage.kind}, reference)
    stored = open_stage(source, Scorer)  # type: ignore[type-abstract]
    return replace(stored, lineage=stored.lineage | {"scorer": stored.stage.kind, "trained scorer": stored.identity})


def _write_models(
    scorer: StoredStage[Scorer],
    scorer_name: str,
    source: str,
    utt2model: str,
    target: str,
    check: Callable[[Value], Value],
    work_bytes: int,
    run: Run,
) -> None:
    """`work_bytes` is what the scorer needs for each utterance, besides the utterance itself."""
    with open_table(source, "features" if scorer.stage.takes_features else "vectors") as table:
        listed = read_enrolments(utt2model, known=table.keys)
        lineage = table.lineage_with(scorer_name, scorer.lineage)
        record = table.record.derived("models", run.job, **lineage)
        record.settings = scorer.reference.settings
        record.stages.append(scorer.reference)
        record.files = {"utterances": FileRef.to(source), "utt2model": FileRef.to(utt2model)}  # for cohort checks

        def cost(utterances: list[Value]) -> int:
            return sum(value.nbytes + work_bytes for value in utterances)

        def enroll(batch: list[list[Value]]) -> Any:
            loop.stop_if_failed()
            with naming(scorer_name):
                return scorer.stage.enroll(batch)

        loop = Loop(replace(run, threads=1), "models")  # the scorer has threads of its own
        enrolments = loop.progress(_enrolments(listed, table, check, loop))
        loop.write_table(target, record, loop.map_batches(enroll, enrolments, cost, _BATCH_BYTES))


def _enrolments(
    listed: dict[str, list[str]], table: Table, check: Callable[[Value], Value], loop: Loop
) -> Iterator[tuple[str, list[Value]]]:
    """This job's models, each with its utterances."""
    names = list(dict.fromkeys(chain(*listed.values())))
    places = dict(zip(names, table.find(names), strict=True))
    mine = shard(listed, loop.run.job)
    loop.fail_absent((name for model in mine for name in listed[model] if places[name] < 0), table)
    loop.stop_if_failed()
    for model in mine:
        present = table.index[np.array([places[name] for name in listed[model] if places[name] >= 0], int)]
        if utterances := [value for _, value in loop.values(table, check, present)]:
            loop.done += 1
            yield model, utterances
        else:
            loop.fail(model, "none of its enrolment utterances is left")


@command(
    "train-svm",
    writes=TABLE,
    shards=True,
    blas=True,
    example="dellk train-svm --nap nap background.scp enroll.scp data/enroll/utt2spk models.ark",
)
@arguments("BACKGROUND_VECTORS", "ENROLL_VECTORS", "UTT2MODEL", "MODELS>")
@option("--nap", "NAP", "Remove these directions; the models then need no NAP to score.")
def train_svm(
    background_vectors: str,
    enroll_vectors: str,
    utt2model: str,
    output: str,
    nap: str | None,
    settings: SvmSettings,
    run: Run,
) -> None:
    """UTT2MODEL may also be a NIST .trn file. A model's own utterances are never its negatives, so giving the same
    vectors twice trains each class against the rest.
    """
    directions, nap_lineage = None, {"NAP": "none"}
    check = VectorCheck(origin=background_vectors)
    if nap:
        from dellk.backend.nap import Nap

        stored = open_stage(nap, Nap)
        directions, nap_lineage = stored.stage.directions, lineage_after_nap(stored)
        check = VectorCheck(directions.shape[1], nap)
    with open_table(background_vectors, "vectors") as table:
        lineage = table.lineage_with(str(nap), nap_lineage)
        with Loop(replace(run, job=None), "background vectors") as loop:
            _, vectors = Side(table, loop, check).whole()
    svm = Svm(vectors, directions, settings, threads=run.threads, overwrite=True)
    reference = StageRef.of(Svm.kind, asdict(settings), background=background_vectors, nap=nap)
    scorer = StoredStage[Scorer](svm, lineage | {"scorer": Svm.kind}, reference)
    _write_models(scorer, table.name, enroll_vectors, utt2model, output, check, 4 * sum(vectors.shape), run)


@command(
    "make-models", writes=TABLE, shards=True, example="dellk make-models plda enroll.scp data/enroll/utt2spk models.ark"
)
@arguments("SCORER", "UTTERANCES", "UTT2MODEL", "MODELS>")
def make_models(scorer: str, utterances: str, utt2model: str, output: str, settings: MapSettings, run: Run) -> None:
    """SCORER is the word `cosine` or a PLDA, with a table of vectors; or a UBM, with a table of features."""
    stored = open_scorer(scorer, settings)
    _write_models(stored, scorer, utterances, utt2model, output, utterance_check(stored.stage), 1 << 16, run)
