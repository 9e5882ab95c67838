"""Preparing and validating DATA directories."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from dellk.io.kaldi.table_reader import read_table
from support import dellk, refused, sh, write


def rows(path):
    return [line.split(None, 2 if Path(path).name == "trials" else 1) for line in Path(path).read_text().splitlines()]


def noise(path, channels=1, file_format=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    samples = 0.1 * np.random.default_rng(list(str(path).encode())).standard_normal((4000, channels))
    soundfile.write(path, samples, 8000, format=file_format)


def speakers(part):
    return {speaker for _, speaker in rows(f"data/{part}/utt2spk")}


def test_folders_become_a_sound_experiment():
    for name in ("Ann Lee", "Bo", "Çem", "Di's", "Eve", "Fay", "Gus", "Hal"):
        for file in ("one.wav", "take two.FLAC", "visit/1.ogg", "visit/2.mp3"):
            noise(f"my audio/{name}/{file}")
    write("my audio/Bo/notes.txt", "x"), write("my audio/Bo/._one.wav", "x")
    dellk("prepare-data", "my audio", "data"), dellk("validate", "data")
    assert len(speakers("train")) == 6 and len(speakers("test")) == 2 and not speakers("train") & speakers("test")
    assert not {model.rpartition("-")[0] for model in speakers("cohort")} & speakers("background")
    owner, enrolled = dict(rows("data/test/utt2spk")), dict(rows("data/enroll/utt2spk"))
    for model, test, label in rows("data/trials"):
        assert enrolled[test] != model
        assert (label == "target") == model.startswith(owner[test])
    dellk("extract-mfcc", "data/train", "feats.ark")
    assert len(dict(read_table("feats.ark"))) == 24
    assert "already exists" in refused("prepare-data", "my audio", "data")


def test_folder_problems_are_listed():
    for speaker in range(3):
        noise(f"audio/s{speaker}/a.wav"), noise(f"audio/s{speaker}/b.wav")
    assert "at least 5 speakers" in refused("prepare-data", "audio", "data")
    noise("audio/s3/stereo.wav", 2), noise("audio/s4/a.wav"), write("audio/s4/broken.mp3", "x")
    error = refused("prepare-data", "audio", "data")
    assert "s3-stereo" in error and "2 channels" in error and "s4-broken" in error
    dellk("prepare-data", "--channel", 1, "--skip-failed", "audio", "data")
    dellk("extract-mfcc", "data/train", "feats.ark")
    assert "s3-stereo" in dict(read_table("feats.ark"))
    noise("audio/s0/a.flac")
    assert "would share the id s0-a" in refused("prepare-data", "audio", "data2")


def test_librispeech():
    listing = ";ID  |SEX| SUBSET           |MINUTES| NAME\n"
    for speaker in range(10, 30):
        listing += f"{speaker}   | {'FM'[speaker % 2]} | dev-clean | 8.02 | |A| Reader\n"
        for chapter, clip in np.ndindex(2, 2):
            noise(f"LibriSpeech/dev-clean/{speaker}/{chapter}/{speaker}-{chapter}-000{clip}.flac")
    write("LibriSpeech/SPEAKERS.TXT", listing)
    dellk("prepare-data", "--layout", "librispeech", "LibriSpeech/dev-clean", "data"), dellk("validate", "data")
    assert all(sex == "fm"[int(speaker) % 2] for speaker, sex in rows("data/train/spk2gender"))
    assert all(
        int(model[:2]) % 2 == int(test[:2]) % 2 and not test.startswith(model) for model, test, _ in rows("data/trials")
    )


def test_voxceleb_with_its_own_trials():
    for speaker, video in np.ndindex(7, 2):
        noise(f"vox1/{'test' if speaker < 2 else 'dev'}/wav/id1000{speaker}/-v{video}_x/00001.wav")
    write("vox1/vox1_meta.csv", "VoxCeleb1 ID\tVGGFace1 ID\tGender\n" + "".join(f"id1000{i}\tN\tm\n" for i in range(7)))
    write(
        "veri", "1 id10000/-v0_x/00001.wav id10000/-v1_x/00001.wav\n0 id10000/-v0_x/00001.wav id10001/-v0_x/00001.wav\n"
    )
    dellk("prepare-data", "--layout", "voxceleb", "--trials", "veri", "vox1", "data"), dellk("validate", "data")
    assert rows("data/trials")[1] == ["id10000--v0_x-00001", "id10001--v0_x-00001", "nontarget"]
    assert speakers("train") == {f"id1000{i}" for i in range(2, 7)}
    assert rows("data/enroll/spk2gender") == [["id10000--v0_x-00001", "m"]]


def test_sre06():
    for name in ("sre06/train/jaaa", "sre06/train/jaab", "sre06/test/kaaa", *(f"sre04/x{i}" for i in range(4))):
        noise(f"{name}.sph", 2, "NIST")
    write("m.trn", "3001 jaaa.sph:A\n"), write("f.trn", "4001 jaaa.sph:B,jaab.sph:A\n")
    write("key", "3001 m kaaa A target\n3001 m kaaa B nontarget\n4001 f kaaa B target\n")
    write("list", "".join(f"s{i}{side} m sre04 x{i} {side}\n" for i in range(4) for side in "ab"))
    command = ["prepare-sre06", "--audio", "sre06", "--trn", "m.trn", "--trn", "f.trn", "key", "list", "data"]
    assert "4 segments have no audio file" in refused(*command)
    dellk(*command, "--audio", "sre04"), dellk("validate", "data")
    assert rows("data/enroll/utt2spk") == [["jaaa_A", "3001"], ["jaaa_B", "4001"], ["jaab_A", "4001"]]
    assert rows("data/trials")[1] == ["3001", "kaaa_B", "nontarget"]
    dellk("extract-mfcc", "data/test", "both.ark")
    dellk("extract-mfcc", "--channel", "B", write("wav.scp", "k sre06/test/kaaa.sph"), "b.ark")
    np.testing.assert_array_equal(dict(read_table("both.ark"))["kaaa_B"], next(read_table("b.ark"))[1])


def test_validate_reports_every_problem_at_once(corpus):
    shutil.copytree(corpus / "data", "data")
    (test, speaker), (_, audio) = rows("data/test/utt2spk")[0], rows("data/test/wav.scp")[-1]
    sound = rows("data/train/wav.scp")[0][1]
    for name, text in {
        "train/wav.scp": f"twice {sound}\ntwice {sound}\nlost nowhere.wav\n",
        "train/utt2spk": f"twice {speaker}\nghost s\nalone\n",
        "background/wav.scp": f"renamed {audio}\n",
        "background/utt2spk": "renamed somebody\n",
        "cohort/wav.scp": f"{speaker}-extra {sound}\n",
        "cohort/utt2spk": f"{speaker}-extra c1\n",
        "trials": f"nobody {test} target\nnobody {test} target\nnobody nothing nontarget\n",
    }.items():
        write(f"data/{name}", Path(f"data/{name}").read_text() + text)
    error = refused("validate", "data")
    for problem in (
        "the id twice is already on line",
        "missing files: lost (nowhere.wav)",
        "unknown utterances: ghost",
        "expected UTT SPEAKER but found 'alone'",
        "lacks utterances: lost",
        f"speakers leak into data/train: {speaker}",
        "leak into data/background: renamed",
        f"speakers leak into data/cohort: {speaker}",
        "duplicate trials: nobody",
        "models that are not in data/enroll: nobody",
        "tests that are not in data/test: nothing",
    ):
        assert problem in error
    assert "has 11 problems" in error


@pytest.mark.parametrize("missing", ["train", "trials", "test/utt2spk"])
def test_validate_names_missing_parts(corpus, missing):
    shutil.copytree(corpus / "data", "data")
    sh(f"rm -r data/{missing}")
    assert f"data/{missing}" in refused("validate", "data")
