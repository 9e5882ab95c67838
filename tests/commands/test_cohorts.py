import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dellk.backend.cosine import Cosine
from dellk.backend.plda_training import train_plda
from dellk.io.kaldi.table_writer import write_table
from dellk.scoring.copies import same_rows, sketch
from dellk.scoring.normalise import Normaliser
from dellk.settings.scoring import CohortSettings
from support import dellk, refused, write


@pytest.fixture(params=["cosine", "svm"])
def enrol(request, vectors):
    command = ["make-models", "cosine"] if request.param == "cosine" else ["train-svm", "background.ark"]
    dellk(*command, "enroll.ark", "utt2model", "models.ark")
    return command


@pytest.mark.parametrize("option", ["--cohort", "--impostors"])
@pytest.mark.parametrize(("part", "key"), [("test", "t2-3"), ("enroll", "e1-0")])
@pytest.mark.parametrize("renamed", [False, True])
def test_a_cohort_that_holds_a_trial_utterance_is_refused(vectors, enrol, option, part, key, renamed):
    vector = vectors[part][key]
    entry = {"other": vector.round(5)} if renamed else {key: vector[::-1].copy()}
    write_table("mixed.ark", (vectors["background"] | entry).items())
    cohort = "mixed.ark"
    if option == "--cohort":  # the utterance hides in a model of two
        write("list", f"b6-0 first\n{next(iter(entry))} first\nb7-0 second\nb8-0 third\n")
        dellk(*enrol, "mixed.ark", "list", cohort := "cohort.ark")
    message = refused("score", option, cohort, "models.ark", "test.ark", "scores.txt")
    assert f"{cohort} holds models or utterances of the trials" in message
    assert (f"other (a copy of {key})" if renamed else key) in message


def test_one_table_may_hold_the_trials_and_the_cohort_apart(vectors):
    write_table("all.ark", (vectors["test"] | vectors["background"]).items())
    write("trials", "t1-0 t2-3\nt2-0 t2-3\n")
    options = ["--scorer", "cosine", "--trials", "trials"]
    dellk("score", *options, "--cohort", "background.ark", "all.ark", "all.ark", "scores.txt")
    assert "t2-3" in refused("score", *options, "--cohort", "test.ark", "all.ark", "all.ark", "other.txt")


def test_features_are_recognised_too(feats, ubm):
    keys = list(feats)
    write_table("tests.ark", ((key, feats[key]) for key in keys[:3]))
    write_table("impostors.ark", ((f"x{key}", feats[key]) for key in keys[2:]))
    write("list", f"{keys[0]} model\n")
    dellk("make-models", "ubm", "tests.ark", "list", "models.ark")
    message = refused("score", "--impostors", "impostors.ark", "models.ark", "tests.ark", "scores.txt")
    assert f"x{keys[2]} (a copy of {keys[2]})." in message


@given(st.integers(0, 99), st.sampled_from([4, 30, 2000]), st.sampled_from([0, 30]))
def test_copies_are_found_after_rounding_and_nothing_else_is(seed, dim, offset):
    random = np.random.default_rng(seed)
    vectors, others = (offset + random.standard_normal((2, 50, dim))).astype("f4")
    others[[3, 40]] = vectors[[7, 7]].round(5)
    assert sorted(zip(*same_rows(sketch(vectors), sketch(others)), strict=True)) == [(7, 3), (7, 40)]


def test_a_normaliser_leaves_out_the_two_vectors_of_a_trial(random):
    model, test, *others = random.standard_normal((30, 1, 16)).astype("f4")
    cohort = np.concatenate(others)
    wanted = Normaliser(cohort, cohort)(Cosine(), model, test)
    found = Normaliser(np.r_[test, cohort], np.r_[cohort, model])(Cosine(), Cosine().enroll([model]), test)
    np.testing.assert_allclose(found, wanted, rtol=1e-4)


@pytest.mark.parametrize("zt", [False, True])
def test_a_normaliser_serves_several_scorers_on_several_threads(random, zt):
    models, tests, cohort, impostors = random.standard_normal((4, 40, 12)).astype("f4")
    scorers = [Cosine(), train_plda(cohort, np.arange(40) // 4)] * 10
    shared = Normaliser(cohort, impostors, CohortSettings(zt=zt))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda scorer: shared(scorer, models, tests), scorers))
    for scorer, found in zip(scorers, results, strict=True):
        np.testing.assert_array_equal(found, Normaliser(cohort, impostors, shared.settings)(scorer, models, tests))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(shared))(scorers[0], models, tests), results[0])


def test_a_normaliser_prepares_its_cohort_once(random, monkeypatch):
    cohort = random.standard_normal((40, 12)).astype("f4")
    plda, normaliser = train_plda(cohort, np.arange(40) // 4), Normaliser(cohort, cohort)
    sizes, latent = [], type(plda)._latent
    monkeypatch.setattr(type(plda), "_latent", lambda self, x, *rest: sizes.append(len(x)) or latent(self, x, *rest))
    for model, test in random.standard_normal((3, 2, 1, 12)).astype("f4"):
        normaliser(plda, model, test)
    assert sizes.count(40) == 2  # as models and as tests


def test_models_of_other_utterances_may_share_a_name(vectors, enrol):
    name = Path("utt2model").read_text().split()[1]
    write("list", f"b6-0 {name}\nb7-0 second\nb8-0 third\n")
    dellk(*enrol, "background.ark", "list", "cohort.ark")
    dellk("score", "--cohort", "cohort.ark", "models.ark", "test.ark", "scores.txt")
    assert "e0-0" in refused("score", "--cohort", "models.ark", "models.ark", "test.ark", "other.txt")


def test_small_vectors_among_large_ones_are_not_taken_for_copies(random):
    small, other_small, large = random.standard_normal((3, 50, 30)).astype("f4")
    assert not len(same_rows(sketch(1e-5 * small), sketch(np.r_[1e-5 * other_small, large, -large]))[0])
