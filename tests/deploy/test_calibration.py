"""The calibration of decisions, on simulated scores with speaker effects, and its migration."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

import dellk as api
from dellk.deploy.adaptation import held_out_rates
from dellk.deploy.calibration import Calibration, ScoredTrials, Side
from dellk.deploy.cohort import cohort_of
from dellk.deploy.decision import DEFAULT_THRESHOLD, threshold_for
from dellk.deploy.domain import MAX_NOVELTY, Domain
from dellk.deploy.measures import ACOUSTICS, DIRECTION, SECONDS
from dellk.io.store.container import open_container, write_container
from support import ROOT

fit = Calibration(api.Fusion([])).refitted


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
    levels = random.uniform(0, 3, (2, count))
    scores = random.standard_normal(count) + d * (likeness + shift) + np.log(durations[:, 1]) + levels.min(axis=0)
    ones = np.ones(count)
    sides = Side(durations[:, 0], durations[:, 1], ones, levels[0]), Side(durations[:, 2], ones, ones, levels[1])
    return ScoredTrials(scores, *sides, pairs, np.zeros(count, bool))


def ratios(calibration, trials):
    return calibration.llr(trials.scores, trials.enrolled, trials.tested)


def shorter_side(trials):
    return np.minimum(trials.enrolled.seconds, trials.tested.seconds)


@pytest.mark.parametrize("rate", [0.05, 0.005, 1e-6])
def test_the_threshold_is_the_lowest_that_keeps_the_rate_for_any_gaussian_system(rate):
    variances = np.geomspace(0.01, 1000, 5000)
    assert norm.sf(threshold_for(rate), -variances / 2, np.sqrt(variances)).max() == pytest.approx(rate, rel=1e-4)


@pytest.mark.parametrize("rate", [0.05, 0.005, 0.001])
def test_new_impostors_pass_at_up_to_the_rate_that_was_asked_for(random, rate):
    calibration, trials = fit(drawn_trials(random, 100)), drawn_trials(random, 400, count=200_000)
    assert rate / 3 < np.mean(ratios(calibration, trials[~trials.is_target]) >= threshold_for(rate)) < 1.2 * rate


def test_no_duration_or_level_breaks_the_promise_and_long_targets_pass(random):
    calibration, trials = fit(drawn_trials(random, 30)), drawn_trials(random, 400, count=200_000)
    files, shorter, level = trials.enrolled.files, shorter_side(trials), trials.tested.level
    for rows in (files == 1, files > 8, shorter < 2, shorter > 20, np.minimum(level, trials.enrolled.level) > 2):
        assert calibration.accepts(trials[rows & ~trials.is_target]).mean() < 0.02
    assert calibration.accepts(trials[(shorter > 20) & trials.is_target]).mean() > 0.9


def test_a_built_in_calibration_follows_impostors_who_score_higher_and_never_those_who_score_lower(random):
    built_in, trials = fit(drawn_trials(random, 100)), drawn_trials(random, 400, count=100_000, shift=0.5)
    hard, easy = (built_in.made_safe_for(drawn_trials(random, 30, shift=shift)) for shift in (0.5, -0.5))
    impostors = trials[~trials.is_target]
    assert built_in.accepts(impostors).mean() > 0.1 and hard.accepts(impostors).mean() < 0.01
    assert easy.regression == built_in.regression


def test_the_reported_rates_are_those_of_speakers_whom_the_calibration_did_not_see(random):
    reported, true, covered = [], [], 0
    new = drawn_trials(random, 400, count=100_000)
    short = new[(shorter_side(new) < 5) & ~new.is_target]
    for _ in range(5):
        trials = drawn_trials(random, 20, count=6000)
        rate, upper = held_out_rates(trials, fit, True)[0].false_accepts
        reported.append(rate)
        true.append(fit(trials).accepts(short).mean())
        covered += true[-1] <= upper
    assert covered == 5 and 0.5 < np.mean(reported) / np.mean(true) < 2


def test_no_centre_of_a_cohort_is_one_persons_voice(random):
    speakers, conditions = np.arange(800) // 20, np.arange(800) % 4
    voices, faults = random.standard_normal((2, 40, 300)) / 300**0.5
    directions = voices[speakers] + 2 * faults[conditions] * (conditions > 0)[:, None]
    cohort = cohort_of(directions, speakers)
    assert (cohort @ (voices / np.linalg.norm(voices, axis=1, keepdims=True)).T).max() < 0.85
    assert ((cohort @ faults[1:4].T).max(axis=0) > 0.8).all()


def test_a_domain_finds_a_known_fault_that_hardly_changes_the_distance(random):
    def files(count, shift=0.0):
        measures = np.zeros((count, DIRECTION.start))
        measures[:, SECONDS], measures[:, ACOUSTICS] = random.uniform(2, 8, count), random.standard_normal((count, 56))
        measures[:, ACOUSTICS.start] += shift
        return measures

    domain = Domain.fit(np.vstack([files(400), files(100, 5)]), np.arange(500) % 40, np.arange(500) >= 400)
    unaware = replace(domain, faults=domain.faults[:0])
    usual, faulty, missed = (
        np.mean([known.novelty(row[None]) > MAX_NOVELTY for row in files(200, shift)])
        for known, shift in ((domain, 0), (domain, 5.5), (unaware, 5.5))
    )
    assert usual < 0.02 and faulty > 0.8 and missed < 0.4


def test_labels_that_contradict_the_scores_are_refused(random):
    trials = drawn_trials(random, 30)
    with pytest.raises(api.DellkError, match="speaker labels"):
        fit(replace(trials, scores=-trials.scores))


# The calibration of a model that 0.2.0 trained on libri8k, and the scores from which 0.2.0 accepted with it.
VERSION_2 = json.loads("""{"calibration": {
    "impostor_mean": [-4.469, -1.215, -1.234, 10.313, 1.385, -6.966, -1.929],
    "impostor_log_scale": [0.468, 0.125, 0.122, 1.821, 0.084, -0.279, -0.01],
    "separation": [2.933, 4.344, 4.452, 8.594, -0.124, -0.784, -0.872], "ratio": [0.586, 0.488, -0.259, -0.784],
    "tail": [1.82, 0.471], "least": [0.8, 1, 0.8], "most": [46.2, 12, 44.7], "knows_targets": true, "origin": null},
    "sound": {"lines": [[3.42, 6.2], [17.28, 36.73]], "deviations": [2.87, 5.62], "seconds": [0.37, 50.36]}}""")
THRESHOLDS = {(2, 1, 2): 0.94, (6, 1, 6): -0.01, (25, 1, 3): -0.62, (25, 1, 17): 0.63, (45, 12, 40): -0.18}


@pytest.fixture
def version_2():
    with open_container(str(ROOT / "tests/fixtures/v2/model")) as stored:
        write_container("model", replace(stored, header=stored.header | {"evidence": VERSION_2, "familiar": True}))
    return api.load_verifier("model")


@pytest.mark.parametrize(("durations", "score"), THRESHOLDS.items())
def test_a_version_2_calibration_gets_one_threshold_that_is_safe_at_every_duration(version_2, durations, score):
    sides = Side(*durations[:2]), Side(durations[2])
    below, above = version_2.calibration.llr(np.array([score - 0.2, max(THRESHOLDS.values()) + 0.6]), *sides)
    assert below < DEFAULT_THRESHOLD < above


def test_a_version_2_model_keeps_its_caution_in_a_room(version_2):
    api.save_verifier("again", version_2)

    def measures(decay, lulls):
        row = np.zeros(DIRECTION.start)
        row[SECONDS], row[ACOUSTICS][:2] = 8, (decay, lulls)
        return [row]

    for verifier in (version_2, api.load_verifier("again")):
        usual, room, unknown = (verifier.side(measures(*values)) for values in ((19.5, 41), (11, 30), (0, 0)))
        assert verifier.familiar and verifier.calibration.adapted and verifier.calibration.is_in_domain(usual, usual)
        assert not verifier.calibration.is_in_domain(room, room) and not verifier.calibration.is_in_domain(
            unknown, room
        )


@pytest.mark.parametrize(("enrolled", "files", "tested"), [(2, 1, 2), (6, 1, 6), (20, 3, 4)])
def test_a_version_3_calibration_keeps_the_score_from_which_it_accepted(enrolled, files, tested):
    path = ROOT / "tests/fixtures/calibrated_0.3.0/model"
    with open_container(str(path)) as stored:
        old = stored.header["calibration"]
    first, second = (np.sqrt(seconds / (seconds + 10)) for seconds in (enrolled, tested))
    measures = {"enrolment": first, "test": second, "both": first * second, "files": np.log(files)}
    score = api.Fusion(**old["impostors"])([], measures | {"files_test": np.log(files) * second}) + old["quantiles"][1]
    ratio = api.load_verifier(path).calibration.llr(score, Side(enrolled, files), Side(tested))
    assert ratio == pytest.approx(DEFAULT_THRESHOLD, abs=0.3)
