import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from dellk.scoring.calibration import train_fusion
from dellk.settings.scoring import CalibrationSettings
from support import dellk, scores_in, write

PRIORS = pytest.mark.parametrize("prior", [0.001, 0.01, 0.5, 0.99])
IS_TARGET = np.arange(11_000) < 1000


def true_llrs(random, mean=2.0):
    """Gaussian scores are their own log-likelihood ratios when the variance is twice the mean."""
    return np.where(IS_TARGET, mean, -mean) + (2 * mean) ** 0.5 * random.standard_normal(len(IS_TARGET))


def reference(columns, prior):
    weights = np.where(IS_TARGET, prior / IS_TARGET.sum(), (1 - prior) / (~IS_TARGET).sum())
    model = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12)
    model.fit(np.transpose(columns), IS_TARGET, weights / weights.min())
    return model.coef_[0], model.intercept_[0] - np.log(prior / (1 - prior))


@PRIORS
def test_true_ratios_keep_their_slope_and_offset(random, prior):
    scores = true_llrs(random)
    fusion = train_fusion([scores], IS_TARGET, CalibrationSettings(prior=prior))
    weights, offset = reference([scores], prior)
    assert (fusion.weights[0], fusion.offset) == pytest.approx((weights[0], offset), abs=0.01)
    assert fusion.weights[0] == pytest.approx(1, abs=0.2 if prior > 0.5 else 0.1)  # few targets decide at 0.99
    assert fusion.offset == pytest.approx(0, abs=0.6)


@PRIORS
def test_systems_and_quality_measures_are_weighted_as_scikit_learn_weights_them(random, prior):
    seconds = random.uniform(0, 3, len(IS_TARGET))
    systems = [0.01 * (true_llrs(random) + seconds) + 0.5, 100 * true_llrs(random, 1)]
    measures = {"seconds": seconds, "constant": np.ones(len(seconds))}
    fusion = train_fusion(systems, IS_TARGET, CalibrationSettings(prior=prior), measures)
    weights, offset = reference([*systems, seconds], prior)
    assert list(fusion.quality) == ["seconds"]
    np.testing.assert_allclose(fusion(systems, measures), weights @ [*systems, seconds] + offset, rtol=0.01, atol=0.03)


@PRIORS
@pytest.mark.parametrize("count", [4, 2000])
def test_separable_scores_give_finite_ratios_of_the_right_sign(random, prior, count):
    is_target = np.arange(count) % 2 == 0
    scores = np.where(is_target, 2, -2) + random.random(count)
    ratios = train_fusion([scores], is_target, CalibrationSettings(prior=prior))([scores])
    assert np.abs(ratios).max() < 50
    np.testing.assert_array_equal(ratios > 0, is_target)


def test_the_commands_keep_true_ratios_at_a_low_prior(random):
    scores = true_llrs(random)
    write("scores", "".join(f"m t{row} {score}\n" for row, score in enumerate(scores)))
    write("key", "".join(f"m t{row} {'target' if label else 'nontarget'}\n" for row, label in enumerate(IS_TARGET)))
    dellk("train-calibration", "--prior", 0.001, "scores", "key", "calibration")
    dellk("fuse", "--calibration", "calibration", "scores", "calibrated")
    weights, offset = reference([scores], 0.001)
    np.testing.assert_allclose(list(scores_in("calibrated").values()), weights[0] * scores + offset, atol=0.05)
