"""Scores that are not what a command takes them for."""

import json
from pathlib import Path

import numpy as np
import pytest

from support import dellk, refused, scores_in, write

PAIRS = [(f"s{a}-0", f"s{b}-{take}") for a in range(20) for b in range(20) for take in (1, 2, 3)]
IS_TARGET = np.array([model[:-2] == test[:-2] for model, test in PAIRS])


def scored(path, values, pairs=PAIRS):
    return write(path, "".join(f"{model} {test} {x}\n" for (model, test), x in zip(pairs, values, strict=True)))


@pytest.fixture
def system(random):
    """Scores with unit variance, whose targets lie `gap` higher."""
    scored("key", np.where(IS_TARGET, "target", "nontarget"))
    return lambda gap: gap * IS_TARGET + random.standard_normal(len(PAIRS))


@pytest.mark.parametrize("scale", [0.1, 0.003, 30])
def test_the_mean_of_unlike_scales_is_refused(system, scale):
    scored("other", 0.2 + scale * system(4.5)), scored("normed", system(1.6))
    for files in (("other", "normed"), ("normed", "other")):
        error = refused("fuse", *files, "out")
        assert "unlike scales" in error and "train-calibration" in error and "--weights" in error
    dellk("fuse", "--weights", f"{1 / scale},0.3", "other", "normed", "out")


def test_the_mean_of_a_distance_and_a_similarity_is_refused(system):
    scored("similarity", system(8)), scored("distance", 10 - system(8))
    assert "opposite directions" in refused("fuse", "similarity", "distance", "out")


def test_a_strong_and_a_weak_system_of_one_scale_are_averaged(system):
    strong, weak = system(25), system(1)
    dellk("fuse", scored("strong", strong), scored("weak", weak), "out")
    assert list(scores_in("out").values()) == pytest.approx((strong + weak) / 2)


def test_normalised_systems_are_averaged_whatever_their_spread(system, random):
    cohort = [(f"c{number}", test) for number in range(5) for test in dict.fromkeys(test for _, test in PAIRS)]
    scored("cohort", random.standard_normal(len(cohort)), cohort)
    for name, scale in (("wide", 30), ("narrow", 1)):
        dellk("tnorm", scored("raw", scale * system(3)), "cohort", name)
    dellk("fuse", "wide", "narrow", "out")
    assert len(scores_in("out")) == len(PAIRS)


@pytest.mark.parametrize("member", ["s3-0", "s3-2", "s3/2.wav"])
@pytest.mark.parametrize("command", ["tnorm raw t", "znorm raw z", "snorm raw clean z", "ztnorm raw t z crossed"])
def test_a_cohort_that_holds_the_trials_utterances_is_refused(system, random, command, member):
    models, tests = (sorted(set(side)) for side in zip(*PAIRS, strict=True))
    cohort = ["c1", "c2", member]
    files = {"t": (cohort, tests), "clean": (cohort[:2], tests), "z": (models, cohort), "crossed": (cohort, cohort)}
    for name, (rows, columns) in files.items():
        pairs = [(row, column) for row in rows for column in columns]
        scored(name, random.standard_normal(len(pairs)), pairs)
    scored("raw", system(3))
    assert f"of the trials themselves: {member}" in refused(*command.split(), "out")


def test_voxcelebs_costs_and_partial_overrides(system):
    def run(*options):
        result = dellk("eval", "--json", *options, "scores", "key")
        return json.loads(result.stdout), result.stderr

    values = system(2)
    scored("scores", values)
    costs = [np.mean(values[IS_TARGET] < x) + 99 * np.mean(values[~IS_TARGET] >= x) for x in [*values, np.inf]]
    figures, said = run("--costs", "voxceleb")
    assert figures["min_dcf"] == pytest.approx(min(costs)) and not said
    assert run("--p-target", 0.01, "--c-miss", 1, "--c-fa", 1) == (figures, "")
    for options in (("--p-target", 0.01), ("--c-fa", 1), ("--p-target", 0.01, "--c-fa", 1)):
        said = run(*options)[1]
        assert "Cmiss 10" in said and "--costs voxceleb" in said


@pytest.mark.parametrize(
    ("change", "options", "said"),
    [
        (lambda x: -x, (), "worse than chance"),
        (lambda x: -x, ("--eer-method", "rocch"), "worse than chance"),
        (lambda x: 0 * x + 0.5, (), "every score is 0.5"),
        (lambda x: 1 * (x > 0), (), "only 0 and 1"),
        (lambda x: x / 30, ("--llr",), "do not behave as calibrated"),
        (lambda x: x + 9, ("--llr",), "do not behave as calibrated"),
        (lambda x: 1 / (1 + np.exp(-x)), ("--llr",), "do not behave as calibrated"),
        (lambda x: x, ("--llr",), ""),
        (lambda x: x / 30, (), ""),
    ],
)
def test_results_that_contradict_their_input_say_so(system, change, options, said):
    scored("scores", change(3 * system(3) - 4.5))  # true log-likelihood ratios
    result = dellk("eval", "--json", *options, "scores", "key")
    assert said in result.stderr and bool(result.stderr) == bool(said)
    assert said in "".join(json.loads(result.stdout).get("warnings", []))


def test_the_report_and_the_calibration_say_so_too(system):
    scored("scores", -system(3))
    assert "worse than chance" in dellk("train-calibration", "scores", "key", "calibration").stderr
    dellk("report", "scores", "key", "page.html")
    assert "worse than chance" in Path("page.html").read_text()


@pytest.mark.parametrize("spelling", ["s{}-{}", "s{}/video/{}.wav", "utt2spk", "models"])
def test_a_speakers_sex_reaches_the_trials(system, spelling):
    """Ids start with the speaker's, or utt2spk maps them, or only target trials link a model to a speaker."""

    def renamed(name):
        speaker, take = name[1:].split("-")
        if spelling == "utt2spk" or (spelling == "models" and take == "0"):
            return f"x{take}{speaker}"
        return (spelling if "{" in spelling else "s{}-{}").format(speaker, take)

    pairs = [(renamed(model), renamed(test)) for model, test in PAIRS]
    is_woman = np.array([int(model[1:-2]) < 5 for model, _ in PAIRS])
    scored("scores", np.where(is_woman, system(99), system(0)), pairs), scored("key", IS_TARGET * 1, pairs)
    write("test/spk2gender", "".join(f"s{n} {['F', 'female'][n % 2] if n < 5 else 'm'}\n" for n in range(20)))
    if spelling == "utt2spk":
        write("test/utt2spk", "".join(f"x{take}{n} s{n}\n" for n in range(20) for take in range(4)))
    command = "eval", "--json", "--spk2gender", "test/spk2gender", "scores", "key"
    women, men = json.loads(dellk(*command).stdout)["conditions"].values()
    assert (women["eer"], women["targets"], men["targets"]) == (0, 15, 45)
    write("test/spk2gender", "s1 f\n")
    assert "no sex for 19 of the 20 models" in refused(*command)


@pytest.mark.parametrize("values", [[-3, 50, 60, 60, 1e300, 0.5], [0, 0.25, 1, 0.5, 0.5, 0.1], [7] * 6])
def test_voxsrc_scores_lie_from_0_to_1_in_the_same_order(values):
    pairs = [("a.wav", f"b{number}.wav") for number in range(6)]
    write("trials", "".join(f"{model} {test}\n" for model, test in pairs))
    dellk("format-scores", "--layout", "voxsrc", scored("scores", values[::-1], pairs[::-1]), "trials", "out")
    lines = [line.split() for line in Path("out").read_text().splitlines()]
    mapped = np.array([float(line[0]) for line in lines])
    assert [tuple(line[1:]) for line in lines] == pairs and mapped.min() >= 0 and mapped.max() <= 1
    assert np.array_equal(np.sign(np.subtract.outer(mapped, mapped)), np.sign(np.subtract.outer(values, values)))
    assert max(values) > 1 or mapped.tolist() == values
