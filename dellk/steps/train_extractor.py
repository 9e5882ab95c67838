"""train-extractor."""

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
from dellk.steps.ubm import sample_frames

_FRAMES_PER_GAUSSIAN, _LEAST_FRAMES = 200, 200_000


def train_extractor(feats: str, target: str, settings: ExtractorSettings, run: Run) -> None:
    ubm = UbmSettings(
        num_gauss=settings.num_gauss, covariance="diag", em_steps=4, frames_per_gauss=_FRAMES_PER_GAUSSIAN,
        min_frames=_LEAST_FRAMES, seed=settings.seed,
    )  # fmt: skip
    frames, table = sample_frames(feats, ubm, run)
    extractor: Extractor = Pooling()
    with naming(table.name):
        if settings.kind == "codebooks":
            extractor = train_codebooks(frames, settings, run.threads)
        elif settings.kind == "gsv":
            kernel = KernelSettings(kernel="gsv", relevance=settings.relevance)
            extractor = Supervectors(train_ubm(frames, ubm, threads=run.threads, shuffled=True), kernel)
    save_stage(target, extractor, table.record.lineage)
