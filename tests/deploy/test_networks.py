"""An imported network as a model, and CAM++'s built-in calibration on real speech."""

import json
import os
import shutil

import numpy as np
import pytest
import soundfile
from scipy.signal import oaconvolve

import dellk as api
from dellk.deploy import networks
from support import dellk, refused, shared, toy_network, write

RATE = 16000


@pytest.fixture
def toy(files):
    """The same weights, imported as `strict` and as `lenient`."""
    toy_network("toy.onnx")
    dellk("import-network", "--maker", "3d-speaker", "toy.onnx", "strict")
    dellk("import-network", "--maker", "3d-speaker", "--allow-upsample", "toy.onnx", "lenient")


def test_an_unknown_network_is_a_model_that_needs_a_threshold(toy):
    assert "no calibration" in refused("compare", "lenient", "0-0.wav", "0-1.wav")
    printed = dellk("compare", "--threshold", 0.5, "lenient", "0-0.wav", "0-0.wav").stdout
    assert printed == "1.0000 accept\n"
    dellk("export", "lenient", "model")
    dellk("enroll", "lenient", "0-0.wav", "ann")
    assert dellk("verify", "--threshold", 0.5, "model", "ann", "0-0.wav").stdout == printed


def test_a_gallery_outlives_an_import_with_allow_upsample(toy):
    dellk("enroll", "--name", "Ann", "lenient", "0-0.wav", "g")
    assert api.load_verifier("strict").id == api.load_verifier("lenient").id
    with api.Gallery("g", api.load_verifier("strict")) as gallery:
        assert list(gallery.speakers()) == ["Ann"]


def test_a_network_is_recognised_by_its_probe(toy, tmp_path, monkeypatch, random):
    known = json.loads((networks.CALIBRATIONS / "campplus.json").read_text())
    monkeypatch.setattr(networks, "CALIBRATIONS", tmp_path)
    probe = api.load_stage("strict").probe.astype(float)
    for noise, is_known in ((0.01, True), (0.2, False)):
        near = probe / np.linalg.norm(probe) + noise * random.standard_normal(len(probe)) / len(probe) ** 0.5
        write("toy.json", json.dumps(known | {"probe": (near / np.linalg.norm(near)).tolist()}))
        for name, band in (("strict", "wideband"), ("lenient", "any_band")):
            verifier = api.load_verifier(name)
            assert verifier.familiar == is_known
            assert (verifier.calibration and verifier.calibration.state().settings) == (
                known[band] if is_known else None
            )


@pytest.fixture(scope="module")
def campplus(tmp_path_factory):
    if not os.environ.get("DELLK_CAMPPLUS"):
        pytest.skip("DELLK_CAMPPLUS does not name CAM++'s .onnx file")
    path = tmp_path_factory.mktemp("campplus") / "network"
    dellk("import-network", "--maker", "3d-speaker", os.environ["DELLK_CAMPPLUS"], path)
    return path


@pytest.fixture(scope="module")
def verifier(campplus):
    return api.load_verifier(campplus)


@pytest.fixture(scope="module")
def said():
    """Three joined utterances of one of ocean16k's training speakers."""
    data = shared("ocean16k") / "data/train"
    paths = dict(map(str.split, (data / "wav.scp").read_text().splitlines()))
    speakers = {}
    for key, speaker in map(str.split, (data / "utt2spk").read_text().splitlines()):
        speakers.setdefault(speaker, []).append(shared("ocean16k") / paths[key].partition("ocean16k/")[2])
    files = list(speakers.values())[::7]
    return lambda speaker, number: np.concatenate([api.read_audio(p)[0] for p in files[speaker][3 * number :][:3]])


@pytest.mark.parametrize(
    ("first", "second", "decision", "reason"),
    [
        ("first_0.flac", "first_1.flac", "accept", ""),
        ("first_0.flac", "second_1.flac", "reject", ""),
        ("hold_a.flac", "hold_b.flac", "reject", ""),
        ("faint_a.wav", "faint_b.wav", "reject", ""),
        ("clipped_a.flac", "clipped_b.flac", "undecided", "clipped"),
        ("first_0.flac", "prompt_b.flac", "undecided", "several voices"),
    ],
)
def test_campplus_decides_at_once(verifier, first, second, decision, reason):
    verdict = verifier.compare(shared("faults") / first, shared("faults") / second)
    assert verdict.decision == decision and reason in verdict.reason


def test_campplus_refuses_an_enrolment_of_two_voices(verifier):
    faults = shared("faults")
    with pytest.raises(api.DellkError, match=r"prompt_a.flac: the audio has several voices"):
        verifier.enroll([faults / "prompt_a.flac"])
    with pytest.raises(api.DellkError, match=r"second_0.flac differs"):
        verifier.enroll([faults / "first_0.flac", faults / "second_0.flac"])


def test_five_people_are_identified_with_no_other_audio(campplus, said):
    for speaker in range(6):
        soundfile.write(write(f"people/{speaker}/a.wav", ""), said(speaker, 0), RATE)
        soundfile.write(write(f"calls/{speaker}.wav", ""), said(speaker, 1), RATE)
    shutil.rmtree("people/5")
    dellk("enroll", campplus, "people", "g")
    lines = [line.split("\t") for line in dellk("identify", campplus, "g", "calls").stdout.splitlines()]
    assert [fields[2] if fields[1] == "accept" else fields[1] for fields in lines] == [*"01234", "none"]


def test_seven_seconds_of_an_enrolled_voice_in_a_minute_are_found(verifier, said):
    other = np.concatenate([said(1, number) for number in range(5)])[: 52 * RATE]
    call = np.concatenate([other[: 30 * RATE], said(0, 1)[: 7 * RATE], other[30 * RATE :]]), RATE
    with api.Gallery("g", verifier) as gallery:
        gallery.enroll("Ann", [(said(0, 0), RATE)])
        assert "several voices" in gallery.identify(call).reason
        [turn] = [turn for turn in gallery.timeline(call) if turn.name]
    assert turn.name == "Ann" and (turn.start, turn.end) == pytest.approx((30, 37), abs=1.5)


@pytest.mark.parametrize("condition", ["room", "noise"])
def test_campplus_decides_in_a_room_and_in_noise(verifier, said, condition):
    response = api.read_audio(shared("rooms") / "binaural_stairway_1_1_1_0.flac")[0]
    noise = api.read_audio(sorted((shared("noises") / "helicopter").iterdir())[1])[0]

    def there(samples):
        noisy = samples + np.resize(noise, len(samples)) * 0.316 * samples.std() / noise.std()
        return verifier.embed((oaconvolve(samples, response) if condition == "room" else noisy, RATE))

    sides = [[there(said(speaker, number)) for speaker in range(4)] for number in (0, 1)]
    accepted = [[bool(verifier.compare(first, second)) for second in sides[1]] for first in sides[0]]
    assert (accepted == np.eye(4)).all()
