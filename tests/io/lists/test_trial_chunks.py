"""The compiled loops must read and write exactly what Python does."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dellk.errors import DellkError
from dellk.io.lists import trial_files
from dellk.io.lists.trial_files import read_scores, write_columns
from dellk.scoring.trials import Column
from support import write

ids = st.sampled_from(["a", "é", "#", "a#", '"q"', "x\u00a0y", "\ufeffa", "model", "long" * 40]) | st.text(
    "ab1", min_size=1
)
numbers = st.floats().map(repr) | st.from_regex(r"[-+]?0{0,9}[0-9]{0,17}\.?[0-9]{0,17}", fullmatch=True)


def outcome(path):
    try:
        trials = read_scores(path)
    except DellkError as error:
        return str(error).count("line")
    sides = [(side.names, side.codes.tolist()) for side in (trials.models, trials.tests)]
    return sides, trials.scores.tolist()


@given(st.lists(st.tuples(ids, ids, numbers), max_size=6), st.sampled_from(" ,\t"), st.sampled_from(["\n", "\r\n"]))
def test_a_list_reads_the_same_in_chunks_of_any_size(rows, separator, ending):
    rows = [("model", "test", "score"), *((f"m{row}", "t", "0.5") for row in range(9)), *rows]
    path = write("scores", ending.join(map(separator.join, rows)))
    by_lines = outcome(path)
    for chunk_bytes in (1, 40):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(trial_files, "_HEAD_BYTES", 100)
            patch.setattr(trial_files, "_CHUNK_BYTES", chunk_bytes)
            assert outcome(path) == by_lines


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_many_scores_get_their_shortest_digits_and_read_back(random, monkeypatch, dtype):
    monkeypatch.setattr(trial_files, "_CHUNK_BYTES", 30_000)
    scores = (random.choice([-1, 1], 30_000) * 10 ** random.uniform(-12, 6, 30_000)).astype(dtype)
    scores[:8] = [0, 1, -10, 0.1, 1e6, 999_999.94, 0.99999994, 1.5e-12]
    models = Column([f"m{number:05}é" for number in range(30_000)], random.permutation(30_000))
    tests = Column(["t", "u" * 300], random.integers(2, size=30_000))
    write_columns(file := io.BytesIO(), [models, tests, scores])
    found = read_scores(write("scores", file.getvalue()))
    assert (found.models.names, found.tests.names) == (models.names, tests.names)
    np.testing.assert_array_equal([found.models.codes, found.tests.codes], [models.codes, tests.codes])
    np.testing.assert_array_equal(found.scores.astype(dtype), scores)
    assert found.scores.tolist() == [float(text) for text in file.getvalue().split()[2::3]]
    assert np.mean(found.scores == [float(str(score)) for score in scores]) > 0.999  # but for ties in the last digit
