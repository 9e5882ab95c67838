"""Commands that use a finished experiment."""

import click

from dellk.cli.command import arguments, command
from dellk.cli.scores import json_option
from dellk.cli.speech import channel_option
from dellk.settings.deploy import SpeechSettings


@command("export", example="dellk export exp/best voices.dellk")
@arguments("EXP", "MODEL>")
@click.option("--calibration", metavar="FILE", help="From train-calibration. [default: the experiment's own]")
@click.option("--trust-calibration", is_flag=True, help="Take a calibration that does not say which system it is of.")
def export(exp: str, output: str, calibration: str | None, trust_calibration: bool) -> None:
    """Pack a trained system into one movable file.

    EXP is a finished experiment, any score file that dellk made from audio, or an imported network.
    """
    from dellk.steps.export import export

    export(exp, output, calibration, trust_calibration)


@command("enroll", blas=True, example="dellk enroll voices.dellk monday.wav friday.flac caller.speaker")
@arguments("MODEL", "AUDIO...", "SPEAKER>")
@channel_option
def enroll(model: str, audio: tuple[str, ...], output: str, channel: int | None, speech: SpeechSettings) -> None:
    """Enrol a speaker from audio files."""
    from dellk.steps import deploy

    deploy.enroll(model, audio, output, channel, speech)


@command("verify", output=None, example="dellk verify voices.dellk caller.speaker today.wav")
@arguments("MODEL", "SPEAKER", "AUDIO")
@channel_option
@click.option(
    "--threshold", type=float, help="Accept from this score up. [default: Bayes' threshold for the sre06 costs]"
)
@json_option
def verify(
    model: str,
    speaker: str,
    audio: str,
    channel: int | None,
    threshold: float | None,
    as_json: bool,
    speech: SpeechSettings,
) -> None:
    """Score an audio file against a speaker, and decide.

    Prints the log-likelihood ratio, then accept or reject. Both decisions exit with 0.
    """
    from dellk.steps import deploy

    deploy.verify(model, speaker, audio, channel, threshold, as_json, speech)


COMMANDS = [export, enroll, verify]
