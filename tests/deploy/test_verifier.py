"""Exported models in use, and what they refuse."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

import dellk as api
from dellk.io.store.container import open_container, write_container
from dellk.settings.base import setting
from support import ROOT, assert_export_reproduces, dellk, refused, sh, write


@pytest.fixture
def stored():
    shutil.copytree(ROOT / "tests/fixtures/v1", ".", dirs_exist_ok=True)


def rewrite(path, change):
    with open_container(path) as container:
        write_container(path, replace(container, arrays=container.arrays | change(container.arrays)))


@pytest.mark.parametrize("name", ["0/cohort_models", "0/means", "0/nap", "0/background"])
@pytest.mark.parametrize("damage", [lambda array: array * np.nan, np.ravel, lambda array: array[:, :-1]])
def test_a_damaged_model_is_refused(stored, name, damage):
    rewrite("model", lambda arrays: {name: damage(arrays[name])})
    command = "verify model speaker voice.wav" if "cohort" in name else "enroll model voice.wav new"
    assert "error" in refused(*command.split(), "--min-speech", 0.1)


@pytest.mark.parametrize("damage", [lambda array: array * np.nan, lambda array: array[:-1], lambda array: array[None]])
def test_a_damaged_speaker_is_refused(stored, damage):
    rewrite("speaker", lambda arrays: {"0": damage(arrays["0"])})
    assert "error" in refused("verify", "--min-speech", 0.1, "model", "speaker", "voice.wav")


def test_too_little_speech_is_not_decided_and_none_is_refused(stored, random):
    speech = api.read_audio("voice.wav")[0]
    for samples in (speech, np.pad(speech, 40_000)):
        soundfile.write("short.wav", samples, 8000)
        result = dellk("verify", "--threshold=-99", "model", "speaker", "short.wav")
        assert result.stdout.split()[1] == "undecided" and "too little speech" in result.stderr
        assert "too little speech" in refused("verify", "--min-speech", 3, "model", "speaker", "short.wav")
    for samples in (speech[:10], np.zeros(80_000), 0.1 * random.standard_normal(80_000)):
        soundfile.write("bad.wav", samples, 8000)
        assert "too little speech" in refused("verify", "model", "speaker", "bad.wav")


def test_the_minimum_of_speech_is_that_of_a_whole_enrolment(stored):
    assert "too little speech" in refused("enroll", "model", "voice.wav", "new")
    assert "too little speech" in refused("enroll", "model", *["voice.wav"] * 4, "new")
    samples, rate = api.read_audio("voice.wav")
    for number in range(4):
        soundfile.write(f"{number}.wav", samples[7 * number :], rate)
    dellk("enroll", "model", *(f"{number}.wav" for number in range(4)), "new")


def test_a_file_that_is_enrolled_three_times_counts_once(adapted, take):
    once, thrice = (adapted.enroll([take(200, 0)] * count) for count in (1, 3))
    assert len(thrice.speech) == 1 and adapted.verify(thrice, take(200, 1)) == adapted.verify(once, take(200, 1))


def test_another_models_embedding_of_the_same_size_is_refused(systems, take):
    ours, theirs = (systems[name].embed(take(200, 0)) for name in ("cosine", "svm"))
    assert ours.vectors[0].shape == theirs.vectors[0].shape
    with pytest.raises(api.DellkError, match="another model"):
        systems["cosine"].compare(ours, theirs, threshold=0)


def test_a_version_1_experiment_exports_and_its_speakers_stay_with_their_model(stored):
    dellk("export", ".", "again")
    for model in ("model", "again"):
        dellk("enroll", "--min-speech", 0.1, model, "voice.wav", f"{model}.speaker")
    old, new = (
        dellk("verify", "--min-speech", 0.1, *files, "voice.wav").stdout.split()
        for files in (("model", "model.speaker"), ("again", "again.speaker"))
    )
    assert float(new[0]) == pytest.approx(float(old[0]), abs=0.05)
    assert "another model" in refused("verify", "again", "speaker", "voice.wav")


def test_a_setting_that_is_newer_than_a_file_takes_its_default():
    class Later(api.MfccSettings):
        novelty: int = setting(7, "A setting of a later release.")

    assert Later.from_stored({"num_ceps": 5}) == Later(num_ceps=5, novelty=7)
    with pytest.raises(api.DellkError, match="upgrade dellk"):
        api.MfccSettings.from_stored({"novelty": 7})


def test_steps_run_by_hand_export_as_they_ran(corpus):
    data = corpus / "data"
    sh(f"""
        dellk extract-mfcc {data}/train train.ark
        dellk train-ubm --num-gauss 16 train.ark ubm
        for part in background cohort test; do
          dellk extract-stats ubm {data}/$part counts.ark
          dellk make-supervectors --kernel elr ubm counts.ark $part.ark
        done
        dellk train-svm background.ark test.ark {data}/enroll/utt2spk models.ark
        dellk train-svm background.ark cohort.ark {data}/cohort/utt2spk cohort_models.ark
        dellk score --trials {data}/trials models.ark test.ark raw.txt
        dellk score cohort_models.ark test.ark cohort.txt
        dellk score models.ark cohort.ark impostors.txt
        dellk snorm --top 9 raw.txt cohort.txt impostors.txt scores.txt
    """)
    assert_export_reproduces("scores.txt", "scores.txt", data)
    dellk("train-ubm", "--num-gauss", 8, "train.ark", "ubm")
    assert "has changed since" in refused("export", "scores.txt", "model")
    assert "not a finished experiment" in refused("export", ".", "model")


def test_an_export_does_not_replace_an_adapted_model(stored, adapted):
    api.save_verifier("adapted", adapted)
    before = Path("adapted").read_bytes()
    assert "adapted model" in refused("export", ".", "adapted") and Path("adapted").read_bytes() == before
    dellk("export", "--overwrite", ".", "adapted")
    dellk("export", ".", "adapted")


def test_an_export_without_the_cohorts_audio_says_what_it_wrote(stored):
    Path("calibration").unlink()
    for part in ("train", "cohort"):
        write(f"lists/{part}/wav.scp", "a gone.wav\nb lost.wav\n")
        write(f"lists/{part}/utt2spk", "a ann\nb ben\n")
    said = dellk("export", ".", "again").stderr
    assert "exported without a calibration" in said and "gone.wav" in said and "no output" not in said
    assert not api.load_verifier("again").calibration


def test_a_calibration_is_stored_whole(adapted):
    api.save_verifier("model", adapted)
    stored = api.load_verifier("model").calibration.state()
    assert stored.fingerprint == adapted.calibration.state().fingerprint and stored.arrays["faults"].size


def test_a_fusions_quality_measures_reach_verify_and_identify(systems, take):
    plain = systems["cosine"]
    quality = {"durations": [3, -9, 9], "enrolment_files": [2, -9, 9]}
    aware = replace(plain, fusion=api.Fusion([1.0], 0.0, quality))
    *enrolment, test = (plain.embed(take(200, number)) for number in range(3))
    speaker = plain.enroll(enrolment)
    expected = 3 * np.log(speaker.speech[:, 0].sum() * test.speech[0]) + 2 * np.log(2)
    before, after = (verifier.verify(speaker, test, threshold=0) for verifier in (plain, aware))
    assert [after.score - before.score, after.system_score - before.system_score] == pytest.approx([expected] * 2)
    assert aware.scores([enrolment], [test]).item() == pytest.approx(after.score, abs=1e-3)
    with api.Gallery("g", aware) as gallery:
        gallery.enroll("Ann", enrolment)
        assert gallery.identify(test, threshold=0).ranking[0][1] == pytest.approx(after.score, abs=1e-3)


def test_a_version_2_gallery_takes_more_audio_and_its_speakers_outlive_an_adaptation(take, adapted):
    shutil.copytree(ROOT / "tests/fixtures/v2", ".", dirs_exist_ok=True)
    soundfile.write("more.wav", *take(200, 0))
    dellk("enroll", "--add", "--name", "first", "model", "more.wav", "gallery")
    assert dellk("gallery", "gallery").stdout.split("\t")[:2] == ["first", "2"]
    verifier = replace(api.load_verifier("model"), calibration=adapted.calibration)
    assert np.isfinite(verifier.verify(api.load_speaker("speaker"), "more.wav").score)
