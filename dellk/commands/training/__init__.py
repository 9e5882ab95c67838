"""Training."""

from dellk.commands.listing import Listing

COMMANDS = {
    "hold-out": Listing("hold_out:hold_out", "Make trials among training speakers, for calibration and tuning."),
    "measure-band": Listing(
        "pieces:measure_band", "Write the sample rate whose band the audio really has.", hidden=True
    ),
    "cut-pieces": Listing(
        "pieces:cut_pieces", "Cut training speech like the real trials, with held-out folds.", hidden=True
    ),
    "try-back-ends": Listing("tryouts:try_out", "Score the held-out trials with many back ends.", hidden=True),
    "choose-systems": Listing("choose:choose_systems", "Choose subsystems, back ends and fusion weights.", hidden=True),
}
