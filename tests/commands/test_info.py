"""info."""

import gzip
import json

import numpy as np
import pytest
import soundfile

from dellk.io.kaldi.table_writer import table_writer
from dellk.io.store.records import Record, write_json
from dellk.io.store.references import FileRef, StageRef
from support import ROOT, dellk, refused, write

SAMPLES = ROOT / "tests/fixtures/v1"


def facts(path):
    return json.loads(dellk("info", "--json", path).stdout)


def test_dellks_own_files_and_their_copies():
    kinds = {"cohort_models.ark": "models", "scores.txt": "scores", "acc": "accumulator", "vocab": "vocabulary"}
    for name, kind in (kinds | {name: name for name in ("ubm", "nap", "calibration", "model", "speaker")}).items():
        dellk("copy", SAMPLES / name, name)
        assert facts(name) == facts(SAMPLES / name) and facts(name)["kind"] == kind
    assert facts(SAMPLES / "trials")["trials"] == 72 and "utt2spk" in facts(SAMPLES / "utt2spk")["or"]


@pytest.mark.parametrize("form", ["WAV", "FLAC", "NIST", "AIFF"])
def test_audio_under_any_name(form):
    soundfile.write("sound", np.zeros((24000, 2)), 16000, format=form)
    assert facts("sound") == {"kind": "audio", "rate": 16000, "channels": 2, "seconds": 1.5}


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0", "picture"),
        (gzip.compress(b"a b\n", mtime=0), "compressed data"),
        (b"\x80\x04\x95\0\0", "binary data"),
        (b"<!DOCTYPE html><p>", "web page"),
        (b"\0BFV \4\1\0\0\0\0\0\0\0", "Kaldi object"),
        (b"\0B<Nnet3> ", "Kaldi object"),
        (b"PK\3\4" + bytes(40), "zip archive"),
        (b"one\ntwo\nthree\n", "list"),
        (b"fLaC" + bytes(40), "audio"),
        (b"", "empty file"),
    ],
)
def test_foreign_files(content, kind):
    assert facts(write("file", content))["kind"] == kind


def test_a_folder():
    assert "Is a directory" in refused("info", ".")


def test_stages_take_one_line():
    stages = [StageRef("mfcc", {"num_ceps": 12}), StageRef("nap", {}, {"stage": FileRef.to(write("exp/nap", "x"))})]
    with table_writer("v.ark", Record("vectors", stages=stages)) as add:
        add("a", np.ones(2, "f4"))
    assert "\nstages: mfcc > nap (exp/nap)\n" in dellk("info", "v.ark").stdout
    assert facts("v.ark")["stages"][0]["settings"] == {"num_ceps": 12}


def test_a_manifest_shows_its_stages_or_its_model():
    assert " > svm (" in dellk("info", SAMPLES.parent / "v2/system.json").stdout
    model = write("exp/model", (SAMPLES.parent / "v2/model").read_bytes())
    write_json("exp/system.json", "manifest", {"model": FileRef.to(model).to_json("exp")})
    assert facts("exp/system.json") == facts(model) | {"kind": "manifest", "model": model}
