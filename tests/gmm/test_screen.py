"""Screened posteriors against float64, on mixtures and frames that strain bytes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import softmax

from dellk.gmm.model import Gmm, Ubm
from dellk.gmm.posteriors import best_gaussians, utterance_statistics
from dellk.gmm.training import train_ubm
from dellk.settings.gmm import UbmSettings


def log_joint(gmm, frames):
    return np.log(gmm.weights) - cdist(frames, gmm.means, "seuclidean", V=gmm.variances) ** 2 / 2


def moved(gmm, frames):
    """For each frame."""
    counts = np.array(utterance_statistics(Ubm(gmm), list(frames[:, None])))
    return np.abs(counts - softmax(log_joint(gmm, frames), axis=1)).sum(axis=1) / 2


def drawn(random, gmm, count, spread=1.0):
    noise = spread * random.standard_normal((count, gmm.dim)) * gmm.variances**0.5
    return (gmm.means[random.integers(gmm.size, size=count)] + noise).astype("f4")


@given(st.integers(200, 1500), st.integers(20, 70), st.floats(0.05, 1.2), st.sampled_from([1, 1.5, 2.5, 30]))
def test_columns_of_any_range_and_frames_at_any_distance(size, dim, separation, spread):
    random = np.random.default_rng([size, dim])
    scales = 10 ** random.uniform(-3, 3, dim)
    means = scales * (50 + separation * random.standard_normal((size, dim)))
    gmm = Gmm(random.dirichlet(np.ones(size)), means, scales**2)
    frames = drawn(random, gmm, 100, spread)
    assert len(gmm.screen.words)
    lost = moved(gmm, frames)
    assert lost.mean() < 1e-3 and lost.max() < 1e-2
    scores = log_joint(gmm, frames)
    assert (scores.max(axis=1) - scores[np.arange(100), best_gaussians(Ubm(gmm), frames)]).max() < 1e-2


def test_one_column_far_out_and_rounding_errors_that_agree(random):
    means = np.repeat(random.standard_normal((900, 3)), 12, axis=1)  # twelve copies of each column round alike
    gmm = Gmm(np.full(900, 1 / 900), means, np.ones(36))
    frames = np.repeat(random.standard_normal((400, 3)), 12, axis=1).astype("f4")
    frames[:200, 5] = np.linspace(-40, 40, 200)
    assert len(gmm.screen.words)
    assert moved(gmm, frames).max() < 1e-2


def test_a_crowd_of_unlikely_gaussians_keeps_its_mass(random):
    weights = np.r_[1, np.full(4000, np.exp(-11))]  # together 6%
    gmm = Gmm(weights / weights.sum(), 0.02 * random.standard_normal((4001, 24)), np.ones(24))
    assert len(gmm.screen.words)
    assert moved(gmm, drawn(random, gmm, 20)).max() < 1e-2


@pytest.mark.parametrize("fault", ["far mean", "far apart", "no weight"])
def test_a_mixture_that_with_a_wide_range_is_screened_coarsely_or_not_at_all(random, fault):
    means, weights = random.standard_normal((500, 30)), np.full(500, 1 / 500)
    if fault == "no weight":
        means, weights[0] = 2 * means, 1e-300
    else:
        means[: 1 if fault == "far mean" else None] *= 40
    gmm = Gmm(weights, means, np.ones(30))
    assert bool(len(gmm.screen.words)) == (fault == "no weight")
    assert moved(gmm, drawn(random, gmm, 50)).max() < 3e-3


def test_a_two_level_hash_is_stored_and_ignores_the_batch(random):
    frames = (random.standard_normal((16_000, 4)) @ random.standard_normal((4, 20))).astype("f4")
    frames += random.standard_normal(frames.shape)
    settings = UbmSettings(num_gauss=1500, hash_size=1100, shortlist_size=300, em_steps=1, min_frames=1)
    ubm = Ubm.from_arrays(train_ubm(frames[1000:], settings).arrays())
    fine, held_out = ubm.shortlists.hash_model, frames[:1000]
    assert (fine.size, fine.shortlists.hash_model.size) == (1100, 64)

    def best_listed(model, frame):
        if (lists := model.shortlists) is None:
            return log_joint(model.gmm, frame[None]).argmax()
        cell = best_listed(lists.hash_model, frame)
        listed = lists.gaussians[lists.starts[cell] : lists.starts[cell + 1]]
        return listed[log_joint(model.gmm, frame[None])[0, listed].argmax()]

    assert best_gaussians(ubm, held_out[:100]).tolist() == [best_listed(ubm, frame) for frame in held_out[:100]]
    alone = utterance_statistics(ubm, [held_out])[0]
    np.testing.assert_array_equal(utterance_statistics(ubm, [frames[-777:], held_out])[1], alone)
    assert np.abs(alone - utterance_statistics(ubm, [held_out], exact=True)[0]).sum() / 2 < 0.05 * 1000
