"""score. Models and tests are read a block at a time, so memory does not grow with either."""

import itertools
from collections.abc import Iterator
from typing import IO

import numpy as np

from dellk.backend.svm import score as score_all
from dellk.errors import DellkError
from dellk.io.kaldi.table_reader import Entry, Table, open_table
from dellk.io.kaldi.table_writer import recorded_output
from dellk.io.lists.trial_files import read_trials, write_columns
from dellk.io.store.records import common_lineage
from dellk.runner.loop import Loop, log, shard
from dellk.runner.values import VectorCheck, gather
from dellk.scoring.trials import Column, Trials, match_names
from dellk.settings.base import Run
from dellk.sparse import Matrix, dense, row_dots

_MODEL_BYTES, _TEST_BYTES, _SCORE_BYTES, _PAIR_BYTES = 256 << 20, 32 << 20, 128 << 20, 1 << 19
_DENSE_FROM = 0.01  # the share of all pairs above which one matrix product beats a product for each trial


def score(models_source: str, tests_source: str, target: str, trials_source: str | None, run: Run) -> None:
    trials = read_trials(trials_source) if trials_source else None
    with open_table(models_source, "models") as models, open_table(tests_source, "vectors") as tests:
        lineage = common_lineage((models.name, models.record.lineage), (tests.name, tests.record.lineage))
        record = tests.record.derived("scores", run.job, **lineage)
        record.failed |= models.record.failed
        with recorded_output(target, record) as file, Loop(run, record, "trials") as loop:
            scorer = _Scorer(models, tests, loop)
            scorer.every_pair(file) if trials is None else scorer.listed(trials, file)


class _Scorer:
    def __init__(self, models: Table, tests: Table, loop: Loop) -> None:
        self.models, self.tests, self.loop = models, tests, loop
        self.model_entries, self.test_entries = list(models.entries), list(tests.entries)
        for table, entries in ((models, self.model_entries), (tests, self.test_entries)):
            if not entries:
                raise DellkError(f"{table.name} is empty; check the step that wrote it")
        self.check_model = VectorCheck()
        first = next(loop.values(models, self.check_model, self.model_entries), None)
        self.dim = first[1].shape[0] - 1 if first else 1
        self.check_test = VectorCheck(self.dim, f"the models in {models.name} (not counting the bias)")
        self.model_names = [entry.key for entry in self.model_entries]
        self.test_names = [entry.key for entry in self.test_entries]

    def every_pair(self, file: IO[bytes]) -> None:
        mine = np.array(list(shard(range(len(self.model_entries)), self.loop.run.job)), np.int32)
        all_tests = np.arange(len(self.test_entries), dtype=np.int32)
        for block, weights in self._model_blocks(mine, _SCORE_BYTES // (4 * len(all_tests))):
            scores = np.full((len(block), len(all_tests)), np.nan, np.float32)
            for batch, vectors in self._test_batches(all_tests):
                scores[:, batch] = score_all(weights, vectors)
            for rows in np.array_split(np.arange(len(block)), scores.size // (1 << 20) + 1):
                self._write(
                    file, np.repeat(block[rows], len(all_tests)), np.tile(all_tests, len(rows)), scores[rows].ravel()
                )

    def listed(self, trials: Trials, file: IO[bytes]) -> None:
        mine = np.zeros(len(trials.models.names), bool)
        mine[list(shard(range(len(mine)), self.loop.run.job))] = True
        chosen = mine[trials.models.codes]
        models = self._places(trials.models[chosen], self.model_names, self.models)
        tests = self._places(trials.tests[chosen], self.test_names, self.tests)
        self.loop.stop_if_failed()
        scores = np.full(len(models), np.nan, np.float32)
        by_test = np.argsort(tests, kind="stable").astype(np.int32)[np.count_nonzero(tests < 0) :]
        for block, weights in self._model_blocks(_distinct(models), len(self.model_entries)):
            row_of = np.full(len(self.model_entries) + 1, -1, np.int32)  # the spare place serves absent models
            row_of[block] = np.arange(len(block))
            todo = by_test[(row_of[models] >= 0)[by_test]]
            todo_tests = tests[todo]
            for batch, vectors in self._test_batches(_distinct(todo_tests)):
                starts, ends = np.searchsorted(todo_tests, batch, "left"), np.searchsorted(todo_tests, batch, "right")
                rows = np.concatenate([todo[start:end] for start, end in zip(starts, ends, strict=True)])
                columns = np.repeat(np.arange(len(batch), dtype=np.int32), ends - starts)
                scores[rows] = _score_pairs(weights, vectors, row_of[models[rows]], columns)
        self._write(file, models, tests, scores)
        if unscored := int(np.isnan(scores).sum()):
            log.warning("%d trials have no score; eval will ask what to do about them", unscored)

    def _places(self, column: Column, names: list[str], table: Table) -> np.ndarray:
        places = match_names(column.names, names)
        for code in _distinct(column.codes):
            if places[code] < 0:
                self.loop.fail_absent(column.names[code], table)
        return places[column.codes]

    def _model_blocks(self, places: np.ndarray, most: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        size = max(min(most, _MODEL_BYTES // (4 * self.dim)), 1)
        for block, matrix in self._blocks(self.models, self.model_entries, self.check_model, places, size):
            yield block, dense(matrix)

    def _test_batches(self, places: np.ndarray) -> Iterator[tuple[np.ndarray, Matrix]]:
        size = min(max(_TEST_BYTES // (4 * self.dim), 64), 2048)
        return self._blocks(self.tests, self.test_entries, self.check_test, places, size)

    def _blocks(
        self, table: Table, entries: list[Entry], check: VectorCheck, places: np.ndarray, size: int
    ) -> Iterator[tuple[np.ndarray, Matrix]]:
        place_of = {entries[place].key: place for place in places.tolist()}
        values = self.loop.values(table, check, [entries[place] for place in place_of.values()])
        while (found := gather(itertools.islice(values, size), min(size, len(places))))[0]:
            yield np.array([place_of[key] for key in found[0]], np.int32), found[1]

    def _write(self, file: IO[bytes], models: np.ndarray, tests: np.ndarray, scores: np.ndarray) -> None:
        if not (scored := ~np.isnan(scores)).all():
            models, tests, scores = models[scored], tests[scored], scores[scored]
        write_columns(file, [Column(self.model_names, models), Column(self.test_names, tests), scores])
        self.loop.done += len(scores)


def _distinct(codes: np.ndarray) -> np.ndarray:
    """In order, without -1."""
    present = np.zeros(codes.max(initial=0) + 2, bool)
    present[codes] = True
    return np.flatnonzero(present[:-1])


def _score_pairs(models: np.ndarray, vectors: Matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if not isinstance(vectors, np.ndarray) or len(rows) > _DENSE_FROM * len(models) * len(vectors):
        return score_all(models, vectors)[rows, columns]
    step = max(_PAIR_BYTES // vectors[0].nbytes, 1)
    spans = [slice(start, start + step) for start in range(0, len(rows), step)]
    return np.concatenate([row_dots(models[rows[at], :-1], vectors[columns[at]]) for at in spans]) + models[rows, -1]
