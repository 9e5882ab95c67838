import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llreval.cllr import cllr as reference_cllr
from llreval.cllr import min_cllr
from llreval.pav_rocch import PAV, ROCCH
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from dellk.scoring.calibration import train_fusion
from dellk.scoring.classification import classification_figures
from dellk.scoring.curve import ErrorCurve
from dellk.scoring.metrics import evaluate
from dellk.settings.scoring import CalibrationSettings, CostSettings, EvalSettings
from support import dellk, refused, scores_in, sh, write

tied_scores = st.lists(st.integers(-6, 6).map(lambda n: n / 2), min_size=1, max_size=40)


def labelled(targets, nontargets):
    return np.array([*targets, *nontargets], float), np.arange(len(targets) + len(nontargets)) < len(targets)


def write_scores(path, table):
    return write(path, "".join(f"{model} {test} {score}\n" for (model, test), score in table.items()))


@pytest.fixture
def experiment(random):
    """30 speakers with 2 models and 6 tests each; good.txt beats poor.txt."""
    pairs = [
        (f"m{a}-{i}", f"t{b}-{j}", a == b) for a in range(30) for i in range(2) for b in range(30) for j in range(6)
    ]
    write("key", "".join(f"{m} {t} {'target' if same else 'nontarget'}\n" for m, t, same in pairs))
    write("spk2gender", "".join(f"m{a}-{i} {'mf'[a % 2]}\n" for a in range(30) for i in range(2)))
    for name, gap in (("good", 4), ("poor", 2), ("twin", 2)):
        write_scores(f"{name}.txt", {(m, t): gap * same + random.standard_normal() for m, t, same in pairs})
    return pairs


@pytest.mark.parametrize(
    ("targets", "nontargets", "kaldi", "rocch", "interpolated"),
    [
        ([2, 3], [0, 1], 0, 0, 0),
        ([1, 3], [0, 2], 50, 25, 50),
        ([1, 2, 2, 4], [0, 0, 2, 2, 3], 75, 33.33, 44.44),
        ([1] * 4, [1] * 4, 75, 50, 50),
        ([0, 1], [2, 3], 50, 50, 100),
        ([0], [1, 2], 0, 50, 100),
    ],
)
def test_the_three_definitions_of_eer(targets, nontargets, kaldi, rocch, interpolated):
    curve = ErrorCurve.from_scores(*labelled(targets, nontargets))
    found = [100 * curve.eer(method) for method in ("kaldi", "rocch", "interpolated")]
    assert found == pytest.approx([kaldi, rocch, interpolated], abs=0.01)


@given(tied_scores, tied_scores, st.sampled_from([0.01, 0.3, 0.8]))
def test_metrics_match_llreval(targets, nontargets, prior):
    scores, is_target = labelled(targets, nontargets)
    ours = evaluate(
        scores, is_target, CostSettings(p_target=prior, c_miss=1), EvalSettings(eer_method="rocch", llr=True)
    )
    pav = PAV(scores, is_target.astype(int))
    assert ours["eer"] / 100 == pytest.approx(ROCCH(pav).EER(), abs=1e-4)
    assert ours["min_dcf_x100"] / 100 == pytest.approx(ROCCH(pav).Bayes_error_rate(logit(prior)), abs=1e-9)
    assert ours["cllr"] == pytest.approx(reference_cllr(scores[is_target], scores[~is_target]))
    assert ours["min_cllr"] == pytest.approx(min_cllr(pav), abs=1e-6)
    misses, false_alarms = np.mean(np.array(targets) < -logit(prior)), np.mean(np.array(nontargets) >= -logit(prior))
    assert ours["act_dcf"] == pytest.approx((prior * misses + (1 - prior) * false_alarms) / min(prior, 1 - prior))


@given(tied_scores, tied_scores)
def test_the_interpolated_eer_lies_on_scikit_learns_roc(targets, nontargets):
    scores, is_target = labelled(targets, nontargets)
    false_alarm, hit, _ = roc_curve(is_target, scores)
    expected = np.interp(0, false_alarm + hit - 1, false_alarm)
    assert ErrorCurve.from_scores(scores, is_target).eer() == pytest.approx(expected)


def test_the_kaldi_method_matches_compute_eer(kaldi, random):
    for count in (7, 100, 3000):
        scores, is_target = labelled(
            np.round(random.normal(1, 1, count), 1), np.round(random.normal(0, 1, 3 * count + 1), 1)
        )
        text = "".join(
            f"{score} {'target' if same else 'nontarget'}\n" for score, same in zip(scores, is_target, strict=True)
        )
        theirs = float(sh("compute-eer -", input=text).stdout)
        assert 100 * ErrorCurve.from_scores(scores, is_target).eer("kaldi") == pytest.approx(theirs, abs=0.01)


def test_cost_presets(experiment):
    def cost(*options):
        return json.loads(dellk("eval", "--json", *options, "poor.txt", "key").stdout)

    def plain(prior):
        return cost("--p-target", prior, "--c-miss", 1, "--c-fa", 1)["min_dcf"]

    assert cost()["min_dcf_x100"] == pytest.approx(10 * cost("--costs", "sre08")["min_dcf"])
    for preset, priors in {"sre10": [0.001], "sre16": [0.01, 0.005], "sre21": [0.01, 0.05], "voxsrc": [0.05]}.items():
        assert cost("--costs", preset)["min_dcf"] == pytest.approx(np.mean([plain(prior) for prior in priors]))


@pytest.mark.parametrize("prior", [0.5, 0.05])
def test_calibration_matches_weighted_logistic_regression(random, prior):
    is_target = random.random(60_000) < 0.2
    systems = [
        100 + 10 * (1.5 * is_target + random.standard_normal(60_000)),
        is_target + random.standard_normal(60_000),
    ]
    fusion = train_fusion(systems, is_target, CalibrationSettings(prior=prior))
    weights = np.where(is_target, prior / is_target.mean(), (1 - prior) / (1 - is_target.mean()))
    theirs = LogisticRegression(C=1e9, solver="newton-cholesky").fit(np.transpose(systems), is_target, weights)
    np.testing.assert_allclose(fusion.weights, theirs.coef_[0], rtol=5e-3)
    assert fusion.offset == pytest.approx(theirs.intercept_[0] - logit(prior), rel=5e-3)


def test_calibration_stays_finite_on_separable_scores():
    llrs = train_fusion(*(lambda s, y: ([s], y))(*labelled([5, 6, 7], [0, 1, 2, 1])))([np.array([0.0, 7.0])])
    assert -10 < llrs[0] < 0 < llrs[1] < 10


def test_calibrated_fusion_from_the_command_line(experiment):
    dellk("train-calibration", "poor.txt", "twin.txt", "key", "calibration")
    dellk("fuse", "--calibration", "calibration", "poor.txt", "twin.txt", "llrs.txt")
    fused, single = json.loads(dellk("eval", "--json", "--llr", "llrs.txt", "poor.txt", "key").stdout)["systems"]
    assert fused["cllr"] - fused["min_cllr"] < 0.03
    assert fused["cllr"] < single["min_cllr"]
    assert "2 weights for 1" in refused("fuse", "--calibration", "calibration", "poor.txt", "out.txt")


def test_fusion_joins_on_ids():
    write("a.txt", "m t1 1\nm t2 3\n"), write("b.txt", "m t2 5\nm t1 2\n"), write("c.txt", "m t1 1\n")
    dellk("fuse", "a.txt", "b.txt", "mean.txt")
    dellk("fuse", "--weights", "2,-1", "a.txt", "b.txt", "weighted.txt")
    assert scores_in("mean.txt") == {("m", "t1"): 1.5, ("m", "t2"): 4}
    assert scores_in("weighted.txt") == {("m", "t1"): 0, ("m", "t2"): 1}
    assert "m t2" in refused("fuse", "a.txt", "c.txt", "out.txt")
    assert "lacks 1 trials" in refused("fuse", "c.txt", "a.txt", "out.txt")
    assert "two or more" in refused("fuse", "a.txt", "new.txt")


def test_cohort_normalisations(random):
    shapes = {"mt": (4, 5), "ct": (9, 5), "mi": (4, 8), "ci": (9, 8)}
    scores = {name: random.standard_normal(shape) for name, shape in shapes.items()}
    for name, table in scores.items():
        cells = random.permutation(list(np.ndindex(table.shape)))
        write_scores(name, {(f"{name[0]}{row}", f"{name[1]}{column}"): table[row, column] for row, column in cells})

    def by(values, cohort, axis, top=99):
        best = np.sort(cohort, axis)[-top:] if axis == 0 else np.sort(cohort, axis)[:, -top:]
        return (values - best.mean(axis, keepdims=True)) / best.std(axis, keepdims=True)

    raw, cohort, impostors, crossed = scores.values()
    for command, expected in {
        "tnorm mt ct": by(raw, cohort, 0),
        "znorm mt mi": by(raw, impostors, 1),
        "snorm mt ct mi": (by(raw, cohort, 0) + by(raw, impostors, 1)) / 2,
        "snorm --top 3 mt ct mi": (by(raw, cohort, 0, 3) + by(raw, impostors, 1, 3)) / 2,
        "ztnorm mt ct mi ci": by(by(raw, impostors, 1), by(cohort, crossed, 1), 0),
    }.items():
        dellk(*command.split(), "out")
        assert scores_in("out") == pytest.approx(
            {(f"m{m}", f"t{t}"): expected[m, t] for m, t in np.ndindex(4, 5)}, abs=1e-5
        )
    assert "lacks 5 of the 5 tests" in refused("tnorm", "mt", "ci", "out")
    assert "do not vary" in refused("tnorm", write("one", "m t 1\n"), write("flat", "c1 t 2\nc2 t 2\n"), "out")


def test_intervals_tell_a_gain_from_noise(experiment):
    output = dellk("eval", "--json", "--bootstrap", 200, "poor.txt", "good.txt", "twin.txt", "key").stdout
    poor, good, twin = json.loads(output)["systems"]
    assert poor["eer_interval"][0] < 15.87 < poor["eer_interval"][1]  # the true EER at a gap of 2 deviations
    assert (good["difference"]["verdict"], twin["difference"]["verdict"]) == ("lower", "within noise")


def test_intervals_resample_speakers_not_trials(experiment, random):
    """All the errors come from 3 of the 30 speakers, and some draws hold none of them."""
    hard = ("m0-", "m1-", "m2-")
    table = {(m, t): 9 * (same and not m.startswith(hard)) + random.standard_normal() for m, t, same in experiment}
    figures = json.loads(dellk("eval", "--json", "--bootstrap", 400, write_scores("s.txt", table), "key").stdout)
    assert figures["eer_interval"][0] < 3.5 and figures["eer_interval"][1] > 15


def test_results_by_sex(experiment):
    figures = json.loads(dellk("eval", "--json", "--spk2gender", "spk2gender", "poor.txt", "key").stdout)
    write("women", "".join(line for line in open("key") if int(line[1:].split("-")[0]) % 2))  # noqa: SIM115
    assert (
        figures["conditions"]["sex = f"]["eer"]
        == json.loads(dellk("eval", "--json", "poor.txt", "women").stdout)["eer"]
    )


def test_plots_and_the_report_keep_names_as_text(experiment):
    name = write("<b>$x^$&.txt", Path("good.txt").read_text())
    dellk("eval", "--det", "det.png", name, "poor.txt", "key")
    dellk(
        "report",
        "--title",
        "<script>",
        "--bootstrap",
        20,
        "--spk2gender",
        "spk2gender",
        name,
        "poor.txt",
        "key",
        "r.html",
    )
    page = Path("r.html").read_text()
    assert Path("det.png").read_bytes().startswith(b"\x89PNG")
    assert "&lt;b&gt;$x^$&amp;" in page and "sex = f" in page and "95% interval" in page
    assert "<script>" not in page and "<b>" not in page and "http" not in page.replace("base64", " ").split("<img")[0]


def test_cavg_by_hand():
    figures = classification_figures(np.array([0, 0, 0, 0, 1, 1, 2, 2]), np.array([0, 0, 0, 1, 1, 1, 2, 0]), 3)
    costs = [0.5 * 0.25 + 0.25 * 0.5, 0.5 * 0 + 0.25 * 0.25, 0.5 * 0.5 + 0]
    assert figures == pytest.approx({"accuracy": 75, "cavg_x100": 100 * np.mean(costs)})
