"""Commands with which recipes fit themselves to the data."""

import click

from dellk.cli.command import arguments, command
from dellk.cli.speech import channel_option
from dellk.settings.base import Run
from dellk.settings.choice import ChoiceSettings, TryoutSettings
from dellk.settings.corpus import PieceSettings


@command("measure-band", example="dellk measure-band data/train -")
@arguments("DATA_DIR|WAV_SCP", "OUT>")
@channel_option
def measure_band(data_dir: str, output: str, channel: int | None, run: Run) -> None:
    """Write the sample rate whose band the audio really has.

    It is 8000, 11025 or 16000, by the narrowest of 300 utterances. Headers are not trusted.
    """
    from dellk.steps.pieces import measure_band

    measure_band(data_dir, output, channel, run)


@command("cut-pieces", skips=True, example="dellk cut-pieces exp/lists exp/pieces")
@arguments("LISTS", "DIR>")
@channel_option
def cut_pieces(lists: str, output: str, channel: int | None, settings: PieceSettings, run: Run) -> None:
    """Cut training speech like the real trials, with held-out folds.

    LISTS is from make-lists. Of the real trials, only the durations, the enrolment sizes and the sexes are used.
    DIR/facts.conf says what was measured.
    """
    from dellk.steps.pieces import cut_pieces

    cut_pieces(lists, output, channel, settings, run)


@command("try-back-ends", blas=True, example="dellk try-back-ends --copies room.scp exp/pieces pieces.scp mel.tryouts")
@arguments("PIECES", "VECTORS", "TRYOUTS>")
@click.option("--copies", multiple=True, metavar="VECTORS", help="Perturbed copies of the pieces, with the same keys.")
def try_back_ends(
    pieces: str, vectors: str, output: str, copies: tuple[str, ...], settings: TryoutSettings, run: Run
) -> None:
    """Score the held-out trials with many back ends.

    PIECES is from cut-pieces. Each fold's back ends are trained without its speakers.
    """
    from dellk.steps.tryouts import try_out

    try_out(pieces, [vectors, *copies], output, settings, run)


@command("choose-systems", example="dellk choose-systems exp/pieces mel.tryouts linear.tryouts exp/choice")
@arguments("PIECES", "TRYOUTS...", "DIR>")
def choose_systems(pieces: str, tryouts: tuple[str, ...], output: str, settings: ChoiceSettings) -> None:
    """Choose subsystems, back ends and fusion weights.

    DIR/choices.txt says what was chosen and why. The other files are for recipes/best.
    """
    from dellk.steps.choose import choose_systems

    choose_systems(pieces, tryouts, output, settings)


@command(
    "calibrate-folds", example="dellk calibrate-folds exp/lists exp/pieces choice/best.members best.txt exp/evidence"
)
@arguments("LISTS", "PIECES", "MEMBERS", "SCORES", "EVIDENCE>")
@channel_option
def calibrate_folds(
    lists: str, pieces: str, members: str, scores: str, output: str, channel: int | None, run: Run
) -> None:
    """Calibrate the chosen system on held-out trials of many sizes.

    MEMBERS is from choose-systems, and SCORES is their fusion. export takes the result from EXP/evidence.
    """
    from dellk.steps.export import calibrate_folds

    calibrate_folds(lists, pieces, members, scores, output, channel, run)


COMMANDS = [measure_band, cut_pieces, try_back_ends, choose_systems, calibrate_folds]
