from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import dellk
from dellk.backend.cosine import Cosine
from dellk.deploy.subsystem import Subsystem
from dellk.scoring.curve import cllr
from dellk.training import selection, vectors
from dellk.training.back_ends import train_soft_nap
from dellk.training.cross_validation import Candidate
from dellk.training.selection import HeldOutTrials, fuse
from dellk.training.systems import _select
from support import write

COUNT = 12_000


@pytest.fixture
def trials(random):
    speakers = random.integers(90, size=COUNT)
    return HeldOutTrials(random.random(COUNT) < 0.3, speakers, speakers % 3, {"durations": random.normal(size=COUNT)})


def candidate(name, scores):
    return Candidate(SimpleNamespace(extractor=name), [], scores, 10)


def names(system):
    return [member.design.extractor for member in system.members]


def test_independent_evidence_is_fused_and_noise_is_left_out_within_the_size(trials, random, monkeypatch):
    """Each useful system alone has the log-likelihood ratio 2 (x - 1), and their sum is the best there is."""
    first, second = 2 * trials.is_target + random.standard_normal((2, COUNT))
    systems = {"first": first, "noise": random.standard_normal(COUNT), "second": 100 * second}
    candidates = [candidate(name, scores) for name, scores in systems.items()]
    system = fuse([candidates], trials)
    fused = system.fusion([member.scores for member in system.members], trials.measures)
    assert cllr(fused, trials.is_target) < cllr(2 * (first + second - 2), trials.is_target) + 0.002
    monkeypatch.setattr(selection, "_MAX_DIMENSIONS", 25)
    assert names(fuse([candidates], trials)) == ["first", "second"]


def test_a_fold_is_judged_by_weights_that_it_did_not_set(trials, random):
    system = fuse([[candidate("any", 2 * trials.is_target + random.standard_normal(COUNT))]], trials)
    held = trials.folds == 0
    relabelled = fuse([system.members], replace(trials, is_target=trials.is_target ^ held))
    assert np.array_equal(relabelled.llrs[held], system.llrs[held])
    assert not np.allclose(relabelled.llrs[~held], system.llrs[~held])


def test_a_network_stands_alone_unless_the_folds_show_a_gain(trials, random):
    scores = 4 * trials.is_target + random.standard_normal(COUNT)
    kinds = ["network", "network", "copy_gsv", "copy_eslr"]
    candidates = [candidate(name, scores + min(n, 1) * random.standard_normal(COUNT)) for n, name in enumerate(kinds)]
    systems, _ = _select(candidates, trials)
    assert (systems["best"].members, systems["best"].fusion.quality) == (candidates[:1], {})
    assert names(systems["discrete"]) == ["copy_eslr"]
    candidates.append(candidate("other", 2 * trials.is_target + random.standard_normal(COUNT)))
    assert "other" in names(_select(candidates, trials)[0]["best"])


def test_a_gain_that_rests_on_one_speaker_is_noise(trials, random):
    scores = 3 * trials.is_target + random.standard_normal(COUNT)
    is_odd = (trials.speakers == 0) & trials.is_target
    network = [candidate("network", scores - 6 * is_odd), candidate("network", random.standard_normal(COUNT))]
    other = candidate("other", 6 * is_odd + 0.1 * random.standard_normal(COUNT))
    assert _select([*network, other], trials)[0]["best"].members == network[:1]


def test_a_quality_measure_that_shifts_the_scores_is_taken_out(trials, random):
    scores = 2 * trials.is_target + random.standard_normal(COUNT) + trials.measures["durations"]
    fusion = fuse([[candidate("any", scores)]], trials).fusion
    assert (fusion.weights[0], fusion.quality["durations"][0]) == pytest.approx((2, -2), abs=0.12)


def test_soft_nap_levels_the_strongest_directions_and_leaves_the_others(random):
    """Of 8 dimensions it may use 4, so the fourth largest spread is the level."""
    spreads, speakers = np.array([20, 10, 5, 2, 1, 0.5, 0.5, 0.5]), np.arange(4000) % 40
    noise = spreads * random.standard_normal((4000, 8))
    table = (noise + 9 * random.standard_normal((40, 8))[speakers]).astype("f4")
    for rank, left in ((160, [2, 2, 2, 2, 1, 0.5, 0.5, 0.5]), (1, [2, *spreads[1:]]), (0, spreads)):
        nap = train_soft_nap(table.copy(), list(map(str, speakers)), rank)
        assert nap(noise).std(axis=0) == pytest.approx(left, rel=0.1)


def test_trials_are_scored_the_same_in_blocks_of_any_size_and_without_silent_utterances(random, monkeypatch):
    table = {f"u{n}": random.standard_normal(5).astype("f4") for n in range(30)}
    enrolments = {f"m{n}": [f"u{3 * n + k}" for k in range(1 + n % 3)] for n in range(6)}
    pairs = [(model, f"u{n}") for model in enrolments for n in range(18, 30)]
    write("enroll/utt2spk", "".join(f"{key} {model}\n" for model, keys in enrolments.items() for key in keys))
    write("test/utt2spk", "".join(f"u{n} someone\n" for n in range(18, 30)))
    write("trials", "".join(f"{m} {t} {'target' if t == 'u18' else 'nontarget'}\n" for m, t in pairs))
    silent = {"u0", "u3", "u29"}
    dellk.write_table("vectors.ark", table.items())
    dellk.write_table("seconds.ark", [(key, np.array([0 if key in silent else 2], "f4")) for key in table])
    pairs = [(model, test) for model, test in pairs if model != "m0" and test != "u29"]
    heard = [[table[key] for key in enrolments[model] if key not in silent] for model, _ in pairs]
    means, tests = np.array([np.mean(rows, axis=0) for rows in heard]), np.array([table[test] for _, test in pairs])
    expected = np.vecdot(means, tests) / np.linalg.norm(means, axis=1) / np.linalg.norm(tests, axis=1)

    sides = vectors.TrialSides(".", {"duration": "seconds.ark"})
    assert list(zip(sides.models.ids(), sides.tests.ids(), strict=True)) == pairs
    assert np.exp(sides.measures["durations"]) == pytest.approx([4 * len(rows) for rows in heard])
    for block in (3, 2000):
        monkeypatch.setattr(vectors, "_BLOCK", block)
        found = sides.scores(Subsystem(None, None, [], Cosine()), vectors.entries_of("vectors.ark"))
        assert found == pytest.approx(expected, abs=1e-5)
