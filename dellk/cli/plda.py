"""Commands that train projections and PLDA."""

import click

from dellk.cli.command import arguments, command
from dellk.settings.base import Run
from dellk.settings.plda import PldaAdaptationSettings, PldaSettings, ProjectionSettings

_copies = click.option(
    "--copies", multiple=True, metavar="VECTORS", help="Perturbed copies of the utterances, with the same keys."
)


@command(
    "train-projection", skips=True, blas=True,
    example="dellk train-projection --lda-dim 200 xvectors.scp data/train/utt2spk projection",
)  # fmt: skip
@arguments("VECTORS", "UTT2SPK", "PROJECTION>")
@_copies
def train_projection(
    vectors: str, utt2spk: str, output: str, copies: tuple[str, ...], settings: ProjectionSettings, run: Run
) -> None:
    """Learn centring, PCA, LDA and whitening.

    They are applied in that order, and length normalisation last. Only the utterances in UTT2SPK are used.
    """
    from dellk.steps.plda import train_projection

    train_projection([vectors, *copies], utt2spk, output, settings, run)


@command("train-plda", skips=True, blas=True, example="dellk train-plda projected.scp data/train/utt2spk plda")
@arguments("VECTORS", "UTT2SPK", "PLDA>")
@_copies
def train_plda(
    vectors: str, utt2spk: str, output: str, copies: tuple[str, ...], settings: PldaSettings, run: Run
) -> None:
    """Train a two-covariance PLDA.

    There may be fewer speakers than dimensions. Only the utterances in UTT2SPK are used.
    """
    from dellk.steps.plda import train_plda

    train_plda([vectors, *copies], utt2spk, output, settings, run)


@command("adapt-plda", skips=True, blas=True, example="dellk adapt-plda plda unlabelled.scp adapted_plda")
@arguments("PLDA", "VECTORS", "NEW_PLDA>")
def adapt_plda(plda: str, vectors: str, output: str, settings: PldaAdaptationSettings, run: Run) -> None:
    """Adapt a PLDA to unlabelled vectors of a new domain.

    The method and the options are those of Kaldi's ivector-adapt-plda. PLDA may be Kaldi's.
    """
    from dellk.steps.plda import adapt_plda

    adapt_plda(plda, vectors, output, settings, run)


COMMANDS = [train_projection, train_plda, adapt_plda]
