"""identify --timeline and --rttm."""

import json
import os
import re
import shutil
from urllib.parse import unquote

import numpy as np
import pytest
import soundfile

import dellk as api
from support import dellk, need, sh, shared, toy_network, write

NAMES = {200: "Ann Lee", 201: "Ben"}
TURNS = [(200, 12), (202, 12), (201, 24), (None, 6), (200, 24), (201, 12)]


def meeting(take):
    parts = [np.zeros(8000 * seconds, "f4") if who is None else take(who, 2, seconds)[0] for who, seconds in TURNS]
    return np.concatenate(parts), 8000


def test_each_enrolled_speakers_turns_are_found(files, take):
    for speaker, name in NAMES.items():
        dellk("enroll", "--name", name, "adapted", f"{speaker - 200}-0.wav", f"{speaker - 200}-1.wav", "g")
    soundfile.write("meeting.wav", *meeting(take))
    done = dellk("identify", "--timeline", "adapted", "g", "meeting.wav")
    printed = done.stdout
    assert 9 < float(re.search(r"([\d.]+) s of [\d.]+ s of speech matched nobody", done.stderr)[1]) < 15
    paths, starts, ends, names, scores = zip(*(line.split("\t") for line in printed.splitlines()), strict=True)
    assert set(paths) == {"meeting.wav"} and names == ("Ann Lee", "Ben", "Ann Lee", "Ben")
    np.testing.assert_allclose(np.array([starts, ends], float), [[0, 24, 54, 78], [12, 48, 78, 90]], atol=3.5)
    first = json.loads(dellk("identify", "--timeline", "--json", "adapted", "g", "meeting.wav").stdout.splitlines()[0])
    assert first["name"] == "Ann Lee" and f"{first['score']:.4f}" == scores[0]

    done = sh("dellk identify --timeline --exit-status exported g meeting.wav", check=False)
    assert (done.returncode, done.stdout) == (4, "") and "adapt" in done.stderr
    done = sh(f"dellk identify --timeline adapted g {write('bad.wav', 'text')} 1-2.wav", check=False)
    assert done.returncode == 1 and "bad.wav" in done.stderr and done.stdout.split("\t")[3] == "Ben"


def test_turns_come_before_the_audio_has_been_read(adapted, take, monkeypatch):
    samples, rate = meeting(take)
    read = []

    def blocks(*_):
        for number in range(120):  # three hours
            read.append(number)
            yield samples

    monkeypatch.setattr("dellk.deploy.audio.resampled", blocks)
    with api.Gallery("g", adapted) as gallery:
        gallery.enroll("Ann", [adapted.embed_samples(*take(200, 0, 24))])
        assert next(gallery.timeline((samples, rate))).name == "Ann"
    assert len(read) <= 5  # two chunks of three minutes


def test_rttm_has_every_voice_whatever_the_names(files, take):
    dellk("enroll", "--name", "Ann Lee", "adapted", "0-0.wav", "0-1.wav", "g")
    dellk("enroll", "--name", "unknown-1", "adapted", "1-0.wav", "1-1.wav", "g")
    soundfile.write("a call; 50%.wav", *meeting(take))
    lines = [
        line.split() for line in dellk("identify", "--rttm", "adapted", "g", "a call; 50%.wav").stdout.splitlines()
    ]
    kinds, ids, channels, starts, lengths, _, _, voices, _, _ = zip(*lines, strict=True)
    assert {*kinds, *channels, *map(unquote, ids)} == {"SPEAKER", "1", "a call; 50%"}
    assert voices == ("Ann%20Lee", "unknown-1", "unknown%2D1", "Ann%20Lee", "unknown%2D1")
    np.testing.assert_allclose(
        np.array([starts, lengths], float), [[0, 12, 24, 54, 78], [12, 12, 24, 24, 12]], atol=3.5
    )

    latin = shutil.copy("0-2.wav", os.fsdecode(b"caf\xe9.wav"))
    twin = shutil.copy("0-2.wav", "0-2.flac")
    printed = dellk("identify", "--rttm", "adapted", "g", "0-2.wav", twin, latin).stdout
    assert {line.split()[1] for line in printed.splitlines()} == {"0-2.wav", "0-2.flac", "caf%E9.wav"}


def test_a_stranger_keeps_one_number_through_a_long_recording(adapted, take, monkeypatch):
    monkeypatch.setattr("dellk.deploy.timeline._CHUNK_SECONDS", 48)
    samples = np.concatenate([take(*who, 24)[0] for who in ((201, 0), (202, 0), (202, 1), (201, 1))])
    with api.Gallery("g", adapted) as gallery:
        gallery.enroll("Ann", [take(200, 0, 24)])
        assert [turn.stranger for turn in gallery.timeline((samples, 8000))] == [1, 2, 1]
        assert list(gallery.timeline((np.zeros(8000, "f4"), 8000))) == []


@pytest.mark.parametrize("takes_batches", [True, False])
def test_windows_get_the_embeddings_of_their_own_audio(take, takes_batches):
    toy_network("toy.onnx")
    if not takes_batches:
        import onnx

        model = onnx.load("toy.onnx")
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
        onnx.save(model, "toy.onnx")
    dellk("import-network", "--maker", "3d-speaker", "toy.onnx", "toy")
    network, (samples, _) = api.load_verifier("toy").network, take(200, 0)
    starts = np.arange(9) / 2
    found = network.embed_windows(samples, 16000, starts[:, None] + [0, 1], 1, threads=2)
    expected = [network.embed(samples[int(16000 * start) :][: 16000 + 240]) for start in starts]
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_campplus_finds_the_voices_of_a_meeting():
    need(os.environ.get("DELLK_CAMPPLUS"), "DELLK_CAMPPLUS does not name CAM++'s .onnx file")
    faults, enrolled = shared("faults"), ["1995", "237", "260", "3570"]
    dellk("import-network", "--maker", "3d-speaker", os.environ["DELLK_CAMPPLUS"], "network")
    for name in enrolled:
        files = sorted((shared("libri16k") / "audio" / name).iterdir())
        first_chapter = [file for file in files if file.stem.split("-")[1] == files[0].stem.split("-")[1]]
        dellk("enroll", "--name", name, "network", *first_chapter, "g")

    def frames(rttm):
        voices = np.full(12000, "", object)
        for _, _, _, start, length, _, _, voice, _, _ in map(str.split, rttm.splitlines()):
            voices[round(100 * float(start)) :][: round(100 * float(length))] = voice
        return voices

    truth = frames((faults / "meeting.rttm").read_text())
    found = frames(dellk("identify", "--rttm", "network", "g", faults / "meeting.opus").stdout)
    assert set(found) == {"", "unknown-1", "unknown-2", *enrolled}
    assert np.mean((found == truth)[np.isin(truth, enrolled)]) > 0.9
    assert np.mean(np.isin(found, enrolled) & (found != truth)) < 0.05
