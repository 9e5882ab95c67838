from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

from dellk.backend import gmm_ubm
from dellk.backend.gmm_ubm import GmmUbm
from dellk.errors import DellkError
from dellk.gmm.model import Gmm, Ubm
from dellk.io.kaldi.table_reader import read_table
from dellk.io.kaldi.table_writer import write_table
from dellk.io.store.stages import open_stage, save_stage
from dellk.io.store.trained import save_ubm
from dellk.settings.baselines import MapSettings
from support import dellk, sh


def make_gmm(random, size=12, dim=5, tied=False):
    variances = random.uniform(2, 8, dim if tied else (size, dim))
    return Gmm(random.dirichlet(np.full(size, 5)), 40 + 2 * random.standard_normal((size, dim)), variances)


def speak(random, gmm, length):
    frames = gmm.means[random.integers(gmm.size, size=length)] + 2 * random.standard_normal((length, gmm.dim))
    return (frames + random.standard_normal(gmm.dim)).astype("f4")


def joint(gmm, means, frames):
    """log(weight * density), (frames, M), in float64."""
    exponents = (frames[:, None].astype("f8") - means) ** 2 / gmm.variances + np.log(2 * np.pi * gmm.variances)
    return np.log(gmm.weights) - exponents.sum(axis=2) / 2


@given(st.integers(0, 999), st.integers(1, 20), st.integers(1, 40), st.integers(1, 25), st.booleans())
def test_models_and_scores_follow_the_formula(seed, size, dim, top, tied):
    random = np.random.default_rng(seed)
    gmm = make_gmm(random, size, dim, tied)
    scorer = GmmUbm(Ubm(gmm), MapSettings(relevance=3, top_gauss=top))
    enrolments = [[speak(random, gmm, 50) for _ in range(count)] for count in (1, 3)]
    tests = [speak(random, gmm, length) for length in (1, 64, 150)]
    models = scorer.enroll(enrolments)
    for model, utterances, scores in zip(models, enrolments, scorer.score(models, tests), strict=True):
        frames = np.concatenate(utterances)
        posteriors = softmax(joint(gmm, gmm.means, frames), axis=1)
        means = (posteriors.T @ frames + 3 * gmm.means) / (posteriors.sum(axis=0)[:, None] + 3)
        np.testing.assert_allclose(model, means.ravel(), atol=1e-3)
        for test, score in zip(tests, scores, strict=True):
            background, own = joint(gmm, gmm.means, test), joint(gmm, means, test)
            chosen = np.argsort(-background, axis=1)[:, :top]
            background, own = (logsumexp(np.take_along_axis(one, chosen, 1), axis=1) for one in (background, own))
            assert score == pytest.approx((own - background).mean(), abs=5e-4)


def test_scores_on_all_gaussians_are_kaldis(random, kaldi):
    gmm = make_gmm(random)
    scorer = GmmUbm(Ubm(gmm), MapSettings(top_gauss=gmm.size))
    models, tests = scorer.enroll([[speak(random, gmm, 200)]]), [speak(random, gmm, 100) for _ in range(3)]
    write_table("tests.ark", zip("abc", tests, strict=True))
    likelihoods = []
    for means in (models.reshape(gmm.means.shape).astype("f8"), gmm.means):
        save_ubm("gmm", Ubm(Gmm(gmm.weights, means, gmm.variances)))
        dellk("copy", "gmm", "gmm.dubm")
        sh("gmm-global-get-frame-likes gmm.dubm ark:tests.ark ark:likes")
        likelihoods.append(np.array([values.mean(dtype="f8") for _, values in read_table("ark:likes")]))
    np.testing.assert_allclose(scorer.score(models, tests)[0], likelihoods[0] - likelihoods[1], atol=2e-4)


def test_pairs_do_not_depend_on_order_batches_threads_or_storage(random, monkeypatch):
    gmm = make_gmm(random)
    scorer = GmmUbm(Ubm(gmm), MapSettings(top_gauss=3))
    models = scorer.enroll([[speak(random, gmm, 80)] for _ in range(7)])
    tests = [speak(random, gmm, length) for length in random.integers(1, 200, 30)]
    rows, columns = random.integers(7, size=50), random.integers(30, size=50)
    wanted = scorer.score(models, tests)[rows, columns]
    monkeypatch.setattr(gmm_ubm, "_BATCH_FRAMES", 300)
    save_stage("scorer", scorer)
    stored = open_stage("scorer", GmmUbm).stage
    with ThreadPoolExecutor(2) as pool:
        for scores in pool.map(lambda _: stored.pair_scorer(models)(tests, rows, columns), range(4)):
            np.testing.assert_allclose(scores, wanted, atol=1e-5)
    assert scorer.score(models, []).shape == (7, 0)


def test_sizes_that_do_not_fit_are_refused(random):
    gmm = make_gmm(random)
    scorer, frames = GmmUbm(Ubm(gmm)), speak(random, gmm, 20)
    models = scorer.enroll([[frames]])
    for wrong_models, test, message in [
        (models[:, 1:], frames, "make the models with this UBM"),
        (models, frames[:, 1:], "dimension 4"),
        (models, frames[:0], "no frames"),
        (models, frames[0], "not a vector"),
        (models, frames * np.nan, "NaN"),
    ]:
        with pytest.raises(DellkError, match=message):
            scorer.score(wrong_models, [test])
    with pytest.raises(IndexError):
        scorer.pair_scorer(models)([frames], np.array([1]), np.array([0]))
