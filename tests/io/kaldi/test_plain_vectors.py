import numpy as np
import pytest
from hypothesis import given

from dellk.errors import DellkError
from dellk.io.kaldi import plain_vectors, table_reader
from dellk.io.kaldi.objects import BINARY, binary_object
from dellk.io.kaldi.table_reader import load_plain_vectors, open_table, read_table
from dellk.io.kaldi.table_writer import write_table
from support import dellk, mutations, refused, scores_in, write

ARCHIVE = b"".join(b"".join([b"k%d " % 9**i, BINARY, *binary_object(np.full(3, i, "f4"))]) for i in range(6))


@given(mutations([ARCHIVE]))
def test_any_archive_reads_as_the_parser_reads_it(content):
    def outcome():
        try:
            return [(key, repr(value)) for key, value in read_table("any.ark")]
        except DellkError as error:
            return str(error)

    write("any.ark", content)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plain_vectors, "_READ_BYTES", 70)
        quick = outcome()
        patch.setattr(table_reader, "index_plain_vectors", lambda file: None)
        assert quick == outcome()


def test_vectors_load_together_across_archives_unless_one_differs(random, monkeypatch):
    monkeypatch.setattr(plain_vectors, "_READ_BYTES", 70)
    rows, entries = random.standard_normal((3, 7, 3)), []
    for number, dtype in enumerate(["f4", "f4", "f8"]):
        write_table(f"{number}.ark", ((f"k{i}", row.astype(dtype)) for i, row in enumerate(rows[number])))
        with open(f"{number}.ark", "rb") as file, open_table(f"{number}.ark") as table:
            assert bool(plain_vectors.index_plain_vectors(file)) == (dtype == "f4")
            entries += table.entries
    np.testing.assert_array_equal(load_plain_vectors(entries[13::-1], 3), rows.reshape(-1, 3)[13::-1].astype("f4"))
    assert load_plain_vectors(entries, 3) is None and load_plain_vectors(entries[:7], 2) is None


@pytest.mark.parametrize(("value", "why"), [(0, "all zeros"), (np.nan, "NaN")])
def test_scoring_names_a_bad_vector_among_good_ones(vectors, value, why):
    write_table("bad.ark", (vectors["test"] | {"t3-1": np.full(40, value, "f4")}).items())
    message = refused("score", "--scorer", "cosine", "enroll.ark", "bad.ark", "scores")
    assert "t3-1" in message and why in message
    dellk("score", "--scorer", "cosine", "--skip-failed", "enroll.ark", "bad.ark", "scores")
    dellk("score", "--scorer", "cosine", "enroll.ark", "test.ark", "whole")
    wanted = {trial: score for trial, score in scores_in("whole").items() if trial[1] != "t3-1"}
    assert scores_in("scores") == pytest.approx(wanted, abs=1e-5)
