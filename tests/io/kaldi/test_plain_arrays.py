import os
import re

import numpy as np
import pytest
from hypothesis import given

from dellk.errors import DellkError
from dellk.io.kaldi import plain_arrays, scp, table_reader
from dellk.io.kaldi.entries import Index
from dellk.io.kaldi.objects import BINARY, binary_object
from dellk.io.kaldi.table_reader import open_table, read_table
from dellk.io.kaldi.table_writer import write_table
from support import dellk, mutations, refused, scores_in, write


def archive(shapes):
    objects = (binary_object(np.full(shape, i, "f4")) for i, shape in enumerate(shapes))
    return b"".join(b"".join([b"k%d " % 9**i, BINARY, *parts]) for i, parts in enumerate(objects))


@given(mutations([archive([3] * 6), archive([(2, 2)] * 4), archive([(2, 1), 3, (0, 0), (1, 4)])]))
def test_any_archive_reads_as_the_parser_reads_it(content):
    def outcome():
        try:
            return [(key, repr(value)) for key, value in read_table("any.ark")]
        except DellkError as error:
            return str(error)

    write("any.ark", content)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plain_arrays, "_READ_BYTES", 70)
        quick = outcome()
        patch.setattr(table_reader, "index_plain_arrays", lambda file: None)
        assert quick == outcome()


@given(mutations([b"a x.ark:2\nutt y/z.ark:30\nc-1 x.ark:12\n"]))
def test_any_scp_reads_as_the_list_reader_reads_it(content):
    def outcome():
        try:
            return scp.parse_scp(content, "any.scp")
        except DellkError as error:
            return str(error)

    quick = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scp, "_PLAIN", re.compile(b"(?!)"))
        assert quick == outcome()


@pytest.mark.parametrize("shape", [(3,), (2, 3), (3000,), (50, 50)])
@pytest.mark.parametrize("chosen", [np.arange(60), np.array([59, 31, 30, 29, 1, 0])])
def test_arrays_load_together_across_archives_unless_one_differs(random, monkeypatch, shape, chosen):
    monkeypatch.setattr(plain_arrays, "_READ_BYTES", 400)
    values, parts = random.standard_normal((60, *shape), "f4"), []
    for number, own in enumerate([values[:30], values[30:], values.astype("f8"), values[..., 1:]]):
        write_table(f"{number}.scp", ((f"k{i}", value) for i, value in enumerate(own)))
        with open_table(f"{number}.ark") as table, open_table(f"{number}.scp") as listed:
            assert list(table.entries) == list(listed.entries)
            parts.append(table.index)
    index = Index.joined(parts)
    np.testing.assert_array_equal(index[chosen].stacked(), values[chosen])
    assert index[np.append(chosen, 60)].stacked() is None and index[np.append(chosen, 120)].stacked() is None
    os.truncate("1.ark", os.path.getsize("1.ark") - 1)
    assert index[chosen].stacked() is None


@pytest.mark.parametrize(("value", "why"), [(0, "all zeros"), (np.nan, "NaN")])
def test_scoring_names_a_bad_vector_among_good_ones(vectors, value, why):
    write_table("bad.ark", (vectors["test"] | {"t3-1": np.full(40, value, "f4")}).items())
    message = refused("score", "--scorer", "cosine", "enroll.ark", "bad.ark", "scores")
    assert "t3-1" in message and why in message
    dellk("score", "--scorer", "cosine", "--skip-failed", "enroll.ark", "bad.ark", "scores")
    dellk("score", "--scorer", "cosine", "enroll.ark", "test.ark", "whole")
    wanted = {trial: score for trial, score in scores_in("whole").items() if trial[1] != "t3-1"}
    assert scores_in("scores") == pytest.approx(wanted, abs=1e-5)
