"""train-extractor."""

import itertools

from dellk.errors import naming
from dellk.extractors.codebooks import train_codebooks
from dellk.extractors.ivector_training import train_ivectors
from dellk.extractors.pooling import Pooling
from dellk.extractors.supervectors import Supervectors
from dellk.gmm.model import Ubm
from dellk.gmm.posteriors import utterance_statistics
from dellk.gmm.training import train_ubm
from dellk.io.kaldi.table_reader import read_table
from dellk.io.store.stages import save_stage
from dellk.runner.values import as_features
from dellk.settings.base import Run
from dellk.settings.baselines import IvectorSettings
from dellk.settings.extractors import ExtractorSettings, KernelSettings
from dellk.settings.gmm import UbmSettings
from dellk.stage import Extractor
from dellk.steps.ubm import sample_frames

_UTTERANCES_PER_DIMENSION, _MOST_DIMENSIONS, _MOST_UTTERANCES = 10, 200, 10_000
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
        elif settings.kind == "ivector":
            extractor = _ivectors(train_ubm(frames, ubm, threads=run.threads, shuffled=True), feats, run)
    save_stage(target, extractor, table.record.lineage)


def _ivectors(ubm: Ubm, feats: str, run: Run) -> Extractor:
    """Of a dimension that suits the number of utterances. train-ivector gives more control, and any size of corpus."""
    utterances = (as_features(value) for _, value in itertools.islice(read_table(feats), _MOST_UTTERANCES))
    statistics = [utterance_statistics(ubm, [frames], first_order=True)[0] for frames in utterances]
    settings = IvectorSettings(ivector_dim=max(min(len(statistics) // _UTTERANCES_PER_DIMENSION, _MOST_DIMENSIONS), 2))
    return train_ivectors(ubm, statistics, settings, run.threads)
