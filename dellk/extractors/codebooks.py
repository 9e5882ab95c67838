"""ESLR over several small codebooks, each on its own few columns.

One large UBM spreads an utterance so thinly that its counts are mostly quantization noise. Each small codebook counts
every frame again, and their noise is independent, so it averages out in the inner product.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dellk.errors import DellkError
from dellk.extractors.supervectors import eslr, map_estimate
from dellk.gmm.model import Gmm, Ubm
from dellk.gmm.posteriors import FAST_BEAM, posterior_sums
from dellk.gmm.training import train_ubm
from dellk.parallel import ordered_map
from dellk.settings.extractors import UBM_TAU, ExtractorSettings
from dellk.settings.gmm import UbmSettings
from dellk.stage import Extractor, State

_FRAMES_PER_GAUSSIAN, _EM_STEPS = 60, 3  # a codebook needs to cover the frames, not to fit them closely


@dataclass(frozen=True, eq=False)
class Codebooks(Extractor):
    kind = "codebooks"
    dim: int  # of the features
    columns: np.ndarray  # (codebooks, columns of each)
    books: list[Gmm]  # tied, and all of one size

    def state(self) -> State:
        parts = {
            name: np.stack([getattr(book, name) for book in self.books]) for name in ("weights", "means", "variances")
        }
        return State(
            {"dim": self.dim}, {"columns": self.columns} | {name: part.astype("f4") for name, part in parts.items()}
        )

    @classmethod
    def from_state(cls, state: State) -> Self:
        dim, columns = int(state.settings["dim"]), state.array("columns", None, None, dtype=np.int64)
        if not (columns.size and 0 <= columns.min() <= columns.max() < dim):
            raise DellkError("its columns do not fit its features; copy or make the file again")
        weights = state.array("weights", len(columns), None, dtype=np.float64)
        means = state.array("means", *weights.shape, columns.shape[1], dtype=np.float64)
        variances = state.array("variances", *columns.shape, dtype=np.float64)
        return cls(dim, columns, list(map(Gmm, weights, means, variances)))

    def check_features(self, frames: np.ndarray) -> None:
        if frames.ndim != 2 or frames.shape[1] != self.dim:
            raise DellkError(
                f"the features have dimension {frames.shape[-1]} but the codebooks have {self.dim}; "
                "use the front end that they were trained on"
            )

    def extract(self, utterances: Sequence[np.ndarray]) -> np.ndarray:
        """Each codebook's ESLR vector, end to end and scaled to length 1: the inner product is the kernels' mean."""
        for own in utterances:
            self.check_features(own)
        frames = np.concatenate(utterances, dtype=np.float32)
        owners = np.repeat(np.arange(len(utterances)), [len(own) for own in utterances])
        vectors = []
        for columns, book in zip(self.columns, self.books, strict=True):
            sums = posterior_sums(Ubm(book), frames.take(columns, axis=1), 0, FAST_BEAM, owners, len(utterances))
            vectors.append(eslr(map_estimate(sums.moments[:, :, 0], book.weights, UBM_TAU)))
        return np.hstack(vectors) / np.float32(len(self.books) ** 0.5)


def train_codebooks(frames: np.ndarray, settings: ExtractorSettings, threads: int = 1) -> Codebooks:
    """From (frames, D) in random order. Every column serves about as many codebooks as any other."""
    dim, random = frames.shape[1], np.random.default_rng(settings.seed)
    uses, chosen = np.zeros(dim), []
    for _ in range(settings.codebooks):
        chosen.append(np.sort(np.argsort(uses + 2 * random.random(dim))[: settings.columns]))
        uses[chosen[-1]] += 1
    sample = frames[: _FRAMES_PER_GAUSSIAN * settings.num_gauss]

    def train(number: int) -> Gmm:
        own = UbmSettings(
            num_gauss=settings.num_gauss, em_steps=_EM_STEPS, min_frames=len(sample), frames_per_gauss=5, seed=number
        )
        return train_ubm(sample[:, chosen[number]], own, shuffled=True).gmm

    books = Codebooks(dim, np.array(chosen), list(ordered_map(train, range(settings.codebooks), threads)))
    return Codebooks.from_state(books.state())  # rounded as it will be stored
