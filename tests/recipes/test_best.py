"""The best recipe, scaled down, and the model exported from it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

import dellk as api
from support import ROOT, dellk, refused, scores_in, sh

pytestmark = pytest.mark.xdist_group("best")


@pytest.fixture(scope="module")
def finished(corpus, tmp_path_factory):
    """A folder with the finished `exp`, and `model` exported from it."""
    folder = tmp_path_factory.mktemp("best")
    small = "--systems 'warped mel' --copies both --num-gauss 16 --nap-rank 8 --folds 2"
    sh(f"'{ROOT}/recipes/best/run.sh' {small} --nj 2 {corpus}/data exp", cwd=folder)
    dellk("export", folder / "exp", folder / "model")
    return folder


@pytest.fixture
def audio(corpus):
    """Paths by id. Here a model has the id of its one utterance."""
    return dict(map(str.split, (corpus / "data/test/wav.scp").read_text().splitlines()))


def test_scores_are_calibrated_on_held_out_training_speakers(finished, corpus):
    figures = json.loads(
        dellk("eval", "--json", "--llr", finished / "exp/scores/best.txt", corpus / "data/trials").stdout
    )
    assert figures["cllr"] < min(figures["min_cllr"] + 0.2, 0.95)

    def speakers(path):
        return {word.split("-")[0] for word in path.read_text().split() if word.startswith("synthetic")}

    for fold in (finished / "exp/dev/1", finished / "exp/dev/2"):
        others = [
            fold / "train/utt2spk",
            fold / "background/utt2spk",
            corpus / "data/cohort/utt2spk",
            corpus / "data/trials",
        ]
        assert speakers(fold / "trials") and not speakers(fold / "trials") & set().union(*map(speakers, others))


def test_enroll_and_verify_give_the_recipes_scores(finished, audio):
    shutil.copy(finished / "model", "moved model")
    scores = sorted(scores_in(finished / "exp/scores/best.txt").items(), key=lambda item: item[1])
    for ((model, test), expected), decision in ((scores[0], "reject"), (scores[-1], "accept")):
        dellk("enroll", "moved model", audio[model], "speaker")
        score, said = dellk("verify", "--threshold", 0, "moved model", "speaker", audio[test]).stdout.split()
        assert (float(score), said) == (pytest.approx(expected, abs=5e-3), decision)
        verifier = api.load_verifier("moved model")
        verdict = verifier.verify(
            verifier.enroll([api.read_audio(audio[model])]), soundfile.read(audio[test], dtype="int16")
        )
        assert verdict.score == pytest.approx(expected, abs=5e-3)
        assert (verdict.threshold, verdict.accepted) == (pytest.approx(np.log(9.9)), expected > np.log(9.9))


def test_too_little_speech_is_refused(finished, audio, random):
    first, second = list(audio.values())[:2]
    dellk("enroll", finished / "model", first, second, "speaker")
    speech = api.read_audio(first)[0]
    for samples in (
        speech[:8000],
        speech[:10],
        np.zeros(80_000),
        0.1 * random.standard_normal(80_000),
        np.pad(speech[:8000], 40_000),
    ):
        soundfile.write("bad.wav", samples, 8000)
        assert "too little speech" in refused("verify", finished / "model", "speaker", "bad.wav")
    assert "bad.wav: too little speech" in refused("enroll", finished / "model", first, "bad.wav", "speaker")


def test_a_forgotten_output_does_not_cost_a_recording(finished, audio):
    shutil.copy(next(iter(audio.values())), "a.wav"), shutil.copy("a.wav", "b.wav")
    assert "not a speaker file" in refused("enroll", finished / "model", "a.wav", "b.wav")


def test_a_speaker_belongs_to_one_model(finished, audio):
    path = next(iter(audio.values()))
    dellk("enroll", ROOT / "tests/fixtures/v1/model", path, "speaker")
    assert "another model" in refused("verify", finished / "model", "speaker", path)
    assert "not a finished experiment" in refused("export", ".", "model")


def test_one_pass_equals_two_steps_and_perturbations_follow_the_key(finished, corpus):
    ubm, data, options = finished / "exp/ubms/mel", corpus / "data/cohort", ["--room", "--speed-change", 0.1]
    dellk("extract-mfcc", "--config", ROOT / "conf/front_ends/mel.conf", *options, data, "feats.ark")
    dellk("accumulate-stats", ubm, "feats.ark", "two.ark")
    for job in (1, 2):
        dellk("extract-stats", "--job", f"{job}/2", *options, ubm, data, f"{{}}.{job}.ark")
    assert Path("mel.1.ark").read_bytes() + Path("mel.2.ark").read_bytes() == Path("two.ark").read_bytes()
    dellk("extract-mfcc", "--vad-range", 0, "--limit", 8, *options, data, "all.ark")
    assert {round(len(frames) / 600, 1) for _, frames in api.read_table("all.ark")} == {0.9, 1.1}
