"""The best recipe, scaled down."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import dellk as api
from support import ROOT, assert_export_reproduces, dellk, refused, scores_in, sh, toy_network, write

RECIPE = f"{shlex.quote(str(ROOT))}/recipes/best/run.sh --codebooks 3 --folds 2 --nap-rank '0 8'"
EXTRACTORS = "warped_gsv mel_eslr mel_pooled"
SETTINGS = api.TrainSettings(codebooks=3, folds=2, nap_rank="0 8", extractors=EXTRACTORS)

pytestmark = pytest.mark.xdist_group("best")


@pytest.fixture(scope="module")
def finished(corpus, tmp_path_factory):
    exp = tmp_path_factory.mktemp("best") / "my exp"
    sh(f"{RECIPE} --extractors '{EXTRACTORS}' --nj 2 '{corpus}/data' '{exp}'")
    return exp


def test_it_is_accurate_and_calibrated(finished, corpus):
    scores = [finished / f"scores/{name}.txt" for name in ("best", "discrete")]
    best, discrete = json.loads(dellk("eval", "--json", "--llr", *scores, corpus / "data/trials").stdout)["systems"]
    assert best["eer"] < 10 and discrete["eer"] < 17, (best, discrete)
    assert best["cllr"] < best["min_cllr"] + 0.12


def test_only_training_speakers_take_part_in_the_choice(finished, corpus):
    def speakers(*paths):
        return {word[:12] for path in paths for word in path.read_text().split() if word.startswith("synthetic")}

    used = speakers(finished / "chunks/trials", finished / "chunks/test/utt2spk")
    assert used == speakers(corpus / "data/train/utt2spk")
    assert not used & speakers(corpus / "data/trials")


def test_it_says_what_it_chose_and_the_discrete_system_holds_counts_alone(finished):
    choices = (finished / "choices.txt").read_text()
    assert "8000 Hz" in choices and "one session" not in choices
    discrete = choices.partition("The discrete system")[2].partition("Each extractor")[0]
    assert "mel_eslr" in discrete and "gsv" not in discrete


@pytest.mark.parametrize("system", ["best", "discrete"])
def test_an_export_gives_the_recipes_scores(finished, corpus, system):
    scores = finished / f"scores/{system}.txt"
    assert_export_reproduces(finished if system == "best" else scores, scores, corpus / "data")


def test_python_gives_the_recipes_scores_and_resumes_and_keeps_variants(finished, corpus):
    verifier = api.train(corpus / "data", "exp", settings=SETTINGS)
    found = scores_in("exp/scores/best.txt")
    assert found == pytest.approx(scores_in(finished / "scores/best.txt"), abs=2e-3)
    assert Path("exp/report.html").stat().st_size > 10_000

    def written():
        return {
            path: path.stat().st_mtime_ns
            for kind in ("ark", "dellk", "html")
            for path in Path("exp").rglob(f"*.{kind}")
        }

    before = written()
    assert api.train(corpus / "data", "exp", settings=SETTINGS).id == verifier.id
    assert written() == before

    toy_network("toy.onnx")
    network = api.import_network("toy.onnx", maker="3d-speaker")
    api.train(corpus / "data", "exp", network, SETTINGS)
    assert scores_in("exp/variants/best.txt") == found and "network" in Path("exp/variants.txt").read_text()
    network.check_band = False
    audio = dict(line.split(maxsplit=1) for line in (corpus / "data/test/wav.scp").read_text().splitlines())
    for (model, test), score in list(scores_in("exp/scores/network.txt").items())[::100]:
        first, second = (network(*api.read_audio(audio[key])) for key in (model, test))
        assert score == pytest.approx(first @ second / np.linalg.norm(first) / np.linalg.norm(second), abs=1e-3)
    assert_export_reproduces("exp", "exp/scores/best.txt", corpus / "data")


def test_speakers_with_one_session_each_are_said_to_be_so(corpus):
    shutil.copytree(corpus / "data", "data")
    shutil.copy("data/train/utt2spk", "data/train/utt2recording")
    write("mine.conf", "extractors=mel_pooled\ncopies=''\n")
    said = sh(f"{RECIPE} --conf mine.conf --stop-stage 4 data exp").stderr
    assert "seems to lie within one session" in " ".join(said.split())


def test_a_step_that_fails_fails_the_recipe(corpus):
    done = sh(f"{RECIPE} --extractors mel_pooled --cmd false '{corpus}/data' exp", check=False)
    assert done.returncode and "the step chunks failed" in done.stderr
    assert not Path("exp/system.json").exists()


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--extractors", "mel_magic", "_gsv, _eslr or _pooled"),
        ("--systems", "unknown", "unknown.conf"),
        ("--mfcc-opts", "--num-ceps many", "give a number"),
        ("--copies", "unknown", "unknown.conf"),
    ],
)
def test_bad_settings_are_refused_before_any_work(corpus, option, value, message):
    assert message in refused("train", f"{option}={value}", corpus / "data", "exp")


def test_another_recipes_experiment_is_left_alone(corpus):
    write("exp/settings", "# paper\n")
    assert "belongs to the recipe paper" in refused("train", corpus / "data", "exp")
