"""copy."""

from pathlib import Path

import numpy as np
import pytest

from dellk.io.kaldi.table_reader import read_table
from dellk.io.store.container import Container, open_container, write_container
from dellk.registry import STAGES
from support import ROOT, dellk, refused, write


@pytest.mark.parametrize("kind", [*STAGES, "gallery", "model", "of-a-later-dellk"])
def test_every_container_is_copied_byte_for_byte(kind):
    write_container("first", Container(kind, {"lineage": {}}, {"a/b": np.ones((2, 3))}))
    dellk("copy", "first", "second")
    assert Path("second").read_bytes() == Path("first").read_bytes()
    assert f"kind: {kind}\n" in dellk("info", "second").stdout


def test_keys_come_in_the_order_of_their_file(feats):
    dellk("copy", "--keys", write("some", "utt03 x\nutt01 y\n"), "feats.scp", "some.ark")
    assert list(dict(read_table("some.ark"))) == ["utt03", "utt01"]


def test_kaldis_back_end_files_go_both_ways():
    write("plda", "<Plda>  [ 1 2 ]\n [\n 2 0\n 0 3 ]\n [ 4 1 ]\n</Plda> "), write("lda.mat", " [\n 1 2 3\n 4 5 6 ]\n")
    for name, kind in (("plda", "plda"), ("lda.mat", "projection")):
        dellk("copy", name, kind + ".own")
        with open_container(kind + ".own", kind):
            dellk("copy", "--format", "kaldi-text", kind + ".own", kind + ".back")
        assert Path(kind + ".back").read_text().split() == Path(name).read_text().split()


def test_what_cannot_be_copied_is_named():
    samples = ROOT / "tests/fixtures/v1"
    assert "(audio) is no table" in refused("copy", samples / "voice.wav", "out")
    assert "Kaldi has no form" in refused("copy", samples / "speaker", "out.mdl")
    assert "damaged" in refused("copy", write("cut", (samples / "ubm").read_bytes()[:-30]), "out")
