"""train-extractor."""

from dellk.commands.command import arguments, command
from dellk.commands.extractors.ubm import sample_frames
from dellk.errors import naming
from dellk.extractors.codebooks import train_codebooks
from dellk.extractors.pooling import Pooling
from dellk.extractors.supervectors import Supervectors
from dellk.gmm.training import train_ubm
from dellk.io.store.stages import save_stage
from dellk.settings.base import Run
from dellk.settings.extractors import ExtractorSettings, KernelSettings
from dellk.settings.gmm import UbmSettings
from dellk.stage import Extractor

_FRAMES_PER_GAUSSIAN, _LEAST_FRAMES = 200, 200_000


@command(
    "train-extractor", skips=True, example="dellk train-extractor --kind codebooks --num-gauss 1024 feats.scp books"
)
@arguments("FEATS", "EXTRACTOR>")
def train_extractor(feats: str, output: str, settings: ExtractorSettings, run: Run) -> None:
    """It keeps the front end of FEATS, so extract-vectors can run it on audio."""
    ubm = UbmSettings(
        num_gauss=settings.num_gauss,
        covariance="diag",
        em_steps=4,
        frames_per_gauss=_FRAMES_PER_GAUSSIAN,
        min_frames=_LEAST_FRAMES,
        seed=settings.seed,
    )
    frames, table = sample_frames(feats, ubm, run)
    extractor: Extractor = Pooling()
    with naming(table.name):
        if settings.kind == "codebooks":
            extractor = train_codebooks(frames, settings, run.threads)
        elif settings.kind == "gsv":
            kernel = KernelSettings(kernel="gsv", relevance=settings.relevance)
            extractor = Supervectors(train_ubm(frames, ubm, threads=run.threads, shuffled=True), kernel)
    save_stage(output, extractor, table.record.lineage)
