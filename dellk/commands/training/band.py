"""measure-band."""

from dellk.commands.command import arguments, command
from dellk.commands.options import channel_option
from dellk.io.lists.data_dir import read_utterances
from dellk.io.store.atomic import write_text
from dellk.io.store.kinds import LIST
from dellk.settings.base import Run
from dellk.training.survey import bandwidths, sample_rate_for


@command("measure-band", writes=LIST, example="dellk measure-band data/train -")
@arguments("DATA_DIR|WAV_SCP", "OUT>")
@channel_option
def measure_band(data_dir: str, output: str, channel: int | None, run: Run) -> None:
    """It is 8000, 11025 or 16000, as the narrowest of 300 recordings allows. Headers are not trusted."""
    write_text(output, f"{sample_rate_for(bandwidths(read_utterances(data_dir), channel, run))}\n")
