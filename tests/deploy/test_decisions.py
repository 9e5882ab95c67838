"""Three answers, calibration by the trial, and adaptation."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import oaconvolve

import dellk as api
from dellk.scoring.trial_calibration import Trials, train_trial_calibration
from support import dellk, refused, sh, write


def decisions(verifier, enrolments, tests):
    """(enrolments, tests)."""
    speakers, heard = list(map(verifier.enroll, enrolments)), list(map(verifier.hear, tests))
    return np.array([[verifier.verify(speaker, test).decision for test in heard] for speaker in speakers])


def drawn_trials(random, longest, shift=0.0):
    """Unit Gaussians. Targets lie d above impostors, who themselves rise with the files and with a place's `shift`."""
    sizes = np.exp(random.uniform(0, np.log([longest, 12, longest]), (60_000, 3)))
    sizes[:, 1] = sizes[:, 1].round()
    speakers = random.integers(200, size=(len(sizes), 2))
    speakers[::4, 1] = speakers[::4, 0]
    d = 7 * np.sqrt(sizes[:, 0] / (sizes[:, 0] + 14) * sizes[:, 2] / (sizes[:, 2] + 14))
    noise = random.standard_normal(len(sizes)) + d * (speakers[:, 0] == speakers[:, 1])
    return Trials(noise + 2 * (1 - 1 / sizes[:, 1]) + shift * d, sizes, speakers), d * noise - d**2 / 2


def passing(calibration, trials, rate):
    impostors = trials[~trials.is_target]
    llrs = calibration.llr(impostors.scores, impostors.sizes)
    return np.mean(llrs >= calibration.threshold(impostors.sizes, rate))


def test_a_calibration_finds_the_true_ratios_and_rates_of_every_size(random):
    calibration = train_trial_calibration(drawn_trials(random, 40)[0])
    trials, truth = drawn_trials(random, 40)
    ratios = (
        calibration.llr(trials.scores, trials.sizes),
        api.train_fusion([trials.scores], trials.is_target)([trials.scores]),
    )
    error, error_without_sizes = (np.abs(own - truth)[np.abs(truth) < 5].mean() for own in ratios)
    assert error < min(0.4, error_without_sizes / 2)
    for rows in (trials.sizes[:, 1] == 1, trials.sizes[:, 1] > 8, trials.sizes[:, 2] < 2, trials.sizes[:, 2] > 20):
        assert 0.002 < passing(calibration, trials[rows], 0.01) < 0.013  # it is an upper bound


def test_a_place_that_was_measured_on_short_trials_is_safe_on_long_ones(random):
    origin = train_trial_calibration(drawn_trials(random, 60)[0])
    local = train_trial_calibration(drawn_trials(random, 3, shift=0.5)[0], origin=origin)
    trials = drawn_trials(random, 60, shift=0.5)[0]
    long = trials[trials.sizes[:, [0, 2]].min(axis=1) > 20]
    assert passing(origin, long, 0.005) > 0.2 and passing(local, long, 0.005) < 0.02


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
    assert 20 <= adaptation.speakers <= 30 and not any(rates.false_rejects for rates in adaptation.rates)
    enrolments = [[take(speaker, number, 24) for number in range(2)] for speaker in new]
    found = decisions(adaptation.verifier, enrolments, [take(speaker, 4, 24) for speaker in new]) == "accept"
    assert found.diagonal().sum() >= 7 and found.sum() - found.diagonal().sum() <= 3


@pytest.mark.parametrize("place", ["room", "noise"])
def test_nobody_passes_in_a_room_or_noise_that_the_model_does_not_know(adapted, take, random, place):
    response = np.append(1, 0.05 * random.standard_normal(4000) * 1e-3 ** np.linspace(0, 1, 4000))

    def there(samples, rate):
        noisy = samples + 0.5 * samples.std() * random.standard_normal(len(samples))
        return oaconvolve(samples, response) if place == "room" else noisy, rate

    new = range(200, 206)
    found = decisions(adapted, [[there(*take(s, 0, 24))] for s in new], [there(*take(s, 1, 24)) for s in new])
    assert "accept" not in found and "undecided" in found


def test_a_model_accepts_only_with_evidence_or_the_users_word(files):
    dellk("enroll", "exported", "0-0.wav", "0-1.wav", "ann")

    def verify(*words):
        done = sh(f"dellk verify --exit-status --json {' '.join(words)}", check=False)
        return done.returncode, json.loads(done.stdout)

    status, verdict = verify("exported ann 0-2.wav")
    assert (status, verdict["decision"], verdict["accepted"]) == (4, "undecided", False) and "adapt" in verdict[
        "reason"
    ]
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
    own = verifier.subsystems[0]
    if scorer == "svm":
        without = replace(own, scorer=api.Svm(own.scorer.vectors[1:], own.scorer.nap))
    else:
        without = replace(own, normaliser=api.Normaliser(own.normaliser.cohort[1:], own.normaliser.cohort[1:]))
    cut = (np.round(samples[rate:] * 500) / 700).astype("f4"), rate
    scores = [
        one.verify(one.enroll([cut]), take(0, 0), threshold=0).score
        for one in (verifier, replace(verifier, subsystems=[without]))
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


def test_many_recordings_of_few_people_are_not_enough(systems, take):
    with pytest.raises(api.DellkError, match="at least 15"):
        api.adapt(systems["cosine"], [take(speaker, number) for speaker in range(100, 106) for number in range(4)])
