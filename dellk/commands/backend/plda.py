"""train-projection, train-plda and adapt-plda. Vectors are streamed in batches."""

import numpy as np

from dellk.backend.plda import Plda
from dellk.backend.plda_training import adapt_to_scatter, estimate_plda
from dellk.backend.projection_training import estimate_projection, sample_rows
from dellk.backend.scatter import BATCH_VALUES, Scatter
from dellk.commands.command import arguments, command
from dellk.commands.options import copies_option
from dellk.errors import naming
from dellk.io.kaldi.table_reader import open_table
from dellk.io.store.stages import open_stage, save_stage
from dellk.runner.blocks import keyed_blocks
from dellk.runner.labelled import open_labelled
from dellk.runner.loop import Loop, log
from dellk.runner.values import VectorCheck
from dellk.settings.base import Run
from dellk.settings.plda import PldaAdaptationSettings, PldaSettings, ProjectionSettings
from dellk.sparse import stored_values


@command(
    "train-projection",
    writes="projection",
    skips=True,
    blas=True,
    example="dellk train-projection --lda-dim 200 xvectors.scp data/train/utt2spk projection",
)
@arguments("VECTORS", "UTT2SPK", "PROJECTION>")
@copies_option
def train_projection(
    vectors: str, utt2spk: str, output: str, copies: tuple[str, ...], settings: ProjectionSettings, run: Run
) -> None:
    """The steps are centring, PCA, LDA, whitening and length normalisation, in that order. Only the utterances in
    UTT2SPK are used.
    """
    with open_labelled([vectors, *copies], utt2spk, run) as data:
        first = data.first()
        rows = sample_rows(len(data.labels), first.shape[0], stored_values(first).size, settings)
        sample = data.load(rows)[0] if len(rows) else None
        projection = estimate_projection(data.batches(), data.speakers, sample, settings)
    log.info("from %d dimensions to %d", projection.input_dim, projection.output_dim)
    save_stage(output, projection, data.lineage)


@command(
    "train-plda", writes="plda", skips=True, blas=True, example="dellk train-plda projected.scp data/train/utt2spk plda"
)
@arguments("VECTORS", "UTT2SPK", "PLDA>")
@copies_option
def train_plda(
    vectors: str, utt2spk: str, output: str, copies: tuple[str, ...], settings: PldaSettings, run: Run
) -> None:
    """There may be fewer speakers than dimensions. Only the utterances in UTT2SPK are used."""
    with open_labelled([vectors, *copies], utt2spk, run) as data:
        scatter = Scatter.of(data.batches(), data.speakers)
    with naming(f"{vectors} with {utt2spk}"):
        plda = estimate_plda(scatter, settings)
    log.info("%d speakers in %d dimensions", *scatter.centres.shape)
    save_stage(output, plda, data.lineage)


@command(
    "adapt-plda", writes="plda", skips=True, blas=True, example="dellk adapt-plda plda unlabelled.scp adapted_plda"
)
@arguments("PLDA", "VECTORS", "NEW_PLDA>")
def adapt_plda(plda: str, vectors: str, output: str, settings: PldaAdaptationSettings, run: Run) -> None:
    """The method and the options are those of Kaldi's ivector-adapt-plda. PLDA may be Kaldi's."""
    stored = open_stage(plda, Plda)
    with open_table(vectors, "vectors", one_pass=True) as table, Loop(run, "vectors") as loop:
        lineage = table.lineage_with(plda, stored.lineage)
        check = VectorCheck(len(stored.stage.mean), plda, may_be_zero=False)
        batches = keyed_blocks(table, check, loop, 4 * BATCH_VALUES)
        scatter = Scatter.of(((block, np.zeros(len(keys), int)) for keys, block in batches), 1)
    with naming(table.name):
        save_stage(output, adapt_to_scatter(stored.stage, scatter, settings), lineage)
