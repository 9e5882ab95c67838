"""Commands that run a stage of any kind: an extractor, a transform or a scorer."""

import click

from dellk.cli.command import arguments, command
from dellk.cli.speech import channel_option
from dellk.settings.base import Run
from dellk.settings.baselines import MapSettings
from dellk.settings.extractors import ExtractorSettings
from dellk.settings.frontend import AudioSettings, PerturbSettings


@command(
    "train-extractor", skips=True, example="dellk train-extractor --kind codebooks --num-gauss 1024 feats.scp books"
)
@arguments("FEATS", "EXTRACTOR>")
def train_extractor(feats: str, output: str, settings: ExtractorSettings, run: Run) -> None:
    """Train ESLR codebooks, GSV's UBM or pooling as one extractor.

    It keeps the front end of FEATS, so extract-vectors can run it on audio.
    """
    from dellk.steps.train_extractor import train_extractor

    train_extractor(feats, output, settings, run)


@command("extract-vectors", shards=True, example="dellk extract-vectors extractor stats.scp ivectors.scp")
@arguments("EXTRACTORS...", "SOURCE", "VECTORS>")
@channel_option
@click.option("--compress", is_flag=True, help="Store 16 bits a value, as Kaldi's compressed matrices of one row.")
def extract_vectors(
    extractors: tuple[str, ...], source: str, output: str, channel: int | None, compress: bool, audio: AudioSettings,
    perturb: PerturbSettings, run: Run,
) -> None:  # fmt: skip
    """Make one vector of each utterance, such as an i-vector.

    An extractor is a one, an imported network, or the word `pooled`. SOURCE is a table of features or of
    first-order statistics, or a data directory if the extractor knows its front end. A network that gives a vector
    for each frame writes features. Several extractors share one pass over a data directory; in VECTORS, {} then stands
    for each one's file name without its extension.
    """
    from dellk.steps.vectors import extract_vectors

    extract_vectors(extractors, source, output, channel, compress, audio, perturb, run)


@command("transform", shards=True, example="dellk transform projection ivectors.scp projected.scp")
@arguments("TRANSFORM", "VECTORS", "OUT>")
def transform(transform: str, vectors: str, output: str, run: Run) -> None:
    """Apply a projection or a NAP to vectors.

    TRANSFORM may also be Kaldi's transform.mat or mean.vec, or the word `length` to normalise length alone.
    """
    from dellk.steps import vectors as step

    step.transform(transform, vectors, output, run)


@command("make-models", shards=True, example="dellk make-models plda enroll.scp data/enroll/utt2spk models.ark")
@arguments("SCORER", "UTTERANCES", "UTT2MODEL", "MODELS>")
def make_models(scorer: str, utterances: str, utt2model: str, output: str, settings: MapSettings, run: Run) -> None:
    """Enrol models for cosine, PLDA or GMM-UBM scoring.

    SCORER is the word `cosine` or a PLDA, with a table of vectors; or a UBM, with a table of features.
    """
    from dellk.steps.enrolment import make_models

    make_models(scorer, utterances, utt2model, output, settings, run)


COMMANDS = [train_extractor, extract_vectors, transform, make_models]
