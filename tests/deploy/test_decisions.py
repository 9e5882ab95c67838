"""The three answers, and adaptation."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter, oaconvolve

import dellk as api
from dellk.settings.deploy import FALSE_ACCEPTS
from support import dellk, refused, sh, write


def decisions(verifier, enrolments, tests):
    """(enrolments, tests)."""
    speakers = [verifier.enroll(files, trust=True) for files in enrolments]
    embedded = list(map(verifier.embed, tests))
    return np.array([[verifier.verify(speaker, test).decision for test in embedded] for speaker in speakers])


@pytest.mark.parametrize("files_each", [1, 4])
def test_new_speakers_are_decided_rightly_after_adapting(adapted, take, files_each):
    new = range(200, 214)
    enrolments = [[take(speaker, number, 24) for number in range(files_each)] for speaker in new]
    found = decisions(adapted, enrolments, [take(speaker, 4, 24) for speaker in new]) == "accept"
    assert found.diagonal().sum() >= 11 and found.sum() - found.diagonal().sum() <= 3


@pytest.mark.parametrize("files_each", [1, 3])
def test_adapting_needs_no_labels(systems, take, files_each):
    recordings = [take(speaker, number) for speaker in range(100, 124) for number in range(files_each)]
    adaptation, new = api.adapt(systems["cosine"], recordings), range(200, 214)
    # A speaker may be split in two, which errs on the safe side.
    assert 20 <= adaptation.speakers <= 24 if files_each == 1 else 24 <= adaptation.speakers <= 36
    assert not any(rates.false_rejects for rates in adaptation.rates)
    enrolments = [[take(speaker, number, 24) for number in range(2)] for speaker in new]
    found = decisions(adaptation.verifier, enrolments, [take(speaker, 4, 24) for speaker in new]) == "accept"
    assert found.diagonal().sum() >= 11 and found.sum() - found.diagonal().sum() <= 3


def test_the_fewest_people_that_the_manual_allows_are_enough(systems, take):
    speakers = [speaker for speaker in range(100, 115) for _ in range(2)]
    recordings = [take(speaker, number % 2, 24) for number, speaker in enumerate(speakers)]
    assert api.adapt(systems["cosine"], recordings, list(map(str, speakers))).speakers == 15


@pytest.mark.parametrize("place", ["room", "noise"])
def test_no_stranger_passes_in_a_room_or_noise_that_the_model_does_not_know(adapted, take, random, place):
    response = np.append(1, 0.05 * random.standard_normal(4000) * 1e-3 ** np.linspace(0, 1, 4000))

    def there(samples, rate):
        noisy = samples + 0.5 * samples.std() * random.standard_normal(len(samples))
        return oaconvolve(samples, response) if place == "room" else noisy, rate

    new = range(200, 206)
    found = decisions(adapted, [[there(*take(s, 0, 24))] for s in new], [there(*take(s, 1, 24)) for s in new])
    assert "accept" not in found[~np.eye(len(new), dtype=bool)]


def test_a_model_accepts_only_with_evidence_or_the_users_word(files):
    dellk("enroll", "exported", "0-0.wav", "0-1.wav", "ann")

    def verify(*words):
        done = sh(f"dellk verify --exit-status --json {' '.join(words)}", check=False)
        return done.returncode, json.loads(done.stdout)

    status, verdict = verify("exported ann 0-2.wav")
    assert (status, verdict["decision"], verdict["accepted"]) == (4, "undecided", False)
    assert "adapt" in verdict["reason"]
    assert verify("exported ann 1-2.wav")[0] == 3 and verify("adapted ann 0-2.wav")[0] == 0
    for option in ("--familiar", "--threshold=1"):
        assert dellk("verify", option, "exported", "ann", "0-2.wav").stdout.split()[1] == "accept"
    assert dellk("verify", "exported", "ann", "1-2.wav").stdout.split()[1] == "reject"
    strict, lax = (verify(f"--false-accepts {rate} adapted ann 0-2.wav")[1]["threshold"] for rate in (1e-4, 0.05))
    assert strict > lax
    assert "0.01 for 1%" in refused("verify", "--false-accepts", 1, "adapted", "ann", "0-2.wav")
    assert "not both" in refused("verify", "--false-accepts", 0.01, "--threshold", 1, "adapted", "ann", "0-2.wav")


@pytest.mark.parametrize("scorer", ["svm", "cosine"])
def test_audio_that_is_also_in_the_background_or_the_cohort_enrols_as_if_it_were_not(systems, take, scorer):
    verifier, (samples, rate) = systems[scorer], take(0, 0)
    subsystem = verifier.subsystems[0]
    if scorer == "svm":
        without = replace(subsystem, scorer=api.Svm(subsystem.scorer.vectors[1:], subsystem.scorer.nap))
    else:
        without = replace(
            subsystem, normaliser=api.Normaliser(subsystem.normaliser.cohort[1:], subsystem.normaliser.cohort[1:])
        )
    cut = (np.round(samples[rate:] * 500) / 700).astype("f4"), rate
    scores = [
        model.verify(model.enroll([cut]), take(0, 0), threshold=0).score
        for model in (verifier, replace(verifier, subsystems=[without]))
    ]
    assert scores[0] == pytest.approx(scores[1], rel=0.05)


def test_adapt_takes_speakers_files_and_data_directories(systems, take):
    api.save_verifier("model", systems["cosine"])
    paths = {(speaker, number): f"place/{speaker}/{number}.wav" for speaker in range(100, 118) for number in (0, 1)}
    Path("flat").mkdir()
    for (speaker, number), path in paths.items():
        soundfile.write(write(path, ""), *take(speaker, number))
        Path(f"flat/{speaker}-{number}.wav").symlink_to(Path(path).resolve())
    write("data/wav.scp", "".join(f"{speaker}-{number} {path}\n" for (speaker, number), path in paths.items()))
    write("data/utt2spk", "".join(f"{speaker}-{number} {speaker}\n" for speaker, number in paths))
    found = {
        name: json.loads(dellk("adapt", "--json", "model", name, f"{name}.model").stdout)
        for name in ("place", "data", "flat")
    }
    assert found["place"] == found["data"] and found["place"]["speakers"] == 18
    assert found["place"]["rates"][0]["false_rejects"] and not found["flat"]["rates"][0]["false_rejects"]
    assert all(rates["false_accepts"][0] <= min(rates["false_accepts"][1], 0.01) for rates in found["flat"]["rates"])
    assert api.load_verifier("flat.model").familiar
    assert "at least 15" in refused("adapt", "model", "place/100", "new")
    soundfile.write("flat/silent.wav", np.zeros(8000), 8000)
    assert "silent.wav" in refused("adapt", "model", "flat", "new")


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize(("people", "takes"), [(1, 32), (4, 2), (6, 6)])
def test_many_files_of_few_people_are_refused(systems, take, people, takes, labelled):
    files = [take(100 + number % people, number // people % takes) for number in range(32)]
    if people == 1:
        files = [(part, 8000) for part in np.array_split(take(100, 0, 200)[0], 32)]
    labels = [str(number % 16) for number in range(32)] if labelled and 16 % people == 0 else None
    with pytest.raises(api.DellkError, match=r"sound like .* at least 15"):
        api.adapt(systems["cosine"], files, labels)


def test_only_an_accept_is_true(adapted, take):
    speaker = adapted.enroll([take(200, 0, 24), take(200, 1, 24)])
    target, impostor = adapted.embed(take(200, 2, 24)), adapted.embed(take(201, 3, 24))
    unadapted = replace(adapted, familiar=False)
    verdicts = [adapted.verify(speaker, target), adapted.verify(speaker, impostor), unadapted.verify(speaker, target)]
    assert [(v.decision, bool(v)) for v in verdicts] == [("accept", True), ("reject", False), ("undecided", False)]
    with api.Gallery("g", adapted) as gallery:
        gallery.enroll("Ann", [take(200, 0, 24), take(200, 1, 24)])
        assert gallery.identify(target) and not gallery.identify(impostor)


def test_the_default_rate_can_be_stated_and_the_threshold_can_be_seen(files):
    words = ("adapted", "0-0.wav", "0-1.wav")
    default = json.loads(dellk("compare", "--json", *words).stdout)
    assert json.loads(dellk("compare", "--json", "--false-accepts", FALSE_ACCEPTS, *words).stdout) == default
    assert f"{default['threshold']:.2f}" in dellk("compare", *words).stderr
    dellk("enroll", "--name", "Ann", "adapted", "0-0.wav", "g")
    assert f"{default['threshold']:.2f}" in dellk("identify", "adapted", "g", "0-1.wav").stderr


def test_compare_prints_what_verify_prints_and_the_api_takes_paths(files, adapted):
    dellk("enroll", "adapted", "0-0.wav", "ann")
    for test in ("0-1.wav", "1-1.wav"):
        printed = dellk("verify", "adapted", "ann", test).stdout
        assert dellk("compare", "adapted", "0-0.wav", test).stdout == printed
        assert adapted.compare(Path("0-0.wav"), test).score == pytest.approx(float(printed.split()[0]), abs=0.02)
    with pytest.raises(api.DellkError, match="a list"):
        adapted.enroll("0-0.wav")


def test_strangers_who_share_a_new_microphone_do_not_pass(take):
    """This model has no channel compensation, so it takes a microphone for a voice."""
    front_end = api.FrontEnd(finish=api.FinishSettings(rasta_pole=0, delta_order=0, cmvn="none"))
    features = [front_end(*take(speaker, number)) for speaker in range(30) for number in range(2)]
    ubm = api.train_ubm(np.vstack(features), api.UbmSettings(num_gauss=32, min_frames=20_000))
    extractor = api.Supervectors(ubm, api.KernelSettings(kernel="gsv"))
    centring = api.Projection(extractor.extract(features).mean(axis=0))
    verifier = api.Verifier.of([api.Subsystem.of([front_end, extractor, centring, api.Cosine()])], api.Fusion([1.0]))
    labels = [speaker for speaker in range(100, 124) for _ in range(2)]
    files = [take(speaker, number % 2) for number, speaker in enumerate(labels)]
    verifier = api.adapt(verifier, files, list(map(str, labels))).verifier

    def elsewhere(samples, rate):
        return lfilter([1], [1, -1.3, 0.7], samples).astype("f4") / 10, rate

    sides = [[elsewhere(*take(speaker, number)) for speaker in range(200, 212)] for number in (0, 1)]
    impostors = ~np.eye(12, dtype=bool)
    unguarded = replace(verifier, calibration=replace(verifier.calibration, domain=None))
    passed = [
        np.mean(decisions(model, [[audio] for audio in sides[0]], sides[1])[impostors] == "accept")
        for model in (unguarded, verifier)
    ]
    assert passed[0] > 0.15 and passed[1] <= 0.02
