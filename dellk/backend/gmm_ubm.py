"""GMM-UBM: a speaker's model is the UBM with MAP-adapted means, and a score is a mean log-likelihood ratio."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Self

import numpy as np

from dellk.errors import DellkError
from dellk.gmm.model import Ubm
from dellk.gmm.posteriors import check_utterance, stacked_statistics
from dellk.indexing import distinct, slices
from dellk.native.routine import Routine
from dellk.native.target import LANES, aligned_zeros, round_up
from dellk.parallel import batched_by_cost
from dellk.settings.baselines import MapSettings
from dellk.sparse import Matrix
from dellk.stage import Batch, PairScorer, Scorer, State

_score_pairs = Routine("dellk.backend.gmm_ubm_routine", "score_pairs")

_BATCH_FRAMES = 1 << 16  # of tests, which each model passes over while they are in the cache
_SELECTION_CELLS = 1 << 17  # frames x Gaussians, scored at once
_FRAMES_PER_LOG = 64  # each gives a factor from 1 to C, and their product must fit float64


class GmmUbm(Scorer):
    """A model is its (M, D) means as one row. Tests are (frames, D) matrices."""

    kind = "gmm-ubm"
    takes_features = True

    def __init__(self, ubm: Ubm, settings: MapSettings | None = None) -> None:
        self.ubm, self.settings = ubm, settings or MapSettings()
        gmm = ubm.gmm
        self._top = min(self.settings.top_gauss, gmm.size)
        self._means = gmm.means.astype(np.float32)
        precisions = 1 / (gmm.variances * gmm.scale.astype(np.float64) ** 2)  # of standardised frames
        self._precisions = np.full(gmm.means.shape, precisions, np.float32)

    def state(self) -> State:
        return State(asdict(self.settings), self.ubm.arrays())

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(Ubm.from_arrays(state.arrays), MapSettings.from_stored(state.settings))

    def check_features(self, frames: np.ndarray) -> None:
        if frames.ndim != 2:
            raise DellkError("GMM-UBM takes a matrix of features for each utterance, not a vector")
        check_utterance(self.ubm.gmm, frames)

    def enroll(self, enrolments: Sequence[Sequence[Matrix]]) -> np.ndarray:
        gmm, relevance = self.ubm.gmm, self.settings.relevance
        models = np.empty((len(enrolments), gmm.means.size), np.float32)
        for model, utterances in zip(models, enrolments, strict=True):
            if not len(utterances):
                raise DellkError("a model needs at least one utterance")
            totals = np.zeros((gmm.size, 1 + gmm.dim))
            for frames in utterances:
                self.check_features(frames)
                totals += stacked_statistics(self.ubm, [frames], first_order=True, exact=True)[0]
            model[:] = ((totals[:, 1:] + relevance * gmm.means) / (totals[:, :1] + relevance)).ravel()
        return models

    def score(self, models: Matrix, tests: Batch) -> np.ndarray:
        rows, columns = np.indices((len(models), len(tests))).reshape(2, -1)
        return self._score_listed(models, tests, rows, columns).reshape(len(models), len(tests))

    def pair_scorer(self, models: np.ndarray) -> PairScorer:
        return partial(self._score_listed, models)

    def _score_listed(self, models: np.ndarray, tests: Batch, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        size, dim = self._means.shape
        if models.shape[1] != size * dim:
            raise DellkError(
                f"the models have {models.shape[-1]} values, but the UBM has {size} x {dim} means; "
                "make the models with this UBM"
            )
        means = np.ascontiguousarray(models, np.float32).reshape(len(models), size, dim)
        # The routine checks no bounds; this indexing does.
        rows, columns = np.arange(len(models))[rows], np.arange(len(tests))[columns]
        by_model = np.argsort(rows, kind="stable")
        their_tests = columns[by_model]
        scores = np.empty(len(rows), np.float32)
        for batch in batched_by_cost(distinct(columns), lambda column: len(tests[column]), _BATCH_FRAMES):
            pairs = by_model[(batch[0] <= their_tests) & (their_tests <= batch[-1])]
            utterances = [tests[column] for column in batch]
            scores[pairs] = self._score_batch(means, utterances, rows[pairs], np.searchsorted(batch, columns[pairs]))
        return scores

    def _score_batch(
        self, models: np.ndarray, tests: list[np.ndarray], rows: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        gmm = self.ubm.gmm
        starts = np.cumsum([0, *map(len, tests)])
        width = round_up(1 + gmm.dim, LANES)
        frames = aligned_zeros(starts[-1], width)
        frames[:, 0] = 1
        for start, test in zip(starts, tests, strict=False):
            self.check_features(test)
            frames[start : start + len(test), 1 : 1 + gmm.dim] = (test - gmm.centre) * gmm.scale
        scores = np.empty(len(rows), np.float32)
        _score_pairs(
            models,
            self._means,
            gmm.centre,
            gmm.scale,
            self._precisions,
            frames,
            *self._best_gaussians(frames[:, : 1 + gmm.dim]),
            starts,
            rows,
            columns,
            scores,
            aligned_zeros(gmm.size, width),
            aligned_zeros(1, width),
            aligned_zeros(self._top, _FRAMES_PER_LOG),
            aligned_zeros(2, _FRAMES_PER_LOG),
        )
        return scores

    def _best_gaussians(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For standardised rows [1, x]: each one's best C Gaussians, and their log posteriors among those."""
        gmm = self.ubm.gmm
        gaussians = np.empty((len(frames), self._top), np.int32)
        best = np.empty((self._top, len(frames)), np.float32)
        for block in slices(len(frames), max(64, _SELECTION_CELLS // gmm.size)):
            terms = frames[block] if gmm.tied else np.hstack([frames[block], np.square(frames[block, 1:])])
            scores, each = terms @ gmm.linear_form.T, np.arange(len(terms))
            for rank in range(self._top):  # for a small C, far quicker than argpartition
                gaussians[block, rank] = chosen = scores.argmax(axis=1)
                best[rank, block] = scores[each, chosen]
                scores[each, chosen] = -np.inf
        best -= best[0]
        return gaussians, np.ascontiguousarray((best - np.log(np.exp(best).sum(axis=0))).T)
