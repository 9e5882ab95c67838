"""Training the best system."""

from dellk.commands.listing import Listing

COMMANDS = {
    "train": Listing("train:train", "Train the most accurate system for a corpus, and score its trials."),
    "hold-out": Listing("hold_out:hold_out", "Make trials among training speakers, for calibration and tuning."),
    "measure-band": Listing("band:measure_band", "Write the sample rate whose band the audio really has.", hidden=True),
}
