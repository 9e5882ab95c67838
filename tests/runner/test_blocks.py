import numpy as np
import pytest

from dellk.io.kaldi.table_reader import read_table
from dellk.io.kaldi.table_writer import write_table
from support import dellk, refused, scores_in, write

BAD = (0, 17, 39)


@pytest.fixture
def rows(random):
    """Some are bad, one is in float64, and the archive is read in several blocks."""
    rows = random.standard_normal((40, 6)).astype("f4")
    rows[list(BAD), 2] = np.inf
    write_table("rows.scp", ((f"k{i}", row.astype("f8" if i == 30 else "f4")) for i, row in enumerate(rows)))
    return rows


@pytest.mark.parametrize("source", ["rows.ark", "rows.scp", "ark:cat rows.ark |"])
@pytest.mark.parametrize(("job", "mine"), [([], range(40)), (["--job", "2/3"], range(14, 27))])
def test_only_the_bad_entries_of_a_block_fail(rows, monkeypatch, source, job, mine):
    monkeypatch.setattr("dellk.commands.extractors.vectors._BATCH_BYTES", 100)
    assert "k17" in refused("transform", *job, "length", source, "out.ark")
    dellk("transform", "--skip-failed", *job, "length", source, "out.ark")
    found, sound = dict(read_table("out.ark")), [i for i in mine if i not in BAD]
    assert list(found) == [f"k{i}" for i in sound]
    units = rows[sound] / np.linalg.norm(rows[sound], axis=1, keepdims=True)
    np.testing.assert_allclose([row / np.linalg.norm(row) for row in found.values()], units, atol=1e-6)


def test_a_pair_list_on_one_table_loses_only_the_trials_of_bad_entries(rows, random, monkeypatch):
    monkeypatch.setattr("dellk.trial_scoring.tables._MAX_TESTS_AT_ONCE", 7)
    monkeypatch.setattr("dellk.trial_scoring.tables._MODEL_BYTES", 400)
    pairs = [divmod(pair, 40) for pair in random.permutation(1600)[:300]]
    write("trials", "".join(f"k{left} k{right}\n" for left, right in pairs))
    dellk("score", "--skip-failed", "--scorer", "cosine", "--trials", "trials", "rows.ark", "rows.ark", "scores")
    lengths = np.linalg.norm(rows, axis=1)
    expected = {
        (f"k{left}", f"k{right}"): rows[left] @ rows[right] / lengths[left] / lengths[right]
        for left, right in pairs
        if left not in BAD and right not in BAD
    }
    assert scores_in("scores") == pytest.approx(expected, abs=1e-5)
