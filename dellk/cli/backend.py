"""Commands from counts to raw scores."""

import click

from dellk.cli.command import arguments, command
from dellk.settings.backend import NapSettings, SvmSettings
from dellk.settings.base import Run
from dellk.settings.extractors import KernelSettings, VocabularySettings
from dellk.settings.scoring import CohortSettings


@command("train-vocab", skips=True, example="dellk train-vocab --unit char --order 4 train/text vocab")
@arguments("SYMBOLS", "VOCAB>")
@click.option("--posteriors", is_flag=True, help="SYMBOLS is a table of Kaldi posteriors.")
def train_vocab(symbols: str, output: str, posteriors: bool, settings: VocabularySettings, run: Run) -> None:
    """List the n-grams of symbol sequences, with their prior.

    SYMBOLS has lines of a key and its symbols, or is a table of integer vectors such as an alignment.
    """
    from dellk.steps.symbols import train_vocab

    train_vocab(symbols, output, posteriors, settings, run)


@command("count-symbols", shards=True, example="dellk count-symbols vocab test/text counts.ark")
@arguments("VOCAB", "SYMBOLS", "STATS>")
def count_symbols(vocab: str, symbols: str, output: str, run: Run) -> None:
    """Count a vocabulary's events, as sparse vectors."""
    from dellk.steps.symbols import count_symbols

    count_symbols(vocab, symbols, output, run)


@command("make-supervectors", shards=True, example="dellk make-supervectors --kernel eslr ubm counts.scp vectors.scp")
@arguments("UBM", "STATS", "VECTORS>")
@click.option("--background", metavar="STATS", help="The counts that --kernel rank ranks against.")
def make_supervectors(
    ubm: str, stats: str, output: str, background: str | None, kernel: KernelSettings, run: Run
) -> None:
    """Map statistics to a kernel's vectors.

    UBM may be a vocabulary. Sparse counts give sparse vectors as long as tau is 0.
    """
    from dellk.steps import supervectors

    supervectors.make_supervectors(ubm, stats, output, background, kernel, run)


@command("train-nap", skips=True, blas=True, example="dellk train-nap --rank 40 train.scp data/train/utt2spk nap")
@arguments("VECTORS", "UTT2SPK", "NAP>")
@click.option(
    "--copies", multiple=True, metavar="VECTORS", help="Perturbed copies of the utterances, with the same keys."
)
def train_nap(
    vectors: str, utt2spk: str, output: str, copies: tuple[str, ...], settings: NapSettings, run: Run
) -> None:
    """Find the directions in which one speaker varies (eq. 18).

    Only the utterances in UTT2SPK are used.
    """
    from dellk.steps.nap import train_nap

    train_nap([vectors, *copies], utt2spk, output, settings, run)


@command(
    "train-svm", shards=True, blas=True,
    example="dellk train-svm --nap nap background.scp enroll.scp data/enroll/utt2spk models.ark",
)  # fmt: skip
@arguments("BACKGROUND_VECTORS", "ENROLL_VECTORS", "UTT2MODEL", "MODELS>")
@click.option("--nap", metavar="NAP", help="Remove these directions; the models then need no NAP to score.")
def train_svm(
    background_vectors: str, enroll_vectors: str, utt2model: str, output: str, nap: str | None,
    settings: SvmSettings, run: Run,
) -> None:  # fmt: skip
    """Train one SVM for each model (eq. 17).

    UTT2MODEL may also be a NIST .trn file. A model's own utterances are never its negatives, so giving the same
    vectors twice trains each class against the rest.
    """
    from dellk.steps.enrolment import train_svm

    train_svm(background_vectors, enroll_vectors, utt2model, output, nap, settings, run)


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
    models: str, test_vectors: str, output: str, trials: str | None, scorer: str | None,
    cohort: str | None, impostors: str | None, settings: CohortSettings, run: Run,
) -> None:  # fmt: skip
    """Score models on test vectors.

    Writes lines of MODEL TEST SCORE. --job shards the models. With --scorer, plain vectors serve as models and as a
    cohort. GMM-UBM's tests and impostors are features.
    """
    from dellk.steps.score import score

    score(models, test_vectors, output, trials, scorer, cohort, impostors, settings, run)


COMMANDS = [train_vocab, count_symbols, make_supervectors, train_nap, train_svm, score]
