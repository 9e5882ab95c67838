"""The best recipe, scaled down."""

import json
import shutil

import pytest

from support import ROOT, assert_export_reproduces, dellk, sh, write

RECIPE = f"'{ROOT}/recipes/best/run.sh' --codebooks 3 --folds 2 --copies both --nap-rank '0 8'"

pytestmark = pytest.mark.xdist_group("best")


@pytest.fixture(scope="module")
def finished(corpus, tmp_path_factory):
    exp = tmp_path_factory.mktemp("best") / "my exp"
    sh(f"{RECIPE} --extractors 'warped_gsv mel_eslr mel_pooled' --nj 2 {corpus}/data '{exp}'")
    return exp


def test_it_is_accurate_and_calibrated(finished, corpus):
    scores = [finished / f"scores/{name}.txt" for name in ("best", "discrete")]
    best, discrete = json.loads(dellk("eval", "--json", "--llr", *scores, corpus / "data/trials").stdout)["systems"]
    assert best["eer"] < 10 and discrete["eer"] < 17, (best, discrete)
    assert best["cllr"] < best["min_cllr"] + 0.12


def test_only_training_speakers_take_part_in_the_choice(finished, corpus):
    def speakers(*paths):
        return {word[:12] for path in paths for word in path.read_text().split() if word.startswith("synthetic")}

    used = speakers(finished / "pieces/trials", finished / "pieces/train/utt2spk")
    assert used == speakers(corpus / "data/train/utt2spk")
    assert not used & speakers(corpus / "data/trials")


def test_it_says_what_it_chose_and_the_discrete_system_holds_counts_alone(finished):
    choices = (finished / "choices.txt").read_text()
    assert "8000 Hz" in choices and "one sitting" not in choices
    discrete = choices.partition("The discrete system")[2].partition("Each extractor")[0]
    assert "mel_eslr" in discrete and "gsv" not in discrete


@pytest.mark.parametrize("system", ["best", "discrete"])
def test_an_export_gives_the_recipes_scores(finished, corpus, system):
    scores = finished / f"scores/{system}.txt"
    assert_export_reproduces(finished if system == "best" else scores, scores, corpus / "data")


def test_speakers_with_one_recording_each_are_said_to_be_within_one_sitting(corpus):
    shutil.copytree(corpus / "data", "data")
    shutil.copy("data/train/utt2spk", "data/train/utt2recording")
    write("mine.conf", "extractors=mel_pooled\ncopies=''\n")
    said = sh(f"{RECIPE} --conf mine.conf --copies '' --stop-stage 4 data exp").stderr
    assert "seems to lie within one sitting" in " ".join(said.split())
