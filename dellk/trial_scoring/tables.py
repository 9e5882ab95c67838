"""Score tables of models and tests, which go by their places there and are read a block at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from dellk.backend.averaging import AveragingScorer
from dellk.backend.linear import are_few, pair_products
from dellk.errors import DellkError
from dellk.indexing import distinct
from dellk.io.kaldi.table_reader import Table
from dellk.parallel import batched_by_cost
from dellk.runner.blocks import blocks
from dellk.runner.loop import Loop
from dellk.runner.values import VectorCheck, features_for
from dellk.scoring.pairs import Block, Scoring, score_matrix, score_pairs
from dellk.scoring.trials import Column
from dellk.sparse import Value, dense
from dellk.stage import Scorer

_MODEL_BYTES, _TEST_BYTES, _SCORE_BYTES = 256 << 20, 32 << 20, 128 << 20
_MAX_TESTS_AT_ONCE = 2048
_CACHED_TESTS = 512  # few enough to stay in the cache from one step to the next


type Check = Callable[[Value], Value]


@dataclass(frozen=True)
class Side:
    """The table of models, or that of tests."""

    table: Table
    loop: Loop
    check: Check  # a VectorCheck, unless the table holds features

    def __post_init__(self) -> None:
        if not self.table.keys:
            raise DellkError(f"{self.table.name} is empty; check the step that wrote it")

    def places(self, column: Column) -> np.ndarray:
        """The place of each row's id. An id that the table lacks fails, and gets -1."""
        places = self.table.find(column.names)[column.codes]
        self.loop.fail_absent(column[places < 0].without_unused().names, self.table)
        return places

    def whole(self) -> Block:
        """All the entries that can be read, which count as done. If none can, the loop says why when it ends."""
        count = len(self.table.keys)
        places, entries = next(self.blocks(np.arange(count), 1e18, count + 1), (np.arange(0), None))
        self.loop.done = len(places)
        return places, entries

    def blocks(self, places: np.ndarray, max_bytes: float, max_count: float) -> Iterator[Block]:
        """The places that could be read, and their entries, in order."""
        if isinstance(self.check, VectorCheck):
            yield from blocks(self.table, places, self.check, self.loop, max_bytes, max_count)
            return
        values = self.loop.values(self.table, self.check, self.table.index[places])
        for batch in batched_by_cost(values, lambda item: max(item[1].nbytes, max_bytes / max_count), max_bytes):
            keys, features = zip(*batch, strict=True)
            yield self.table.find(keys), list(features)


def utterance_check(scorer: Scorer) -> Check:
    return partial(features_for, scorer) if scorer.takes_features else VectorCheck(may_be_zero=scorer.takes_zeros)


@dataclass(frozen=True)
class TableScorer:
    scoring: Scoring
    models: Side
    tests: Side

    def every_pair(self, models: np.ndarray) -> Iterator[Block]:
        """Some of these models, and their (models, all tests) scores. A test that failed has NaN."""
        count = len(self.tests.table.keys)
        model_blocks = self._read_models(models, _SCORE_BYTES / (4 * count))
        return score_matrix(self.scoring, model_blocks, self._read_tests, count)

    def listed(self, models: np.ndarray, tests: np.ndarray) -> np.ndarray:
        """The score of each trial, given the places of its two sides; NaN if either failed."""
        scorer, table = self.scoring.scorer, self.tests.table
        if table is self.models.table and self.scoring.is_plain and isinstance(scorer, AveragingScorer):
            first, count = table.index[:1].stacked(), len(table.index)
            if first is not None and count * first.nbytes <= _MODEL_BYTES and are_few(len(models), count, count):
                return self._within_one_table(scorer, models, tests)
        return score_pairs(self.scoring, self._read_models, self._read_tests, models, tests)

    def _read_models(self, places: np.ndarray, max_count: float = math.inf) -> Iterator[Block]:
        for block, matrix in self.models.blocks(places, _MODEL_BYTES, max_count):
            yield block, dense(matrix)

    def _read_tests(self, places: np.ndarray) -> Iterator[Block]:
        return self.tests.blocks(places, _TEST_BYTES, _MAX_TESTS_AT_ONCE)

    def _within_one_table(self, scorer: AveragingScorer, models: np.ndarray, tests: np.ndarray) -> np.ndarray:
        """For lists such as VoxCeleb's, if the table fits in memory. Each vector is read and transformed once."""
        offsets = np.full(len(self.tests.table.keys) + 1, np.nan, np.float32)  # the spare place serves absent ids
        factors = np.zeros((len(offsets), 1), np.float32)
        for batch, vectors in self.tests.blocks(distinct(np.append(models, tests)), _TEST_BYTES, _CACHED_TESTS):
            if factors.shape[1] != vectors.shape[1]:
                factors = np.zeros((len(offsets), vectors.shape[1]), np.float32)
            factors[batch], offsets[batch] = scorer.symmetric_factors(vectors)
        return pair_products(factors, factors, models, tests) + offsets[models] + offsets[tests]
