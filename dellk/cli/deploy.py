"""Commands that use a finished experiment."""

import click

from dellk.cli.command import arguments, command
from dellk.cli.scores import json_option
from dellk.cli.speech import channel_option
from dellk.settings.base import Run
from dellk.settings.deploy import DecisionSettings, SpeechSettings


@command("export", example="dellk export exp/best voices.dellk")
@arguments("EXP", "MODEL>")
@click.option("--calibration", metavar="FILE", help="From train-calibration. [default: the experiment's own]")
@click.option("--trust-calibration", is_flag=True, help="Take a calibration that does not say which system it is of.")
@click.option("--familiar", is_flag=True, help="State that the model will hear only audio like its training data.")
def export(exp: str, output: str, calibration: str | None, trust_calibration: bool, familiar: bool, run: Run) -> None:
    """Pack a trained system into one movable file.

    EXP is a finished experiment, any score file that dellk made from audio, or an imported network. An experiment that
    has no calibration gets one from its cohort's audio.
    """
    from dellk.steps.export import export

    export(exp, output, calibration, trust_calibration, familiar, run)


@command("adapt", skips=True, example="dellk adapt voices.dellk front_desk/ front_desk.dellk")
@arguments("MODEL", "AUDIO", "NEW_MODEL>")
@channel_option
@json_option
def adapt(model: str, audio: str, output: str, channel: int | None, as_json: bool, run: Run) -> None:
    """Fit a model's decisions to the place where it is used.

    AUDIO is a folder of speakers, a folder of files, or a data directory, with 15 or more people. Prints the error
    rates to expect. Enrolled speakers and galleries work with the new model too.
    """
    from dellk.steps.adapt import adapt

    adapt(model, audio, output, channel, as_json, run)


@command("enroll", example="dellk enroll voices.dellk monday.wav friday.flac caller.speaker")
@arguments("MODEL", "AUDIO...", "SPEAKER|GALLERY>")
@click.option("--name", metavar="TEXT", help="Enrol into a gallery, under this name.")
@click.option("--add", is_flag=True, help="Add the audio to a speaker who is in the gallery already.")
@channel_option
def enroll(
    model: str, audio: tuple[str, ...], output: str, name: str | None, add: bool, channel: int | None,
    speech: SpeechSettings, run: Run,
) -> None:  # fmt: skip
    """Enrol a speaker from audio files.

    If AUDIO is a folder of speakers, they all go into the gallery, under their folders' names.
    """
    from dellk.steps import deploy

    deploy.enroll(model, audio, output, name, add, channel, speech, run)


@command("verify", output=None, example="dellk verify voices.dellk caller.speaker today.wav")
@arguments("MODEL", "SPEAKER", "AUDIO")
@channel_option
@json_option
def verify(
    model: str, speaker: str, audio: str, channel: int | None, as_json: bool, asked: DecisionSettings,
    speech: SpeechSettings,
) -> None:  # fmt: skip
    """Score an audio file against a speaker, and decide.

    Prints the log-likelihood ratio, then accept, reject or undecided. A model accepts only once it is adapted, or with
    --familiar.
    """
    from dellk.steps import deploy

    click.get_current_context().exit(deploy.verify(model, speaker, audio, channel, as_json, asked, speech))


@command("identify", output=None, skips=True, example="dellk identify voices.dellk staff.gallery calls/*.wav")
@arguments("MODEL", "GALLERY", "AUDIO...")
@click.option("--top", type=click.IntRange(1), default=1, show_default=True, metavar="N", help="Speakers to print.")
@channel_option
@json_option
def identify(
    model: str, gallery: str, audio: tuple[str, ...], top: int, channel: int | None, as_json: bool,
    asked: DecisionSettings, speech: SpeechSettings, run: Run,
) -> None:  # fmt: skip
    """Find which speaker of a gallery is in each audio file.

    Prints, with tabs between: the file; accept, none or undecided; and the best names, each with its score.
    """
    from dellk.steps import deploy

    status = deploy.identify(model, gallery, audio, channel, top, as_json, asked, speech, run)
    click.get_current_context().exit(status)


@command("gallery", output=None, example="dellk gallery --remove 'Ann Lee' staff.gallery")
@arguments("GALLERY")
@click.option("--remove", multiple=True, metavar="NAME", help="Remove this speaker, in place of listing them all.")
@json_option
def gallery(gallery: str, remove: tuple[str, ...], as_json: bool) -> None:
    """List a gallery's speakers, or remove some.

    Prints each name, its recordings and its seconds of speech. enroll --name adds speakers.
    """
    from dellk.steps import deploy

    deploy.edit_gallery(gallery, remove, as_json)


COMMANDS = [export, adapt, enroll, verify, identify, gallery]
