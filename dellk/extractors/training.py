"""Train ESLR codebooks, GSV's UBM or pooling as one extractor."""

import numpy as np

from dellk.extractors.codebooks import train_codebooks
from dellk.extractors.pooling import Pooling
from dellk.extractors.supervectors import Supervectors
from dellk.gmm.training import train_ubm
from dellk.settings.extractors import ExtractorSettings, KernelSettings
from dellk.settings.gmm import UbmSettings
from dellk.stage import Extractor


def ubm_settings(settings: ExtractorSettings) -> UbmSettings:
    """GSV's. Their sample size suits the other kinds too."""
    return UbmSettings(
        num_gauss=settings.num_gauss,
        covariance="diag",
        em_steps=4,
        frames_per_gauss=200,
        min_frames=200_000,
        seed=settings.seed,
    )


def train_extractor(frames: np.ndarray, settings: ExtractorSettings, threads: int = 1) -> Extractor:
    """From (frames, D) in random order."""
    if settings.kind == "codebooks":
        return train_codebooks(frames, settings, threads)
    if settings.kind == "gsv":
        ubm = train_ubm(frames, ubm_settings(settings), threads=threads, shuffled=True)
        return Supervectors(ubm, KernelSettings(kernel="gsv", relevance=settings.relevance))
    return Pooling()
