"""A released model gives the system scores that it gave, for its stored speakers and galleries."""

import importlib.util
import json
import shutil
from pathlib import Path

import pytest

from support import ROOT, dellk, need

AUDIO = ("same", "padded", "other")


@pytest.fixture(params=sorted(path.name for path in (ROOT / "tests/fixtures").glob("calibrated_*")), autouse=True)
def stored(request, in_temporary_folder):
    shutil.copytree(ROOT / "tests/fixtures" / request.param, ".", dirs_exist_ok=True)


@pytest.fixture(params=["model", "network"])
def model(request):
    need(request.param == "model" or importlib.util.find_spec("onnxruntime"), "the onnx extra is not installed")
    return request.param


@pytest.mark.parametrize("audio", AUDIO)
def test_a_stored_speaker_gets_the_system_score_that_it_got(model, audio):
    verdict = dellk("verify", "--json", "--threshold", 0.5, model, f"{model}.speaker", f"{audio}.flac").stdout
    then = json.loads(Path(f"{model}.{audio}.json").read_text())
    assert json.loads(verdict)["system_score"] == pytest.approx(then["system_score"], rel=1e-3)


def test_a_stored_gallery_ranks_its_speakers_and_takes_more_audio(model):
    gallery = f"{model}.gallery"
    for audio, name in (("same", "first"), ("other", "second")):
        line = dellk("identify", "--threshold", 0.5, model, gallery, f"{audio}.flac").stdout
        assert line.split("\t")[2] == name
    dellk("enroll", "--trust", "--add", "--name", "first", model, "same.flac", gallery)
    files = dict(line.split("\t")[:2] for line in dellk("gallery", gallery).stdout.splitlines())
    assert files == {"first": "3", "second": "2"}
