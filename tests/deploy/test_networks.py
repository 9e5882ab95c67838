"""An imported network as a model, and CAM++'s built-in calibration on real speech."""

import os
import shutil
from dataclasses import replace
from itertools import batched

import numpy as np
import pytest
import soundfile
from scipy.signal import oaconvolve, resample_poly

import dellk as api
from dellk.deploy import networks
from dellk.deploy.calibration_trials import trials_of, with_calibration
from dellk.deploy.measures import DIRECTION
from dellk.deploy.speaker_audio import SpeakerAudio
from dellk.io.store.container import open_container, write_container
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
    with open_container(str(networks.CALIBRATIONS / "campplus.calibration")) as known:
        monkeypatch.setattr(networks, "CALIBRATIONS", tmp_path)
    probe = api.load_stage("strict").probe.astype(float)
    for noise, is_known in ((0.01, True), (0.2, False)):
        near = probe / np.linalg.norm(probe) + noise * random.standard_normal(len(probe)) / len(probe) ** 0.5
        write_container("toy.calibration", replace(known, arrays=known.arrays | {"probe": near / np.linalg.norm(near)}))
        for verifier in map(api.load_verifier, ("strict", "lenient")):
            assert verifier.familiar == is_known
            settings = verifier.calibration and verifier.calibration.state().settings
            assert settings == (known.header["settings"] if is_known else None)


def test_only_speech_is_decided_on_and_the_system_score_is_the_whole_files(toy, take):
    verifier, network = api.load_verifier("lenient"), api.load_stage("lenient")
    first, second = (take(200, number, 4) for number in (0, 1))
    padded = [(np.pad(samples, 2 * rate), rate) for samples, rate in (first, second)]
    api.save_speaker("ann", verifier.enroll(padded[:1], api.SpeechSettings(min_speech=1)))
    verdict = verifier.verify(api.load_speaker("ann"), padded[1], threshold=0)

    def cosine(*audio):
        one, other = (network(*side) for side in audio)
        return one @ other / np.linalg.norm(one) / np.linalg.norm(other)

    assert verdict.system_score == pytest.approx(cosine(*padded), abs=1e-5)
    less_padded = [(samples[rate:], rate) for samples, rate in padded]
    again = verifier.compare(*less_padded, threshold=0, speech=api.SpeechSettings(min_speech=1))
    assert verdict.score < verdict.system_score - 0.02 and again.score == pytest.approx(verdict.score, abs=0.01)


def test_adapting_gives_any_network_a_cohort_of_bad_audio_too(toy, take):
    speakers = [speaker for speaker in range(100, 120) for _ in range(2)]
    files = [take(speaker, number % 2, 6) for number, speaker in enumerate(speakers)]
    verifier = api.load_verifier("lenient")
    trials = trials_of(
        verifier,
        [
            SpeakerAudio([resample_poly(samples, 2, 1) for samples, _ in pair])
            for pair in batched(files, 2, strict=True)
        ],
        6,
        1,
    )
    api.save_verifier("model", with_calibration(verifier, [trials]))
    calibration = api.load_verifier("model").calibration
    assert set(trials.conditions) == set(range(6)) and calibration.domain is None
    assert len(calibration.cohort) > 5 and calibration.regression.quality["lower_level"][0] < 0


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
    """Three joined utterances of one of ocean16k's evaluation speakers, as the cohort has heard the others."""
    data = shared("ocean16k") / "data/test"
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
        ("first_0.flac", "prompt_b.flac", "undecided", "several voices"),
    ],
)
def test_campplus_decides_at_once(verifier, first, second, decision, reason):
    verdict = verifier.compare(shared("faults") / first, shared("faults") / second)
    assert verdict.decision == decision and reason in verdict.reason


@pytest.mark.parametrize("fault", ["padded", "tone", "wrong_rate", "codec2", "noise", "clipped"])
def test_campplus_rejects_strangers_who_share_a_fault(campplus, fault):
    verifier = api.load_verifier(campplus)
    verifier.network.check_band = False
    first, second = (verifier.embed(shared("faults") / f"{fault}_{side}.flac") for side in "ab")
    speaker = verifier.enroll([first], trust=True)
    without_level = replace(speaker, speech=speaker.speech[:, : DIRECTION.start])  # as 0.3.0 stored it
    verdict, stored = (verifier.verify(enrolled, second) for enrolled in (speaker, without_level))
    assert stored.score <= verdict.score < verdict.threshold


def test_files_that_were_enrolled_without_their_level_take_one_more(verifier, said):
    *stored, new = (verifier.embed((said(2, number), RATE)) for number in range(3))
    stored = [replace(embedding, speech=embedding.speech[: DIRECTION.start]) for embedding in stored]
    assert verifier.verify(verifier.enroll([*stored, new]), (said(2, 3), RATE))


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
    other = np.concatenate([said(3, number) for number in range(5)])[: 52 * RATE]
    call = np.concatenate([other[: 30 * RATE], said(2, 1)[: 7 * RATE], other[30 * RATE :]]), RATE
    with api.Gallery("g", verifier) as gallery:
        gallery.enroll("Ann", [(said(2, 0), RATE)])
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
