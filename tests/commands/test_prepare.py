"""Preparing and validating DATA directories."""

import itertools
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

from dellk.corpus.voices import Voice
from dellk.io.copies import find_copies
from dellk.io.kaldi.table_reader import read_table
from dellk.io.kaldi.table_writer import write_table
from support import ROOT, dellk, need, refused, sh, shared, toy_network, write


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
    dellk("extract-mfcc", "--vad-range=0", "data/train", "feats.ark")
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
    dellk("extract-mfcc", "--vad-range=0", "data/train", "feats.ark")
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
    assert "x0 has no audio file" in refused(*command)
    noise("other/KAAA.wav")
    assert "kaaa has several files" in refused(*command, "--audio", "sre04", "--audio", "other")
    dellk(*command, "--audio", "sre04", "--audio", "sre06/test"), dellk("validate", "data")
    assert rows("data/enroll/utt2spk") == [["jaaa_A", "3001"], ["jaaa_B", "4001"], ["jaab_A", "4001"]]
    assert rows("data/trials")[1] == ["3001", "kaaa_B", "nontarget"]
    dellk("extract-mfcc", "--vad-range=0", "data/test", "both.ark")
    dellk("extract-mfcc", "--vad-range=0", "--channel", "B", write("wav.scp", "k sre06/test/kaaa.sph"), "b.ark")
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


def small_corpus(names=("a", "b", "c", "d", "e", "f"), root="audio"):
    for name in names:
        noise(f"{root}/{name}/1.wav"), noise(f"{root}/{name}/2.wav")


def listed(name="wav.scp"):
    return dict(rows(f"data/train/{name}") + rows(f"data/test/{name}"))


def test_compressed_files_get_plain_paths_and_the_rest_is_reported():
    need(shutil.which("ffmpeg"), "ffmpeg is not on the PATH")
    small_corpus()
    odd = {"$(date)'.m4a": "1", "call.gsm": "1", "page.webm": "2"}
    for name, channels in odd.items():
        noise(f"{name}.wav")
        source = ["-stream_loop", "3", "-i", f"{name}.wav"]
        subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *source, "-ac", channels, f"audio/a/{name}"], check=True)
    write("audio/b/x.vox", "x"), write("audio/b/.3.wav", "x"), Path("audio/g").symlink_to("a")
    said = dellk("prepare-data", "audio", "data").stderr
    assert all(name in said for name in (".vox: 1", "b/x.vox", "b/.3.wav", "audio/g"))
    assert {str(Path("audio/a", name).absolute()) for name in odd} < set(listed().values())
    dellk("validate", "data")


def test_channels_that_differ_only_late_are_found(random):
    small_corpus()
    samples = np.repeat(0.1 * random.standard_normal((200_000, 1)), 2, axis=1)
    samples[-8000:, 1] = samples[:8000, 1]
    soundfile.write("audio/a/long.wav", samples, 8000)
    assert "2 channels" in refused("prepare-data", "audio", "data")


def test_copies_are_found():
    small_corpus(), shutil.copy("audio/a/1.wav", "audio/a/again.wav")
    assert re.search("again.wav, a copy of .*a/1.wav", dellk("prepare-data", "audio", "data").stderr)
    assert "a-again" not in listed() and "a-1" in listed()
    shutil.rmtree("data"), shutil.copy("audio/b/1.wav", "audio/c/3.wav")
    assert re.search("c/3.wav is a copy of another speaker's .*b/1.wav", refused("prepare-data", "audio", "data"))
    dellk("prepare-data", "--skip-failed", "audio", "data")
    assert not {"b-1", "c-3"} & listed().keys()


def test_a_conversion_is_a_copy_whatever_its_name():
    need(shutil.which("ffmpeg"), "ffmpeg is not on the PATH")
    small_corpus()
    random = np.random.default_rng(0)
    voice, prompt = Voice.draw(random), Voice.draw(random).speak(1, random)
    for take in "xy":
        soundfile.write(f"audio/a/{take}.WAV", np.append(prompt, voice.speak(3, random)), 8000)
    os.mkdir("audio/a/z")
    sh("ffmpeg -v error -i audio/a/x.WAV audio/a/x.WAV.wav -ar 44100 -ac 2 audio/a/z/x.mp3 audio/a/yesterday.aac")
    assert dellk("prepare-data", "audio", "data").stderr.count("a copy of") == 3
    assert {key for key in listed() if key[0] == "a"} == {"a-1", "a-2", "a-x", "a-y"}
    os.rename("audio/a/yesterday.aac", "audio/b/3.aac")
    assert "3.aac is a copy of another speaker's" in refused("prepare-data", "audio", "other")


def test_a_file_that_differs_in_one_bit_is_no_byte_copy():
    content = bytearray(20_000)
    write("a", bytes(content)), write("b", bytes(content)), write("c", bytes(content[:-1]) + b"\1")
    assert find_copies("abc") == [["a", "b"]]


def test_names_in_latin_1(monkeypatch):
    small_corpus(root="work/audio"), noise("work/odd.wav")
    os.rename("work/odd.wav", b"work/audio/a/Andr\xe9.wav"), os.rename("work", b"caf\xe9")
    monkeypatch.chdir(os.fsdecode(b"caf\xe9"))
    assert "Andr" in refused("prepare-data", "audio", "data")
    dellk("prepare-data", "--skip-failed", "audio", "data"), dellk("validate", "data")
    dellk("extract-mfcc", "--vad-range=0", "data/test", "test.scp")
    assert len(dict(read_table("test.scp"))) == 4
    dellk("extract-mfcc", "--vad-range=0", "audio/a", "a.scp")
    assert list(dict(read_table("a.scp"))) == ["1", "2", "Andr_xe9"]


def test_a_folder_of_audio_serves_as_a_data_directory():
    small_corpus("ab"), noise("audio/take one.flac"), toy_network("toy.onnx")
    dellk("import-network", "--maker", "3d-speaker", "toy.onnx", "network")
    dellk("extract-vectors", "--allow-upsample", "network", "audio", "vectors.ark")
    assert dict(read_table("vectors.ark")).keys() == {"a-1", "a-2", "b-1", "b-2", "take_one"}


def test_copies_that_given_trials_name_stay():
    small_corpus(), shutil.copy("audio/a/1.wav", "audio/a/3.wav")
    write("pairs", "1 a/1.wav a/3.wav\n0 a/1.wav b/1.wav\n")
    assert "copies of each other" in dellk("prepare-data", "--trials", "pairs", "audio", "data").stderr
    assert len(rows("data/trials")) == 2


@pytest.mark.parametrize("seed", range(6))
def test_speakers_whose_names_start_alike_do_not_leak(seed):
    small_corpus(["ann", "ann_lee", "ann-lee", "ann-lee-x", "ann lee jr", "bo", "bo-3"]), noise("audio/bo/3.wav")
    dellk("prepare-data", "--seed", seed, "audio", "data"), dellk("validate", "data")


def test_spk2gender_is_matched_or_reported():
    small_corpus(["Ann Lee", "Bo Ek", "Di's", "eve", "Fay", "Çem"])
    text = '\ufeffspeaker,sex\r\nAnn Lee f\r\nBo_Ek\tMale\r\n"Di\'s",F\r\nEVE female\r\nC\u0327em m\r\n'
    write("audio/spk2gender", text + "Faye f\n")
    said = dellk("prepare-data", "audio", "partial").stderr
    assert "line 7 (Faye f)" in said and "no sex is given for Fay," in said
    write("audio/spk2gender", text + "Fay f\n"), dellk("prepare-data", "audio", "data")
    assert listed("spk2gender") == {"Ann_Lee": "f", "Bo_Ek": "m", "Di_s": "f", "eve": "f", "Fay": "f", "Çem": "m"}
    write("audio/spk2gender", text + "eve m\n")
    assert "line 7: eve has another sex" in refused("prepare-data", "audio", "other")


def test_a_root_one_level_too_high_gets_a_hint():
    small_corpus(root="corpus/wav")
    assert "give corpus/wav in place of corpus" in refused("prepare-data", "corpus", "data")
    for subset in ("train-100", "train-360", "dev", "test"):
        small_corpus("xy", f"corpus/{subset}")
    assert "was taken for one speaker" in dellk("prepare-data", "corpus", "data").stderr


def test_a_flat_folder_takes_a_pattern():
    for name, day, take in itertools.product("abcdef", "12", "12"):
        noise(f"flat/{day}_{name}_{take}.wav")
    assert "--pattern" in refused("prepare-data", "flat", "data")
    for pattern, problem in {"(": "not a regular", "_._": "one group", "^1_(.)": "no speaker in '2_a_1'"}.items():
        assert problem in refused("prepare-data", "--pattern", pattern, "flat", "data")
    dellk("prepare-data", "--pattern", "_(.)_", "flat", "data"), dellk("validate", "data")
    assert len(listed()) == 24 and set(listed("utt2spk").values()) == set("abcdef")
    shutil.rmtree("data"), dellk("prepare-data", "--pattern", "(?P<session>.)_(?P<speaker>.)", "flat", "data")
    assert "(?P<session>" in refused("prepare-data", "--pattern", "(?P<recording>.)_(?P<speaker>.)", "flat", "old")
    assert listed("utt2recording")["a-2_a_1"] == listed("utt2recording")["a-2_a_2"] == "a-2"


def test_synthesize_on_a_full_disk():
    failed = sh("ulimit -f 8; dellk synthesize --speakers 1 --seconds 1 audio", check=False)
    assert failed.returncode and "cannot write audio" in failed.stderr and not list(Path().iterdir())


def usual_layout(index="wav.scp"):
    for part, names in {"train": "abc", "test": "xy"}.items():
        keys = [f"{name}{take}" for name in names for take in "12"]
        write(f"data/{part}/utt2spk", "".join(f"{key} {key[0]}\n" for key in keys))
        if index == "wav.scp":
            small_corpus(names)
            write(f"data/{part}/wav.scp", "".join(f"{key} audio/{key[0]}/{key[1]}.wav\n" for key in keys))
        else:
            write_table(f"data/{part}/feats.scp", [(key, np.eye(3) * ord(key[0])) for key in keys])
    write("data/trials", "1 x1 x2\n0 x1 y2\n")


def test_the_usual_layout_and_its_leaks():
    usual_layout(), dellk("validate", "data")
    write("data/trials", "x x2 target\nx y2 nontarget\n")
    assert "first ids that are not in data/test: x" in refused("validate", "data")
    write("data/enroll/wav.scp", "e audio/x/1.wav\n"), write("data/enroll/utt2spk", "e x\n"), dellk("validate", "data")
    shutil.copy("audio/y/1.wav", "audio/c/2.wav")
    write("data/train/utt2spk", Path("data/train/utt2spk").read_text().replace("a1 a", "a1 y"))
    error = refused("validate", "data")
    assert "speakers leak into data/train: y;" in error and "test leak into data/train: c2;" in error


@pytest.mark.parametrize(
    ("source", "leaks"),
    [
        ("cat audio/x/1.wav |", True),
        ("cat <'./audio/../audio/x/1.wav'|cat|", True),
        ("ffmpeg -v 8 -i audio/x/1.wav -map 0:a:0 -f wav - | sox -t wav - -t wav - speed 0.9 |", True),
        ("cat copy.wav |", True),
        ("audio/x/1.wav.flac", True),
        ("sph2pipe -f wav -p -c 1 audio/x/1.wav |", True),
        ("sph2pipe -f wav -p -c 2 audio/x/1.wav |", False),
        ("sox audio/x/1.wav -t wav - remix 2 |", False),
        ("unzip -p other.zip audio/x/1.wav |", False),
    ],
)
def test_a_leak_is_found_behind_a_pipe_or_a_conversion(source, leaks):
    usual_layout(), shutil.copy("audio/x/1.wav", "copy.wav"), noise("audio/x/1.wav.flac")
    write("data/train/wav.scp", Path("data/train/wav.scp").read_text().replace("audio/c/2.wav", source))
    if leaks:
        assert "test leak into data/train: c2;" in refused("validate", "--skip-failed", "data")
    else:
        dellk("validate", "--skip-failed", "data")


def test_labels_alone_serve_vectors_from_elsewhere():
    speakers = {"train": range(20), "test": range(20, 22)}
    for part, numbers in speakers.items():
        write(f"data/{part}/utt2spk", "".join(f"s{number}-{take} s{number}\n" for number in numbers for take in "ab"))
    write("data/trials", "1 s20-a s20-b\n0 s20-a s21-b\n")
    dellk("validate", "data"), dellk("make-lists", "data", "lists"), dellk("hold-out", "--folds", 2, "data", "dev")
    assert rows("lists/enroll/utt2spk") == [["s20-a", "s20-a"]] and len(rows("lists/train/utt2spk")) == 40
    tried = {test for _, test, _ in rows("dev/1/trials")}
    assert tried and tried.isdisjoint(dict(rows("lists/cohort/utt2spk")))
    assert dict(rows("dev/1/background/utt2spk")).keys() == dict(rows("lists/background/utt2spk")).keys() - tried


def test_parts_with_features():
    usual_layout("feats.scp"), dellk("validate", "data"), dellk("validate", "data/train")
    assert "no wav.scp" in refused("extract-mfcc", "data/train", "out.ark")
    write_table("data/test/vad.scp", [(key, np.ones(3)) for key in ("x1", "x2", "y1")])
    Path("data/train/feats.scp").write_text("a1 gone.ark:3\nb1 " + rows("data/test/feats.scp")[0][1] + "[0:1]\n")
    error = refused("validate", "data")
    for problem in ("vad.scp lacks utterances: y2", "missing files: gone.ark;", "leak into data/train: b1", "5 prob"):
        assert problem in error


def test_parts_hold_audio_or_features_alike():
    usual_layout(), usual_layout("feats.scp"), Path("data/test/wav.scp").unlink()
    dellk("validate", "data"), Path("data/train/feats.scp").unlink()
    assert "data/train has no feats.scp" in refused("validate", "data")


def test_features_beside_audio_are_mentioned():
    usual_layout(), write("data/test/vad.scp", "x1 a.ark:3\n")
    assert "without vad.scp" in dellk("validate", "data").stderr


@pytest.mark.parametrize("name", ["libri8k", "ocean16k"])
def test_the_sample_corpora_are_sound(name, monkeypatch):
    data = shared(name) / "data"
    monkeypatch.chdir(ROOT)
    dellk("validate", data)


def with_segments(first):
    lines = [f"{key} {key} 0 0.5\n" for key in ("x2", "y1", "y2")]
    write("data/test/segments", "".join([f"x1 x1 {first}\n", *lines]))


def with_first_source(source):
    write("data/test/wav.scp", Path("data/test/wav.scp").read_text().replace("audio/x/1.wav", source))


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda: write("audio/x/1.wav", "not audio"), "x/1.wav"),
        (lambda: write("audio/x/1.wav", Path("audio/x/1.wav").read_bytes()[:2000]), "truncated"),
        (lambda: soundfile.write("audio/x/1.wav", np.zeros(0), 8000), "x/1.wav"),
        (lambda: soundfile.write("audio/x/1.wav", np.zeros(9000), 8000), "silent"),
        (lambda: noise("audio/x/1.wav", 2), "2 channels"),
        (lambda: with_segments("0 3"), "ends at 0.50 s, so correct the times of x1"),
        (lambda: with_segments("0.6 -1"), "ends at 0.50 s"),
        (lambda: with_segments("0.1 0.101"), "less than one frame"),
        (lambda: with_segments("0 0.5 1"), "1 channel(s)"),
        (lambda: with_first_source("no-such-converter audio/x/1.wav |"), "not found: no-such-converter"),
        (lambda: with_first_source("cat audio/x/gone.wav |"), "missing files: x1 (audio/x/gone.wav)"),
    ],
)
def test_validate_finds_the_audio_that_extraction_refuses(damage, problem):
    usual_layout(), with_segments("0 0.9"), with_first_source("audio/x/1.wav")
    dellk("validate", "data"), dellk("extract-mfcc", "--vad-range=0", "data/test", "sound.ark")
    Path("data/test/segments").unlink(), damage()
    assert problem in refused("validate", "data")
    assert problem in dellk("validate", "--skip-failed", "data").stderr
    assert "x1" in refused("extract-mfcc", "--vad-range=0", "data/test", "out.ark")


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("train/utt2spk", "a1 a\na2 a\nb1 b\nb2 b\nc1 b\nc2 b\n", "has 2 speaker(s)"),
        ("train/utt2recording", "a1 x\na1 y\n", "a1 is already on line 1"),
        ("train/utt2recording", "", "has no entries"),
        ("train/spk2gender", "a f\nb m\nc\n", "expected SPEAKER SEX"),
    ],
)
def test_validate_finds_the_lists_that_make_lists_refuses(name, text, problem):
    usual_layout(), write(f"data/{name}", text)
    assert problem in refused("validate", "data")
    refused("make-lists", "data", "lists")


def test_validate_finds_decisions_in_only_some_parts():
    usual_layout("feats.scp"), write_table("data/test/vad.scp", [(key, np.ones(3)) for key in ("x1", "x2", "y1", "y2")])
    assert "some parts have no vad.scp: data/train" in refused("validate", "data")
    assert "vad.scp" in refused("make-lists", "data", "lists")


def test_validate_leaves_room_for_a_recipes_channel():
    usual_layout(), noise("audio/x/1.wav", 2)
    dellk("validate", "--channel", 0, "data")
    assert "1 channel(s)" in refused("validate", "--channel", "B", "data")
    for path in Path("audio").rglob("*.wav"):
        noise(path, 2)
    assert "which channel to use" in dellk("validate", "data").stderr


def test_validate_warns_of_labels_that_disagree_and_runs_no_command():
    usual_layout(), write("data/trials", "1 x1 x2\n0 x1 y2\n1 x2 y1\n"), with_first_source("touch ran |")
    assert "contradicts the labels of 1 trials: x2 y1" in dellk("validate", "data").stderr
    assert not Path("ran").exists()


def test_init_leaves_every_script_executable():
    dellk("init", "my work")
    scripts = [path for path in Path("my work").rglob("*.sh") if path.name != "common.sh"]
    assert Path("my work/recipes/back_end.sh") in scripts and all(os.access(path, os.X_OK) for path in scripts)
    assert "usage" in sh("'my work/recipes/back_end.sh'", check=False).stderr


def test_held_out_speakers_are_tried_and_not_trained_on(corpus):
    dellk("hold-out", "--folds", 2, corpus / "data", "dev")
    speaker_of = dict(rows(corpus / "data/train/utt2spk"))
    for fold in ("dev/1", "dev/2"):
        owner = {model: speaker_of[key] for key, model in rows(f"{fold}/enroll/utt2spk")}
        trained = {speaker for part in ("train", "background") for _, speaker in rows(f"{fold}/{part}/utt2spk")}
        assert trained == set(speaker_of.values()) - set(owner.values())
        for model, test, label in rows(f"{fold}/trials"):
            assert speaker_of[test] not in trained
            assert (label == "target") == (owner[model] == speaker_of[test])
    assert rows("dev/trials") == rows("dev/1/trials") + rows("dev/2/trials") != []
