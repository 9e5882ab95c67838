"""The calibration of decisions, on simulated scores with speaker effects, and its migration."""

import json
from dataclasses import replace

import numpy as np
import pytest

import dellk as api
from dellk.deploy import version2
from dellk.deploy.adaptation import held_out_rates
from dellk.deploy.calibration import Calibration, ScoredTrials
from dellk.deploy.files import load_evidence
from dellk.deploy.measures import ACOUSTICS, bare_measures
from dellk.io.store.container import Container, open_container, write_container
from dellk.scoring.calibration import Quality
from support import ROOT


def drawn_trials(random, speakers, longest=40, count=30_000, shift=0.0):
    """Targets lie d above impostors. Some pairs of speakers are alike, and a domain's `shift` raises every pair."""
    durations = np.exp(random.uniform(0, np.log([longest, 12, longest]), (count, 3)))
    durations[:, 1] = durations[:, 1].round()
    pairs = random.integers(speakers, size=(count, 2))
    pairs[::8, 1] = pairs[::8, 0]
    voices = random.standard_normal((speakers, 100))
    voices /= np.linalg.norm(voices, axis=1, keepdims=True)
    d = 10 * np.sqrt(np.prod(durations[:, [0, 2]] / (durations[:, [0, 2]] + 14), axis=1))
    likeness = np.sum(voices[pairs[:, 0]] * voices[pairs[:, 1]], axis=1)
    return ScoredTrials(
        random.standard_normal(count) + d * (likeness + shift) + np.log(durations[:, 1]), durations, pairs
    )


def passing(calibration, trials, rate=0.005):
    return np.mean(calibration.llr(trials.scores, *trials.sides) >= calibration.threshold(*trials.sides, rate))


@pytest.mark.parametrize("rate", [0.05, 0.005, 0.001])
def test_new_impostors_pass_at_about_the_rate_that_was_asked_for(random, rate):
    calibration, trials = Calibration.fit(drawn_trials(random, 100)), drawn_trials(random, 400, count=200_000)
    assert rate / 3 < passing(calibration, trials[~trials.is_target], rate) < 1.2 * rate


def test_no_duration_breaks_the_promise_and_long_targets_pass(random):
    calibration, trials = Calibration.fit(drawn_trials(random, 30)), drawn_trials(random, 400, count=200_000)
    files, shorter = trials.durations[:, 1], trials.durations[:, [0, 2]].min(axis=1)
    for rows in (files == 1, files > 8, shorter < 2, shorter > 20):
        assert passing(calibration, trials[rows & ~trials.is_target]) < 0.02
    assert passing(calibration, trials[(shorter > 20) & trials.is_target]) > 0.9


def test_a_domain_that_was_measured_on_short_trials_is_safe_on_long_ones(random):
    origin = Calibration.fit(drawn_trials(random, 100))
    adapted = Calibration.fit(drawn_trials(random, 30, longest=20, shift=0.5)).after(origin)
    trials = drawn_trials(random, 400, count=100_000, shift=0.5)
    long = trials[(trials.durations[:, [0, 2]].min(axis=1) > 22) & ~trials.is_target]
    assert passing(origin, long) > 0.1 and passing(adapted, long) < 0.02


def test_adapting_on_speakers_whom_the_model_finds_easy_does_not_lower_its_threshold(random):
    origin, easy = Calibration.fit(drawn_trials(random, 100)), Calibration.fit(drawn_trials(random, 30, shift=-0.5))
    trials = drawn_trials(random, 400)
    impostors = trials[~trials.is_target]
    assert passing(easy, impostors) > 0.03 and passing(easy.after(origin), impostors) < 0.006


def test_the_reported_rates_are_those_of_speakers_whom_the_threshold_did_not_see(random):
    reported, true, covered = [], [], 0
    new = drawn_trials(random, 400, count=100_000)
    short = new[(new.durations[:, [0, 2]].min(axis=1) < 5) & ~new.is_target]
    for _ in range(5):
        trials = drawn_trials(random, 20, count=6000)
        rate, upper = held_out_rates(trials, None, True)[0].false_accepts
        reported.append(rate)
        true.append(passing(Calibration.fit(trials), short))
        covered += true[-1] <= upper
    assert covered == 5 and 0.5 < np.mean(reported) / np.mean(true) < 2


def test_labels_that_contradict_the_scores_are_refused(random):
    trials = drawn_trials(random, 30)
    with pytest.raises(api.DellkError, match="speaker labels"):
        Calibration.fit(replace(trials, scores=-trials.scores))


# The calibration of a model that 0.2.0 trained on libri8k, and the scores from which 0.2.0 accepted with it.
VERSION_2 = json.loads("""{"calibration": {
    "impostor_mean": [-4.469, -1.215, -1.234, 10.313, 1.385, -6.966, -1.929],
    "impostor_log_scale": [0.468, 0.125, 0.122, 1.821, 0.084, -0.279, -0.01],
    "separation": [2.933, 4.344, 4.452, 8.594, -0.124, -0.784, -0.872], "ratio": [0.586, 0.488, -0.259, -0.784],
    "tail": [1.82, 0.471], "least": [0.8, 1, 0.8], "most": [46.2, 12, 44.7], "knows_targets": true, "origin": null},
    "sound": {"lines": [[3.42, 6.2], [17.28, 36.73]], "deviations": [2.87, 5.62], "seconds": [0.37, 50.36]}}""")
THRESHOLDS = {(2, 1, 2): 0.94, (6, 1, 6): -0.01, (25, 1, 3): -0.62, (25, 1, 17): 0.63, (45, 12, 40): -0.18}


@pytest.mark.parametrize(("durations", "score"), THRESHOLDS.items())
def test_a_version_2_calibration_keeps_its_thresholds(durations, score):
    calibration = version2.upgraded_calibration(VERSION_2)
    sides = Quality(*durations[:2]), Quality(durations[2])
    below, above = calibration.llr(np.array([score - 0.2, score + 0.2]), *sides)
    assert below < calibration.threshold(*sides) < above


def test_version_2_models_and_experiments_keep_their_calibration_and_their_caution_in_a_room():
    with open_container(str(ROOT / "tests/fixtures/v2/model")) as stored:
        header = stored.header | {"evidence": VERSION_2}
        write_container("model", replace(stored, header=header | {"familiar": True}))
    write_container(
        "evidence", Container("evidence", {"model_id": header["id"], **header, "format": "dellk-evidence"}, {})
    )
    verifier = api.load_verifier("model")
    api.save_verifier("again", verifier)
    assert verifier.familiar and verifier.calibration.adapted

    def measures(decay, lulls):
        row = bare_measures(8.0)
        row[ACOUSTICS][:2] = decay, lulls
        return row[None]

    for calibration in (
        verifier.calibration,
        api.load_verifier("again").calibration,
        load_evidence("evidence", verifier),
    ):
        assert calibration.trend == version2.upgraded_calibration(VERSION_2).trend
        usual, room = measures(19.5, 41), measures(11, 30)
        assert calibration.margin(usual, usual) == 0 and calibration.margin(room, room) > 20
        assert calibration.margin(bare_measures(8.0)[None], room) > 20
    assert load_evidence("evidence", replace(verifier, id="another")) is None
