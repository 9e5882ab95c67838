"""train-extractor."""

from dellk.commands.command import arguments, command
from dellk.commands.extractors.ubm import sample_frames
from dellk.errors import naming
from dellk.extractors import training
from dellk.io.store.stages import save_stage
from dellk.settings.base import Run
from dellk.settings.extractors import ExtractorSettings


@command(
    "train-extractor",
    writes={"codebooks", "supervector", "pooled"},
    skips=True,
    example="dellk train-extractor --kind codebooks --num-gauss 1024 feats.scp books",
)
@arguments("FEATS", "EXTRACTOR>")
def train_extractor(feats: str, output: str, settings: ExtractorSettings, run: Run) -> None:
    """It keeps the front end of FEATS, so extract-vectors can run it on audio."""
    frames, table = sample_frames(feats, training.ubm_settings(settings), run)
    with naming(table.name):
        extractor = training.train_extractor(frames, settings, run.threads)
    save_stage(output, extractor, table.record.lineage)
