"""The simplest utterance vector: the mean and the log standard deviation of each feature column."""

from collections.abc import Sequence

import numpy as np

from dellk.errors import BadEntry, DellkError
from dellk.sparse import Matrix
from dellk.stage import Extractor, Untrained

_MIN_STD = 1e-5  # keeps the logarithm of a constant column finite


class Pooling(Untrained, Extractor):
    """(frames, D) features give 2 D values: the means, then the natural logarithms of the standard deviations."""

    kind = "pooled"

    def check_features(self, frames: np.ndarray) -> None:
        if len(frames) < 2:
            raise BadEntry("it has fewer than two frames, so no standard deviation; check its audio and VAD")

    def extract(self, utterances: Sequence[Matrix]) -> np.ndarray:
        vectors = []
        for frames in utterances:
            self.check_features(frames)
            if frames.shape[1] != utterances[0].shape[1]:
                raise DellkError(
                    f"some features have dimension {utterances[0].shape[1]} and others {frames.shape[1]}; "
                    "make them all with one front end"
                )
            stds = np.maximum(frames.std(axis=0, dtype=np.float64), _MIN_STD)
            vectors.append(np.concatenate([frames.mean(axis=0, dtype=np.float64), np.log(stds)]))
        return np.array(vectors, np.float32) if vectors else np.zeros((0, 0), np.float32)
