"""Trials as keys into tables of vectors: their scores, and their quality measures."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from dellk.deploy.subsystem import Subsystem
from dellk.io.kaldi.entries import Entry
from dellk.io.kaldi.table_reader import open_table, read_table
from dellk.io.lists.enrolments import read_enrolments
from dellk.io.lists.text import read_map
from dellk.io.lists.trial_files import read_key
from dellk.parallel import batched_by_cost
from dellk.scoring.calibration import Quality, quality_measures
from dellk.scoring.pairs import Block, score_pairs
from dellk.scoring.trials import Column, match_names
from dellk.sparse import stored_values
from dellk.training.job import DURATION, NETWORK, Tables

_BLOCK = 2000  # vectors of each side that are in memory at once


class TrialSides:
    """Of the folder with trials, enroll/ and test/. A trial is left out if a side has no utterance with vectors."""

    def __init__(self, lists: str, tables: Tables) -> None:
        seconds = _norms(tables[DURATION])
        norms = _norms(tables[NETWORK]) if NETWORK in tables else dict.fromkeys(seconds, 1.0)
        key, is_target = read_key(f"{lists}/trials")

        def side(column: Column, utterances: dict[str, list[str]]) -> tuple[list[list[str]], np.ndarray]:
            """The usable utterances of each name, and each trial's count of them, their seconds and their norms."""
            usable = [[name for name in names if seconds.get(name) and name in norms] for names in utterances.values()]
            sides = [usable[place] for place in match_names(column.names, list(utterances))]
            sums = [
                [len(names), sum(seconds[name] for name in names), sum(norms[name] for name in names)]
                for names in sides
            ]
            return sides, np.array(sums)[column.codes]

        def quality(sums: np.ndarray) -> Quality:
            counts, speech, norm = sums.T
            return Quality(speech, norm=norm / counts)

        self._enrolments, of_models = side(key.models, read_enrolments(f"{lists}/enroll/utt2spk"))
        self._tests, of_tests = side(key.tests, {name: [name] for name in read_map(f"{lists}/test/utt2spk")})
        kept = of_models.any(axis=1) & of_tests.any(axis=1)
        self.models, self.tests, self.is_target = key.models[kept], key.tests[kept], is_target[kept]
        self.measures = quality_measures(quality(of_models[kept]), quality(of_tests[kept]))
        del self.measures["enrolment_files"]  # the folds' enrolments all have about as many

    def scores(
        self, subsystem: Subsystem, entries: Mapping[str, Entry], rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Of those trials, from the entries of the subsystem's extractor."""

        def read(sides: list[list[str]], prepare: Callable[..., np.ndarray], places: np.ndarray) -> Iterator[Block]:
            for block in batched_by_cost(places, lambda place: len(sides[place]), _BLOCK):
                vectors = stacked([entries[key] for place in block for key in sides[place]])
                for transform in subsystem.transforms:
                    vectors = transform(vectors)
                remaining = iter(vectors)
                yield np.array(block), prepare([[next(remaining) for _ in sides[place]] for place in block])

        read_models = partial(read, self._enrolments, subsystem.enroll)
        read_tests = partial(read, self._tests, np.concatenate)
        return score_pairs(subsystem.scoring, read_models, read_tests, self.models.codes[rows], self.tests.codes[rows])


def entries_of(table: str) -> dict[str, Entry]:
    with open_table(table, "vectors") as opened:
        return opened.by_key()


def stacked(entries: Sequence[Entry]) -> np.ndarray:
    matrix = np.empty((len(entries), entries[0].load().shape[-1]), np.float32)
    for row, entry in enumerate(entries):
        matrix[row] = stored_values(entry.load())
    return matrix


def _norms(table: str) -> dict[str, float]:
    return {key: float(np.linalg.norm(stored_values(vector))) for key, vector in read_table(table)}
