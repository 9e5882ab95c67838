"""Kaldi archives, scp files and model files."""

import contextlib
import struct
from pathlib import Path

import kaldi_native_io
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from dellk.errors import DellkError
from dellk.io.kaldi.objects import read_posteriors
from dellk.io.kaldi.table_reader import open_table, read_table
from dellk.io.kaldi.table_writer import write_table
from dellk.io.store.trained import load_ubm
from dellk.sparse import SparseVector
from support import ROOT, dellk, mutations, refused, sh, write

keys = st.text(st.characters(categories=["L", "N", "P"]), min_size=1, max_size=8)
values = arrays(st.sampled_from(["f4", "f8"]), array_shapes(max_dims=2), elements=st.floats(-1e6, 1e6, width=32))


@given(
    st.dictionaries(keys, values, min_size=1, max_size=4),
    st.sampled_from(["ark,scp:a.ark,a.scp", "ark,t,scp:a.ark,a.scp"]),
)
def test_tables_round_trip(table, specifier):
    write_table(specifier, table.items())
    for source in ("a.ark", "ark,s,cs:cat a.ark |"):
        found = dict(read_table(source))
        assert list(found) == list(table)
        for key, value in table.items():
            np.testing.assert_array_equal(found[key], value)


@pytest.mark.parametrize("mode", ["ark,scp", "ark,t,scp"])
def test_an_independent_reader_reads_what_dellk_writes(feats, mode):
    dellk("copy", "feats.scp", f"{mode}:out.ark,out.scp")
    with kaldi_native_io.SequentialFloatMatrixReader("scp:out.scp") as reader:
        found = {key: np.array(value) for key, value in reader}
    np.testing.assert_equal(found, feats)


@pytest.mark.parametrize("method", ["kSpeechFeature", "kTwoByteAuto", "kOneByteAuto", "kAutomaticMethod"])
def test_compressed_matrices_decode_as_an_independent_reader_does(feats, method):
    with kaldi_native_io.CompressedMatrixWriter("ark:c.ark") as writer:
        for key, value in (feats | {"short": feats["utt00"][:3]}).items():
            writer.write(key, value, getattr(kaldi_native_io.CompressionMethod, method))
    with kaldi_native_io.SequentialFloatMatrixReader("ark:c.ark") as reader:
        for (_, ours), (_, theirs) in zip(read_table("c.ark"), reader, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("mode", ["ark", "ark,t"])
def test_posteriors_from_an_independent_writer(mode):
    with kaldi_native_io.PosteriorWriter(f"{mode}:post.ark") as writer:
        writer.write("a", [[(3, 0.75), (0, 0.25)], [], [(3, 1.0)]])
        writer.write("b", [[(1, 1.0)]])
    dellk("train-vocab", "--posteriors", "post.ark", "vocab")
    dellk("count-symbols", "vocab", "ark:cat post.ark |", "counts.ark")
    assert {key: value.dense().tolist() for key, value in read_table("counts.ark")} == {
        "a": [0.25, 0, 0, 1.75],
        "b": [0, 1, 0, 0],
    }


@pytest.mark.parametrize("mode", ["ark", "ark,t"])
def test_sparse_and_integer_vectors_round_trip(mode):
    write_table(
        f"{mode}:a.ark",
        [("s", SparseVector(5, np.array([1, 4]), np.array([0.5, 2], "f4"))), ("i", np.arange(3, dtype="i4"))],
    )
    found = dict(read_table("a.ark"))
    assert (found["s"].dense().tolist(), found["i"].tolist(), found["i"].dtype) == ([0, 0.5, 0, 0, 2], [0, 1, 2], "i4")


def test_standard_streams_and_pipes(feats):
    sh(
        "dellk copy scp:feats.scp - | dellk copy ark,p,o:- 'ark,t,f:| gzip >t.gz';"
        "dellk copy 'ark:gunzip <t.gz|' back.ark"
    )
    assert Path("back.ark").read_bytes() == Path("feats.ark").read_bytes()
    assert "status 3" in refused("copy", "ark:cat feats.ark; exit 3 |", "out.ark")
    assert "status 1" in refused("copy", "ark:false | cat |", "out.ark")
    assert "status 4" in refused("copy", "feats.ark", "ark:| cat >/dev/null; exit 4")
    assert "unknown flag" in refused("copy", "ark,x:feats.ark", "out.ark")


def test_the_permissive_flag_skips_unreadable_entries(feats):
    write("holes.scp", Path("feats.scp").read_text() + "lost gone.ark:5\n")
    assert "lost: cannot read gone.ark" in refused("copy", "scp:holes.scp", "out.ark")
    assert "skipped lost" in dellk("copy", "scp,p:holes.scp", "out.ark").stderr
    assert list(dict(read_table("out.ark"))) == list(feats)


def test_ranges_include_both_ends_and_paths_may_hold_spaces():
    whole = np.arange(60, dtype="f4").reshape(10, 6)
    write_table("my data/a b.ark", [("k", whole)])
    write("r.scp", "a my data/a b.ark:2[3:5]\nb my data/a b.ark:2[:,1:2]\nc my data/a b.ark:2[8:12,0:0]\n")
    np.testing.assert_equal(dict(read_table("r.scp")), {"a": whole[3:6], "b": whole[:, 1:3], "c": whole[8:, :1]})
    for bad in ("[8:13]", "[:,0:6]", "[5:3]", "[0:1,0:1,0:1]", "[-1:2]"):
        assert "does not fit 10 x 6" in refused("copy", write("bad.scp", f"a my data/a b.ark:2{bad}\n"), "out.ark")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"k \0BFM \4\xff\xff\xff\x7f\4\xff\xff\xff\x7f", "impossible size"),
        (b"k \0BFM \4\xff\xff\xff\xff\4\1\0\0\0", "impossible size"),
        (b"k \0BFV \4\0\0\0\x10abcd", "truncated"),
        (b"k \0BXM \4", "another kind"),
        (b"k  [\n 1 2\n 3 ]\n", "differ in length"),
        (b"k  [\n 1 2\n", "truncated"),
        (b"k  [ 1 ]\nk  [ 2 ]\n", "occurs twice"),
        (b"k  [ 1 ]\nhalf_a_ke", "after the entry k"),
        (b"k feats.ark:12\n", "read it as scp:"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not a Kaldi archive"),
        (b"", "is empty"),
    ],
)
def test_bad_archives_are_named(content, message):
    write("bad.ark", content), write("out.ark", "earlier work")
    for source in ("bad.ark", "ark:cat bad.ark |"):
        error = refused("copy", source, "out.ark")
        assert message in error and "bad.ark" in error


def test_an_archive_cut_between_entries_is_noticed(feats):
    offset = int(Path("feats.scp").read_text().splitlines()[6].rpartition(":")[2]) - len("utt06 ")
    write("feats.ark", Path("feats.ark").read_bytes()[:offset])
    assert "truncated" in refused("copy", "feats.ark", "out.ark")


ARCHIVES = [
    b"a \0BFM \4\2\0\0\0\4\1\0\0\0" + bytes(8) + b"b \0BDV \4\1\0\0\0" + bytes(8) + b"c \0B\4\1\0\0\0\4\7\0\0\0",
    b"a \0BCM "
    + struct.pack("<ffii", 0, 1, 3, 2)
    + bytes(22)
    + b"b \0BCM2 "
    + struct.pack("<ffii", 0, 1, 1, 1)
    + bytes(2),
    b"a \0BSV \4\5\0\0\0\4\1\0\0\0\4\2\0\0\0\4\0\0\x80\x3f",
    b"a \0B\4\1\0\0\0\4\1\0\0\0\4\2\0\0\0\4\0\0\x80\x3f",
    b"a  [\n 1 2\n 3 4e2 ]\nb  [ 1 ]\nc 1 2\nd dim=4 [ 1 0.5 ]\n",
    b"a [ 1 0.5 2 0.5 ] [ 3 1 ]\n",
    struct.pack(">iihH", 5, 100000, 2, 0o2006) + struct.pack(">ffh", 2, 1, 7),
    b"a whole.ark:2[0:1,0:0]\nb whole.ark:2\n",
]


@pytest.mark.filterwarnings("error")
@given(mutations(ARCHIVES), st.sampled_from(["ark", "scp", "posteriors"]))
def test_damaged_tables_are_read_or_refused(content, kind):
    write("whole.ark", ARCHIVES[0]), write("fuzzed", content.replace(b"|", b"").replace(b" -", b" _"))
    options = {"parser": read_posteriors} if kind == "posteriors" else {}
    with (
        contextlib.suppress(DellkError),
        open_table("scp:fuzzed" if kind == "scp" else "ark:fuzzed", **options) as table,
    ):
        assert all(entry.load().ndim in (1, 2) for entry in table.entries)


@pytest.mark.filterwarnings("error")
def test_damaged_ubms_are_read_or_refused(feats):
    dellk("train-ubm", "--num-gauss", 3, "--hash-size", 2, "feats.scp", "ubm")
    for form in ("kaldi", "kaldi-text"):
        dellk("copy", "--format", form, "ubm", form)

    @given(mutations([Path(name).read_bytes() for name in ("ubm", "kaldi", "kaldi-text")]))
    def check(content):
        with contextlib.suppress(DellkError):
            assert load_ubm(write("fuzzed", content)).gmm.variances.min() > 0

    check()


@pytest.mark.parametrize("mode", ["ark", "ark,t"])
def test_an_scp_line_that_names_a_whole_archive(feats, mode):
    dellk("copy", "feats.ark", f"{mode}:whole")
    assert "the offset is missing" in refused("copy", write("bad.scp", "utt00 whole\n"), "out.ark")


def test_a_list_of_audio_is_not_taken_for_features():
    assert "this is audio" in refused("copy", write("wav.scp", f"u {ROOT}/tests/fixtures/v1/voice.wav\n"), "out.ark")


class TestSampleFiles:
    @pytest.mark.parametrize(
        ("name", "count", "total"),
        [
            ("feats.ark", 10, 118851.245),
            ("feats_compressed.ark", 10, 118851.245),
            ("feats_ascii.ark", 2, 28017.573),
            ("conf.ark", 10, 2147.618),
            ("conf_ascii.ark", 10, 2147.618),
            ("conf.scp", 10, 2147.618),
            ("ali.ark", 10, 17532751),
        ],
    )
    def test_totals(self, formats, monkeypatch, name, count, total):
        monkeypatch.chdir(formats / "kaldi/kaldi_io")
        table = dict(read_table(f"tests/data/{name}"))
        assert len(table) == count
        assert sum(value.sum(dtype=float) for value in table.values()) == pytest.approx(total, abs=0.05)

    def test_offsets_into_a_text_archive(self, formats):
        lines = (formats / "kaldi/kaldi_io/tests/data/feats_ascii.scp").read_text().splitlines(keepends=True)
        Path("tests").symlink_to(formats / "kaldi/kaldi_io/tests")
        assert [len(value) for _, value in read_table(write("good.scp", "".join(lines[:4])))] == [285, 199, 199, 6]
        assert "does not fit" in refused("copy", write("range.scp", lines[4]), "out.ark")
        assert "already on line" in refused("copy", "tests/data/feats_ascii.scp", "out.ark")

    @pytest.mark.parametrize("name", ["mfcc_cm.ark", "mfcc_cm2.ark", "mfcc_cm3.ark", "ranges.scp"])
    def test_kaldis_own_decoding(self, formats, monkeypatch, name):
        monkeypatch.chdir(formats / "kaldi/golden")
        for ours, theirs in zip(read_table(name), read_table(f"{name[:-4]}.decoded.ark"), strict=True):
            np.testing.assert_allclose(ours[1], theirs[1], atol=2e-5)

    def test_shapes(self, formats, monkeypatch):
        monkeypatch.chdir(formats / "kaldi/golden")
        for name, shapes in {
            "mixed_cm_cm2.ark": [(9, 13), (8, 13), (3, 12), (142, 1), (2, 13)],
            "empty_then_1x2.ark": [(0, 0), (1, 2)],
            "cmvn_double.ark": [(2, 14)],
            "mfcc.scp": [(142, 13)],
            "mfcc_nosnip.ark": [(144, 13)],
        }.items():
            assert [value.shape for _, value in read_table(name)] == shapes

    def test_external_vad_on_kaldi_features_and_on_audio(self, formats):
        golden = formats / "kaldi/golden"
        dellk("finish-feats", "--vad", golden / "vad.txt.ark", golden / "mfcc.ark", "finished.ark")
        dellk(
            "extract-mfcc", "--vad", golden / "vad.txt.ark", write("wav.scp", f"utt1 {formats}/htk/test.wav"), "own.ark"
        )
        assert [next(read_table(name))[1].shape for name in ("finished.ark", "own.ark")] == [(117, 39), (117, 36)]

    def test_htk(self, formats):
        path = formats / "htk/test.wav.fea_htk.1"
        expected = np.fromfile(path, ">f4", 142 * 39, offset=12).reshape(142, 39)
        for source in (path, write("htk.scp", f"utt {path}\n")):
            np.testing.assert_array_equal(next(read_table(source))[1], expected)

    def test_an_alignment_is_not_taken_for_features(self, formats):
        error = refused("train-ubm", "--num-gauss", 2, formats / "kaldi/kaldi_io/tests/data/ali.ark", "ubm")
        assert "an integer vector of length 449" in error
