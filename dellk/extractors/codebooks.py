"""ESLR over several small codebooks, each on its own few columns.

One large UBM spreads an utterance so thinly that its counts are mostly quantization noise. Each small codebook counts
every frame again, and their noise is independent, so it averages out in the inner product.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dellk.errors import DellkError
from dellk.extractors.supervectors import eslr
from dellk.gmm.model import Gmm
from dellk.gmm.posterior_arguments import NEVER
from dellk.gmm.posteriors import check_dim
from dellk.gmm.training import train_ubm
from dellk.native.routine import Routine
from dellk.native.target import LANES, TILE_LANES, TILE_ROWS, aligned_zeros, round_up
from dellk.parallel import ordered_map
from dellk.settings.extractors import UBM_TAU, ExtractorSettings
from dellk.settings.gmm import UbmSettings
from dellk.sparse import Matrix
from dellk.stage import Extractor, State

_count = Routine("dellk.extractors.codebook_routine", "count")

_FRAMES_PER_GAUSSIAN, _EM_STEPS = 60, 3  # a codebook needs to cover the frames, not to fit them closely


@dataclass(frozen=True, eq=False)
class Codebooks(Extractor):
    kind = "codebooks"
    dim: int  # of the features
    columns: np.ndarray  # (codebooks, columns of each)
    books: list[Gmm]  # tied, and all of one size

    def state(self) -> State:
        arrays = {"columns": self.columns}
        for name in ("weights", "means", "variances"):
            arrays[name] = np.array([getattr(book, name) for book in self.books], np.float32)
        return State({"dim": self.dim}, arrays)

    @classmethod
    def from_state(cls, state: State) -> Self:
        dim = int(state.settings["dim"])
        columns = state.array("columns", None, None, dtype=np.int64)
        if not (columns.size and 0 <= columns.min() <= columns.max() < dim):
            raise DellkError("its columns do not fit its features; copy or make the file again")
        weights = state.array("weights", len(columns), None, dtype=np.float64)
        means = state.array("means", *weights.shape, columns.shape[1], dtype=np.float64)
        variances = state.array("variances", *columns.shape, dtype=np.float64)
        return cls(dim, columns, list(map(Gmm, weights, means, variances, strict=True)))

    def check_features(self, frames: np.ndarray) -> None:
        check_dim(frames, self.dim, "extractor")

    def extract(self, utterances: Sequence[Matrix]) -> np.ndarray:
        """Each codebook's ESLR vector, end to end and scaled to length 1: the inner product is the kernels' mean."""
        for frames in utterances:
            self.check_features(frames)
        centre, tiles, priors = self._packed
        starts = np.cumsum([0, *map(len, utterances)])
        centred = np.zeros((starts[-1] + TILE_ROWS, self.dim), np.float32)
        for start, frames in zip(starts, utterances, strict=False):
            np.subtract(frames, centre, out=centred[start : start + len(frames)])
        books, size = priors.shape
        slots = round_up(size, TILE_LANES)
        counts = aligned_zeros(len(utterances), books, slots)
        scores = aligned_zeros(TILE_ROWS, slots + LANES)
        _count(centred, starts, self.columns, tiles, counts, scores, np.zeros(TILE_ROWS, np.float32))
        weights = counts[:, :, :size] + np.float32(UBM_TAU * size) * priors  # eq. 2
        weights /= books * weights.sum(axis=2, keepdims=True)
        return eslr(weights).reshape(len(utterances), books * size)

    @cached_property
    def _packed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One centre for all codebooks, the routine's tiles for frames less that centre, and the weights."""
        centre = np.zeros(self.dim, np.float32)
        for columns, book in zip(self.columns, self.books, strict=True):
            centre[columns] = book.centre
        size, terms = self.books[0].linear_form.shape
        rows = np.zeros((len(self.books), round_up(size, TILE_LANES), terms))
        rows[:, size:, 0] = NEVER
        for book_rows, columns, book in zip(rows, self.columns, self.books, strict=True):
            slopes = book.linear_form[:, 1:] * book.scale.astype(np.float64)
            book_rows[:size, 0] = book.linear_form[:, 0] + slopes @ (centre[columns] - book.centre)
            book_rows[:size, 1:] = slopes
        tiles = aligned_zeros(len(rows), rows.shape[1] // TILE_LANES, terms, TILE_LANES)
        tiles[:] = rows.reshape(len(rows), -1, TILE_LANES, terms).transpose(0, 1, 3, 2)
        return centre, tiles, np.array([book.weights for book in self.books], np.float32)


def train_codebooks(frames: np.ndarray, settings: ExtractorSettings, threads: int = 1) -> Codebooks:
    """From (frames, D) in random order. Every column serves about as many codebooks as any other."""
    dim = frames.shape[1]
    random = np.random.default_rng(settings.seed)
    uses = np.zeros(dim)
    chosen = []
    for _ in range(settings.codebooks):
        least_used = np.argsort(uses + 2 * random.random(dim))[: settings.columns]
        uses[least_used] += 1
        chosen.append(np.sort(least_used))
    sample = frames[: _FRAMES_PER_GAUSSIAN * settings.num_gauss]

    def train(number: int) -> Gmm:
        ubm_settings = UbmSettings(
            num_gauss=settings.num_gauss, em_steps=_EM_STEPS, min_frames=len(sample), frames_per_gauss=5, seed=number
        )
        return train_ubm(sample[:, chosen[number]], ubm_settings, shuffled=True).gmm

    books = Codebooks(dim, np.array(chosen), list(ordered_map(train, range(settings.codebooks), threads)))
    return Codebooks.from_state(books.state())  # rounded as it will be stored
