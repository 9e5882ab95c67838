"""Training the best system."""

from dellk.commands.listing import Listing

COMMANDS = {
    "hold-out": Listing("hold_out:hold_out", "Make trials among training speakers, for calibration and tuning."),
    "measure-band": Listing("band:measure_band", "Write the sample rate whose band the audio really has.", hidden=True),
}
