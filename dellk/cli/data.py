"""Commands that set an experiment up."""

import click

from dellk.cli.command import arguments, command
from dellk.cli.speech import channel_option
from dellk.settings.base import Run
from dellk.settings.corpus import HoldOutSettings, ProtocolSettings, SynthesisSettings


@command("init", output=None, example="dellk init my-experiments")
@arguments("DIR")
def init(dir: str) -> None:
    """Copy recipes/ and conf/ into a working folder."""
    from dellk.steps import prepare

    prepare.init(dir)


@command("synthesize", output=None, example="dellk synthesize synthetic_audio")
@arguments("DIR")
def synthesize(dir: str, settings: SynthesisSettings) -> None:
    """Write a folder of synthetic voices to try dellk on."""
    from dellk.steps import prepare

    prepare.synthesize(dir, settings)


@command("prepare-data", output=None, skips=True, example="dellk prepare-data recordings data")
@arguments("AUDIO_DIR", "DATA")
@click.option(
    "--layout", type=click.Choice(["folders", "librispeech", "voxceleb"]), default="folders", show_default=True
)
@click.option(
    "--pattern", metavar="REGEX", help="Find the speaker in each file's path with a group, such as '^([^_]+)_'."
)
@click.option("--trials", metavar="FILE", help="Use these trials between utterances, such as VoxCeleb's.")
@channel_option
def prepare_data(
    audio_dir: str,
    data: str,
    layout: str,
    pattern: str | None,
    trials: str | None,
    channel: int | None,
    settings: ProtocolSettings,
    run: Run,
) -> None:
    """Turn a folder of speakers into a DATA directory.

    AUDIO_DIR holds SPEAKER/FILE, where each file is a recording, or SPEAKER/RECORDING/FILE. Evaluation speakers are
    kept out of training, and no trial has both sides in one recording. Copies of a file are left out.
    """
    from dellk.steps import prepare

    prepare.prepare_data(audio_dir, data, layout, pattern, trials, channel, settings, run)


@command(
    "prepare-sre06", output=None,
    example="dellk prepare-sre06 --audio sre06 --audio sre04 --trn male.trn --trn female.trn key sre04.list data",
)  # fmt: skip
@arguments("KEY", "TRAINING_LIST", "DATA")
@click.option("--audio", multiple=True, required=True, metavar="DIR", help="A folder to search for SPHERE files.")
@click.option("--trn", multiple=True, required=True, metavar="FILE", help="NIST's enrolment list.")
def prepare_sre06(
    key: str, training_list: str, data: str, audio: tuple[str, ...], trn: tuple[str, ...], settings: ProtocolSettings
) -> None:
    """Turn NIST SRE06 lists into a DATA directory.

    KEY has lines of MODEL [SEX] SEGMENT SIDE LABEL. TRAINING_LIST names other speakers' calls, such as SRE04's, in
    lines of SPEAKER SEX [CORPUS] SEGMENT SIDE.
    """
    from dellk.steps import prepare

    prepare.prepare_sre06(audio, trn, key, training_list, data, settings)


@command("validate", output=None, example="dellk validate data")
@arguments("DATA")
@click.option("--skip-failed", is_flag=True, help="Only warn of missing audio and features.")
def validate(data: str, skip_failed: bool) -> None:
    """Report every problem of a DATA directory, or of one part.

    DATA has train/, test/ and trials, and may have enroll/, background/ and cohort/. It finds missing files, duplicate
    and unknown ids, and evaluation speakers or recordings in the training parts.
    """
    from dellk.steps.validate import validate

    validate(data, skip_failed)


@command("hold-out", example="dellk hold-out data exp/dev")
@arguments("DATA", "DIR>")
def hold_out(data: str, output: str, settings: HoldOutSettings) -> None:
    """Make trials among training speakers, for calibration and tuning.

    Each fold gets DIR/N/trials and an utt2spk for train, background and enroll, the first two without its speakers.
    The enrolment and test utterances are train's own. DIR/trials holds all the folds' trials.
    """
    from dellk.steps.hold_out import hold_out

    hold_out(data, output, settings)


COMMANDS = [init, synthesize, prepare_data, prepare_sre06, validate, hold_out]
