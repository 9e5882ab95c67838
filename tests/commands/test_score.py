import numpy as np
import pytest
from hypothesis import strategies as st

from dellk.io.kaldi.table_writer import write_table
from support import dellk, refused, scores_in, write

seeds = st.integers(0, 10_000)


@pytest.mark.parametrize("trial_count", [None, 150, 20_000])
def test_scores_are_products_whatever_the_blocks_and_the_density(random, monkeypatch, trial_count):
    monkeypatch.setattr("dellk.trial_scoring.tables._MODEL_BYTES", 4 * 8 * 130)
    monkeypatch.setattr("dellk.trial_scoring.tables._TEST_BYTES", 4 * 8 * 64)
    models, tests = random.standard_normal((300, 9)).astype("f4"), random.standard_normal((200, 8)).astype("f4")
    write_table("models.ark", ((f"m{i}", row) for i, row in enumerate(models)))
    write_table("tests.ark", ((f"t{i}", row) for i, row in enumerate(tests)))
    pairs = [divmod(pair, 200) for pair in random.permutation(60_000)[:trial_count]]
    write("trials", "".join(f"m{m} t{t}\n" for m, t in pairs))
    dellk("score", *(["--trials", "trials"] if trial_count else []), "models.ark", "tests.ark", "scores.txt")
    expected = {(f"m{m}", f"t{t}"): models[m, :-1] @ tests[t] + models[m, -1] for m, t in pairs}
    assert scores_in("scores.txt") == pytest.approx(expected, abs=1e-4)
    assert not trial_count or list(scores_in("scores.txt")) == list(expected)


@pytest.fixture(params=["svm", "cosine", "plda", "gmm-ubm"])
def enrolled(request):
    """models.ark and cohort.ark by each scorer. The tests are in tests.ark, and the cohort's in impostors.ark."""
    if request.param == "gmm-ubm":
        request.getfixturevalue("ubm")
        table, command = request.getfixturevalue("feats"), ["make-models", "ubm"]
    else:
        table, command = request.getfixturevalue("vectors")["test"], ["make-models", request.param]
    if request.param == "svm":
        command = ["train-svm", "background.ark"]
    if request.param == "plda":
        dellk("train-plda", "background.ark", "utt2spk", "plda")
    keys = list(table)
    for name, own in (("enrol", keys[:3]), ("tests", keys[3:6]), ("impostors", keys[6:])):
        write_table(f"{name}.ark", ((key, table[key]) for key in own))
        write(f"{name}.list", "".join(f"{key} {key}\n" for key in own))
    dellk(*command, "enrol.ark", "enrol.list", "models.ark")
    dellk(*command, "impostors.ark", "impostors.list", "cohort.ark")
    write("some", f"{keys[2]} {keys[3]}\n{keys[0]} {keys[5]}\n")
    return keys[:3], keys[3:6], keys[6:]


def raw_scores(models, tests, rows, columns):
    dellk("score", "--overwrite", models, tests, "raw.txt")
    scores = scores_in("raw.txt")
    return np.array([[scores[row, column] for column in columns] for row in rows])


def standardised(scores, others, top):
    """Each row of `scores` by the same row of `others`, where NaN is no score."""
    kept = [np.sort(row[~np.isnan(row)])[-top:] for row in others]
    return np.array([(row - own.mean()) / own.std() for row, own in zip(scores, kept, strict=True)])


@pytest.mark.parametrize("top", [0, 4])
def test_every_normalisation_works_with_every_scorer(enrolled, top):
    models, tests, cohort = enrolled
    raw, on_impostors = (
        raw_scores("models.ark", "tests.ark", models, tests),
        raw_scores("models.ark", "impostors.ark", models, cohort),
    )
    of_cohort = raw_scores("cohort.ark", "tests.ark", cohort, tests)
    among_cohort = raw_scores("cohort.ark", "impostors.ark", cohort, cohort)
    np.fill_diagonal(among_cohort, np.nan)
    z_normed, t_normed = standardised(raw, on_impostors, top), standardised(raw.T, of_cohort.T, top).T
    both = "--cohort cohort.ark --impostors impostors.ark"
    for options, expected in {
        "--cohort cohort.ark": t_normed,
        "--impostors impostors.ark": z_normed,
        both: (t_normed + z_normed) / 2,
        f"{both} --zt": standardised(z_normed.T, standardised(of_cohort, among_cohort, top).T, top).T,
    }.items():
        for trials in ([], ["--trials", "some"]):
            dellk("score", "--top", top, *options.split(), *trials, "models.ark", "tests.ark", "normed.txt")
            found = scores_in("normed.txt")
            assert len(found) == (2 if trials else 9)
            wanted = {(model, test): expected[models.index(model), tests.index(test)] for model, test in found}
            assert found == pytest.approx(wanted, rel=2e-3, abs=2e-3)


def test_vectors_are_scored_against_vectors_only_with_a_scorer(vectors):
    dellk("score", "--scorer", "cosine", "enroll.ark", "test.ark", "scores.txt")
    left, right = vectors["enroll"]["e1-0"], vectors["test"]["t2-3"]
    cosine = left @ right / np.linalg.norm(left) / np.linalg.norm(right)
    assert scores_in("scores.txt")["e1-0", "t2-3"] == pytest.approx(cosine)
    assert "--scorer" in refused("score", "enroll.ark", "test.ark", "other.txt")


def test_models_belong_to_their_scorer_and_transform(vectors):
    dellk("train-plda", "background.ark", "utt2spk", "plda")
    dellk("make-models", "plda", "enroll.ark", "utt2model", "models.ark")
    assert "the scorer differs" in refused("score", "--scorer", "cosine", "models.ark", "test.ark", "scores.txt")
    dellk("train-plda", "--num-em-iters", 1, "background.ark", "utt2spk", "plda")
    assert "has changed since" in refused("score", "models.ark", "test.ark", "scores.txt")
    for rank in (1, 2):
        dellk("train-nap", "--rank", rank, "background.ark", "utt2spk", f"nap{rank}")
        dellk("transform", f"nap{rank}", "test.ark", f"test{rank}.ark")
    assert "the transform differs" in refused("score", "--scorer", "cosine", "test1.ark", "test2.ark", "scores.txt")


def test_too_many_pairs_are_refused_at_once():
    write_table("many.ark", ((f"v{i}", np.ones(1)) for i in range(16_000)))
    assert "over the limit" in refused("score", "--scorer", "cosine", "many.ark", "many.ark", "scores.txt")


@pytest.mark.parametrize("values", [(0.99999999, 0.999999995, 1.0), (1e39, 2e39, 3e39)])
def test_fusion_keeps_the_order_of_close_and_of_huge_scores(values):
    for name in "ab":
        write(name, "".join(f"m t{i} {value!r}\n" for i, value in enumerate(values)))
    dellk("fuse", "a", "b", "fused")
    assert tuple(scores_in("fused").values()) == values


@pytest.mark.parametrize("scorer", ["cosine", "plda"])
def test_pairs_within_one_table_score_as_between_two(vectors, scorer):
    dellk("train-plda", "background.ark", "utt2spk", "plda")
    table = vectors["background"] | {"bad": np.full(40, np.nan, "f4")}
    for name in ("left.ark", "right.ark"):
        write_table(name, table.items())
    keys = list(vectors["background"])
    write("pairs", "".join(f"{a} {b}\n" for a, b in zip([*keys[:30], "bad", "gone"], keys[::-3], strict=False)))
    for tests in ("left.ark", "right.ark"):
        dellk("score", "--skip-failed", "--scorer", scorer, "--trials", "pairs", "left.ark", tests, f"{tests}.txt")
    assert len(scores_in("left.ark.txt")) == 30
    assert scores_in("left.ark.txt") == pytest.approx(scores_in("right.ark.txt"), rel=1e-4, abs=1e-4)
