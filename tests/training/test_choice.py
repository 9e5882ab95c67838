from dellk.scoring.curve import cllr
from dellk.training.choice import Candidate, choose_fusion, cost, finalists
from dellk.training.tryouts import BackEnd


def test_independent_evidence_is_fused_and_noise_is_left_out_within_the_size(random):
    """Each useful system alone has the log-likelihood ratio 2 (x - 1), and their sum is the best there is."""
    is_target = random.random(20_000) < 0.3
    first, second = 2 * is_target + random.standard_normal((2, 20_000))
    systems = {"first": first, "second": 100 * second, "noise": random.standard_normal(20_000)}
    candidates = [
        Candidate(name, BackEnd("cosine", 0, False, 0), scores, cost(scores, is_target), 10)
        for name, scores in systems.items()
    ]
    members, fusion = choose_fusion(candidates, is_target, 100)
    assert sorted(one.extractor for one in members) == ["first", "second"]
    assert cllr(fusion(one.scores for one in members), is_target) < cllr(2 * (first + second - 2), is_target) + 0.002
    assert len(choose_fusion(candidates, is_target, 15)[0]) == 1


def test_extractors_of_one_kind_take_the_back_end_that_is_best_for_their_sum(random):
    """Rank 0 leaves a nuisance that all share. Rank 80 removes it, at the price of more noise in each."""
    is_target = random.random(5000) < 0.3
    nuisance, candidates = random.standard_normal(5000), []
    for name in "abcd":
        for rank, scores in ((0, nuisance), (80, 1.4 * random.standard_normal(5000))):
            scores = scores + 3 * is_target
            candidates.append(
                Candidate(name, BackEnd("cosine", rank, False, 0), scores, cost(scores, is_target), 1, "gsv")
            )
    assert min(candidates, key=lambda one: one.cost).back_end.size == 0
    assert [one.back_end.size for one in finalists(candidates, is_target)] == [80] * 4
