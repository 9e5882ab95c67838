"""Each family of routines against float64 NumPy or SciPy. A program, so that it can run under any target."""

import numpy as np
import python_speech_features
from scipy.ndimage import maximum_filter1d
from scipy.signal import resample_poly
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from dellk.backend.gmm_ubm import GmmUbm
from dellk.backend.svm import solve_dual
from dellk.extractors.supervectors import RankTable
from dellk.frontend import vad
from dellk.frontend.mfcc import Mfcc
from dellk.frontend.resample import resampled
from dellk.gmm.model import Gmm, Ubm
from dellk.gmm.posteriors import best_gaussians, utterance_statistics
from dellk.native.target import LANES
from dellk.settings.baselines import MapSettings
from dellk.settings.frontend import MfccSettings


def log_joint(gmm, means, frames):
    return np.log(gmm.weights) + norm.logpdf(frames[:, None], means, np.sqrt(gmm.variances)).sum(axis=2)


def check_posteriors(random):
    """More Gaussians than a chunk and more frames than a block, and neither a whole number of tiles."""
    gmm = Gmm(random.dirichlet(np.ones(2101)), random.standard_normal((2101, 9)), random.uniform(0.1, 1, (2101, 9)))
    frames = random.standard_normal((61, 9)).astype("f4")
    scores = log_joint(gmm, gmm.means, frames)
    expected = softmax(scores, axis=1).T @ np.hstack([np.ones((61, 1)), frames])
    np.testing.assert_allclose(utterance_statistics(Ubm(gmm), [frames], first_order=True)[0], expected, atol=1e-4)
    np.testing.assert_allclose(utterance_statistics(Ubm(gmm), [frames])[0], expected[:, 0], atol=1e-4)
    np.testing.assert_array_equal(best_gaussians(Ubm(gmm), frames), scores.argmax(axis=1))


def check_screened_posteriors(random):
    """An odd number of columns, a list that ends within a tile, and some frames out of the screen's range."""
    gmm = Gmm(random.dirichlet(np.ones(1101)), random.standard_normal((1101, 27)), random.uniform(0.7, 1, 27))
    frames = (random.standard_normal((61, 27)) * np.repeat([1.3, 20], [56, 5])[:, None]).astype("f4")
    assert len(gmm.screen.words)
    scores = log_joint(gmm, gmm.means, frames)
    counts = utterance_statistics(Ubm(gmm), [frames])[0]
    assert np.abs(counts - softmax(scores, axis=1).sum(axis=0)).sum() / 2 < 1e-3 * len(frames)
    np.testing.assert_array_equal(best_gaussians(Ubm(gmm), frames), scores.argmax(axis=1))


def check_likelihood_ratios(random):
    gmm = Gmm(random.dirichlet(np.ones(5)), random.standard_normal((5, 19)), random.uniform(1, 2, (5, 19)))
    means, frames = gmm.means + 0.3 * random.standard_normal((5, 19)), random.standard_normal((75, 19)).astype("f4")
    own, background = (logsumexp(log_joint(gmm, one, frames), axis=1) for one in (means, gmm.means))
    score = GmmUbm(Ubm(gmm), MapSettings(top_gauss=5)).score(means.reshape(1, -1), [frames])
    np.testing.assert_allclose(score, (own - background).mean(), atol=1e-4)


def check_svm(random):
    """Only the optimum is feasible and has equal primal and dual objectives."""
    labels = np.repeat([-1, 1], [50, 7])
    points = random.standard_normal((57, 5)) + 0.4 * labels[:, None]
    products = (points @ points.T).astype("f4")
    gram, cross, own = map(np.ascontiguousarray, (products[:50, :50], products[50:, :50], products[50:, 50:]))
    weights, bias = solve_dual(gram, 1.0, cross, own, ())
    alphas, direction = weights * labels, weights @ points
    assert abs(weights.sum()) < 1e-5 and 0 <= alphas.min() <= alphas.max() <= 1
    primal = direction @ direction / 2 + np.maximum(1 - labels * (points @ direction + bias), 0).sum()
    np.testing.assert_allclose(alphas.sum() - direction @ direction / 2, primal, rtol=1e-3)


def check_ranks(random):
    background, values = (random.poisson(2, (rows, 9)).astype("f4") for rows in (37, 21))
    ranks = RankTable.from_batches([background], 37, 9).ranks(values)
    np.testing.assert_allclose(ranks, (background[None] < values[:, None]).mean(axis=1), atol=1e-6)


def check_front_end(random):
    samples = (1000 * random.standard_normal(4000)).astype("f4")
    halved = np.concatenate(list(resampled([samples], 16000, 8000)))
    np.testing.assert_allclose(halved, resample_poly(samples, 1, 2), atol=1e-2)
    ours, _ = Mfcc(MfccSettings(sample_frequency=8000, num_mel_bins=24, num_ceps=12))([samples])
    theirs = python_speech_features.mfcc(
        samples.astype(float), 8000, numcep=13, nfilt=24, nfft=256, lowfreq=100, highfreq=3800, winfunc=np.hamming
    )
    np.testing.assert_allclose(ours, theirs[:48, 1:], atol=2e-3)


def check_speech_detector(random):
    def convolved(values, weights, dilation):
        padded = np.pad(values, [(0, 0), (dilation, dilation)])
        taps = np.stack([padded[:, tap * dilation :][:, : values.shape[1]] for tap in range(3)], axis=1)
        return np.maximum(weights[:, :-1] @ taps.reshape(-1, values.shape[1]) + weights[:, -1:], 0)

    powers, stored = np.exp(random.uniform(-20, 0, (65, 80)) + random.uniform(-9, 0, 80)), np.load(vad.WEIGHTS)
    loudest = maximum_filter1d(powers[:64, :75].sum(axis=0), 65)
    hidden = convolved(np.log(powers[:64, :75] / loudest + 1e-7) / 4 + 2, stored["first"], 1)
    for weights, dilation in zip(stored["residual"], (1, 2, 4, 8, 16), strict=True):
        hidden += convolved(hidden, weights, dilation)
    logits = vad.logits(vad.network_input(powers.astype("f4"), 75), 75)
    np.testing.assert_allclose(logits, stored["last"][:-1] @ hidden + stored["last"][-1], 1e-4, 1e-3)


if __name__ == "__main__":
    for check in (
        check_posteriors,
        check_screened_posteriors,
        check_likelihood_ratios,
        check_svm,
        check_ranks,
        check_front_end,
        check_speech_detector,
    ):
        check(np.random.default_rng(0))
    print(LANES)
