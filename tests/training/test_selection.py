import numpy as np
import pytest

from dellk.scoring.curve import cllr
from dellk.training import selection
from dellk.training.back_ends import BackEnd
from dellk.training.cross_validation import Candidate
from dellk.training.selection import HeldOutTrials, choose, cost, ensemble, finalists

COUNT = 12_000


@pytest.fixture
def trials(random):
    speakers = random.integers(90, size=COUNT)
    return HeldOutTrials(
        random.random(COUNT) < 0.3, speakers, speakers % 3, {"test_seconds": random.normal(size=COUNT)}
    )


def candidate(name, scores, rank=0):
    return Candidate(name, BackEnd("cosine", rank), scores, 10)


def test_independent_evidence_is_fused_and_noise_is_left_out_within_the_size(trials, random, monkeypatch):
    """Each useful system alone has the log-likelihood ratio 2 (x - 1), and their sum is the best there is."""
    first, second = 2 * trials.is_target + random.standard_normal((2, COUNT))
    systems = {"first": first, "second": 100 * second, "noise": random.standard_normal(COUNT)}
    candidates = [candidate(name, scores) for name, scores in systems.items()]
    system, _, _ = choose({"extractors": candidates}, trials)
    assert sorted(member.extractor for member in system.members) == ["first", "second"]
    fused = system.fusion([member.scores for member in system.members], trials.measures)
    assert cllr(fused, trials.is_target) < cllr(2 * (first + second - 2), trials.is_target) + 0.002
    monkeypatch.setattr(selection, "_MAX_BYTES", 15)
    assert len(ensemble(candidates, trials)) == 1


def test_a_network_stands_alone_unless_the_folds_show_a_gain(trials, random):
    network = 4 * trials.is_target + random.standard_normal(COUNT)
    noisy_copies = [candidate(f"copy{n}", network + random.standard_normal(COUNT)) for n in range(4)]
    parts = {"network": [candidate("network", network)], "extractors": noisy_copies}
    system, design, _ = choose(parts, trials)
    assert (design.parts, design.has_quality, len(system.members)) == (("network",), False, 1)
    parts["extractors"].append(candidate("other", 2 * trials.is_target + random.standard_normal(COUNT)))
    assert "other" in [member.extractor for member in choose(parts, trials)[0].members]


def test_a_gain_that_rests_on_one_speaker_is_noise(trials, random):
    network = 3 * trials.is_target + random.standard_normal(COUNT)
    is_odd = (trials.speakers == 0) & trials.is_target
    parts = {"network": [candidate("network", network - 6 * is_odd)]}
    parts["extractors"] = [candidate("other", 6 * is_odd + 0.1 * random.standard_normal(COUNT))]
    assert choose(parts, trials)[1].parts == ("network",)


def test_a_quality_measure_that_shifts_the_scores_is_taken_out(trials, random):
    scores = 2 * trials.is_target + random.standard_normal(COUNT) + trials.measures["test_seconds"]
    fusion = choose({"network": [candidate("network", scores)]}, trials)[0].fusion
    assert (fusion.weights[0], fusion.quality["test_seconds"][0]) == pytest.approx((2, -2), abs=0.12)


def test_extractors_of_one_kind_take_the_back_end_that_is_best_for_their_sum(trials, random):
    """Rank 0 leaves a nuisance that all share. Rank 80 removes it, at the price of more noise in each."""
    nuisance, candidates = random.standard_normal(COUNT), []
    for name in "abcd":
        for rank, noise in ((0, nuisance), (80, 1.4 * random.standard_normal(COUNT))):
            candidates.append(candidate(f"{name}_gsv", noise + 3 * trials.is_target, rank))
    assert min(candidates, key=lambda each: cost(each.scores, trials.is_target)).back_end.size == 0
    assert [each.back_end.size for each in finalists(candidates, trials.is_target)] == [80] * 4


def test_trials_are_scored_the_same_in_blocks_of_any_size(random, monkeypatch):
    from dellk.backend.cosine import Cosine
    from dellk.training import vectors
    from dellk.training.back_ends import Fitted

    table = {f"u{n}": random.standard_normal(5).astype("f4") for n in range(30)}
    keys = list(table)
    enrolments = [keys[n : n + 1 + n % 3] for n in range(12)]
    sides = vectors.TrialSides(enrolments, keys[14:], random.integers(12, size=80), random.integers(16, size=80))
    means = np.array([np.mean([table[key] for key in enrolments[model]], axis=0) for model in sides.models])
    tests = np.array([table[keys[14 + test]] for test in sides.tests])
    expected = np.vecdot(means, tests) / np.linalg.norm(means, axis=1) / np.linalg.norm(tests, axis=1)
    for block in (3, 2000):
        monkeypatch.setattr(vectors, "_BLOCK", block)
        found = sides.scores(lambda names: np.array([table[name] for name in names]), Fitted([], Cosine(), None))
        assert found == pytest.approx(expected, abs=1e-5)
