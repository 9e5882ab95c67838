"""Commands from audio to statistics."""

import click

from dellk.cli.command import arguments, command
from dellk.cli.kaldi_defaults import FrontEndCommand, MfccCommand
from dellk.io.lists.text import parse_channel
from dellk.settings.base import Run
from dellk.settings.frontend import (
    AudioSettings,
    EnergyVadSettings,
    FinishSettings,
    MfccSettings,
    PerturbSettings,
    VadSettings,
)
from dellk.settings.gmm import UbmSettings

channel_option = click.option(
    "--channel", type=click.Choice([*map(str, range(-1, 64)), "a", "b"], case_sensitive=False), metavar="N|A|B",
    callback=lambda _, __, text: None if text is None else parse_channel(text),
    help="The channel of multi-channel audio, counted from 0.",
)  # fmt: skip
_first_order_option = click.option(
    "--first-order", is_flag=True, help="Write matrices of [count, sum of frames], for GSV."
)
_vad_option = click.option("--vad", "vad_table", metavar="TABLE", help="Take decisions from a table such as vad.scp.")


@click.command(
    "extract-mfcc",
    cls=MfccCommand,
    no_args_is_help=True,
    shards=True,
    example="dellk extract-mfcc data/train feats.scp",
)
@arguments("DATA_DIR|WAV_SCP", "FEATS>")
@channel_option
@_vad_option
def extract_mfcc(
    data_dir: str, output: str, channel: int | None, vad_table: str | None,
    mfcc: MfccSettings, vad: VadSettings, finish: FinishSettings, audio: AudioSettings, perturb: PerturbSettings,
    run: Run,
) -> None:  # fmt: skip
    """Turn audio into finished features.

    The stages are resampling, MFCCs, RASTA, deltas, keeping the speech, and CMVN. A wav.scp line that ends in a bar
    runs in bash. With --kaldi, the output is that of compute-mfcc-feats --dither=0, and the defaults are Kaldi's, not
    those shown here. An option of the energy VAD or of sliding CMN turns that stage on.
    """
    from dellk.steps import features

    features.extract_mfcc(data_dir, output, channel, vad_table, audio, perturb, mfcc, vad, finish, run)


@click.command(
    "finish-feats",
    cls=FrontEndCommand,
    no_args_is_help=True,
    shards=True,
    example="dellk finish-feats --vad scp:vad.scp scp:feats.scp finished.scp",
)
@arguments("CEPSTRA", "FEATS>")
@_vad_option
@click.option("--kaldi", is_flag=True, expose_value=False, help="Apply no RASTA, deltas or CMVN unless asked for.")
def finish_feats(
    cepstra: str, output: str, vad_table: str | None, vad: EnergyVadSettings, finish: FinishSettings, run: Run
) -> None:
    """Finish cepstra made by Kaldi or HTK.

    Applies RASTA, deltas, any VAD, and CMVN. An option of the energy VAD or of sliding CMN turns that stage on.
    CEPSTRA may be a data directory: its feats.scp is read, and its vad.scp is the default for --vad.
    """
    from dellk.steps import features

    features.finish_feats(cepstra, output, vad_table, vad, finish, run)


@command(
    "train-ubm", skips=True,
    example="dellk train-ubm --num-gauss 16384 --hash-size 512 --shortlist-size 2048 feats.scp ubm",
)  # fmt: skip
@arguments("FEATS", "UBM>")
def train_ubm(feats: str, output: str, settings: UbmSettings, run: Run) -> None:
    """Train a UBM, and its shortlists, by EM.

    FEATS is read once, so it may be a pipe. After an interruption, the same command goes on from UBM.checkpoint.
    """
    from dellk.steps import ubm

    ubm.train_ubm(feats, output, settings, run)


@command("accumulate-ubm", shards=True, example="dellk accumulate-ubm --job 2/8 ubm feats.scp acc.2")
@arguments("UBM", "FEATS", "ACC>")
def accumulate_ubm(ubm: str, feats: str, output: str, run: Run) -> None:
    """Gather one shard's sums for an EM step."""
    from dellk.steps.ubm import accumulate_ubm

    accumulate_ubm(ubm, feats, output, run)


@command("sum-ubm-accs", example="dellk sum-ubm-accs acc.1 acc.2 acc.sum")
@arguments("ACCS...", "SUM>")
def sum_ubm_accs(accs: tuple[str, ...], output: str) -> None:
    """Add up the sums of all shards."""
    from dellk.steps import ubm

    ubm.sum_ubm_accs(list(accs), output)


@command("update-ubm", example="dellk update-ubm ubm acc.1 acc.2 ubm.next")
@arguments("UBM", "ACCS...", "NEW_UBM>")
def update_ubm(ubm: str, accs: tuple[str, ...], output: str) -> None:
    """Finish an EM step from its sums.

    ACCS is the output of sum-ubm-accs, or all the shards. The shortlists are kept.
    """
    from dellk.steps.ubm import update_ubm

    update_ubm(ubm, list(accs), output)


@command("accumulate-stats", shards=True, example="dellk accumulate-stats ubm feats.scp counts.scp")
@arguments("UBM", "FEATS", "STATS>")
@_first_order_option
@click.option("--exact", is_flag=True, help="Score every Gaussian, even if the UBM has shortlists.")
def accumulate_stats(ubm: str, feats: str, output: str, first_order: bool, exact: bool, run: Run) -> None:
    """Count each utterance's Gaussians (eq. 5).

    UBM is dellk's own or a Kaldi DiagGMM.
    """
    from dellk.steps import statistics

    statistics.accumulate_stats(ubm, feats, output, first_order, exact, run)


@command(
    "extract-stats", shards=True, example="dellk extract-stats --first-order mel.ubm linear.ubm data/test {}/test.ark"
)
@arguments("UBMS...", "DATA_DIR|WAV_SCP", "STATS>")
@channel_option
@_first_order_option
def extract_stats(
    ubms: tuple[str, ...], data_dir: str, output: str, channel: int | None, first_order: bool,
    audio: AudioSettings, perturb: PerturbSettings, run: Run,
) -> None:  # fmt: skip
    """Go from audio to several UBMs' statistics in one pass.

    Each UBM brings the front end that it was trained on. In STATS, {} stands for the UBM's file name without its
    extension. No features are stored.
    """
    from dellk.steps.statistics import extract_stats

    extract_stats(ubms, data_dir, output, channel, first_order, audio, perturb, run)


COMMANDS = [
    extract_mfcc,
    finish_feats,
    train_ubm,
    accumulate_ubm,
    sum_ubm_accs,
    update_ubm,
    accumulate_stats,
    extract_stats,
]
