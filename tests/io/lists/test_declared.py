"""--score-columns, --trial-columns and --decimal-comma."""

import json

import pytest

from dellk.commands.kaldi_options import named_options
from dellk.io.lists import trial_files
from support import COMMANDS, dellk, refused, scores_in, write

TRIALS = [("ann", "p", 1, -0.15), ("ann", "q", 0, 0.7), ("bob", "p", 0, 3), ("bob", "q", 1, 0.2)]
SCORES = {(model, test): score for model, test, _, score in TRIALS}


def listed(form, *above, name="list"):
    body = [form.format(m=m, t=t, bit=bit, x=x, comma=str(x).replace(".", ",")) for m, t, bit, x in TRIALS]
    return write(name, "\n".join([*above, *body]) + "\n")


@pytest.mark.parametrize(
    ("layout", "options", "named"),
    [
        (["{m} {t} 3.5 {x}"], ["--score-columns", "model test seconds score"], "--score-columns"),
        (["{m} {t} {x} 3.5"], ["--score-columns=model,test,score,-"], "--score-columns"),
        (["{m} {t} 3.5 {x}", "model test raw normed"], ["--score-columns", "model test - score"], "--score-columns"),
        (["{m} {t} 3.5 {x}", "model test score llr"], ["--score-columns", "model test - score"], "--score-columns"),
        (["{m},{t},{comma}"], ["--decimal-comma"], "--decimal-comma"),
        (["{m},{t},{comma}", "model,test,score"], ["--decimal-comma"], "--decimal-comma"),
        (["{m};{t};{comma}"], ["--decimal-comma"], "--decimal-comma"),
        (['{m},{t},"{comma}",{bit}'], ["--decimal-comma"], "--decimal-comma"),
        (["{m} {t} {bit} {comma}"], ["--decimal-comma"], "--decimal-comma"),
        (["{comma} {m} {t}"], ["--decimal-comma"], "--decimal-comma"),
        (["{comma},{m},{t}"], ["--decimal-comma", "--score-columns", "score model test"], "--decimal-comma"),
        (["{m},{t},{comma},{bit}"], ["--decimal-comma", "--score-columns", "model test score label"], "--score-col"),
    ],
)
def test_the_message_names_an_option_that_settles_it(layout, options, named):
    assert named in refused("fuse", "--weights", 1, listed(*layout), "out")
    dellk("fuse", "--weights", 1, *options, "list", "out")
    assert scores_in("out") == SCORES
    refused("fuse", "--weights", 1, "list", "again")  # it held for that command only


def test_named_columns_beat_a_guess_and_leave_files_of_another_width_alone():
    other = listed("{m} {t} {x}", name="plain")
    dellk("fuse", "--score-columns", "test model score label", listed("{t} {m} {x} {bit}"), other, "out")
    assert scores_in("out") == SCORES
    dellk("fuse", "--decimal-comma", listed("{m},{t},{comma}"), other, listed("{m},{t},{x}", name="points"), "out")
    assert scores_in("out") == pytest.approx(SCORES)


def test_the_label_column():
    scores, key = listed("{m} {t} {x}", name="scores"), listed("{m} {t} False {bit}")
    assert "--trial-columns" in refused("eval", scores, key)
    options = "--json", "--trial-columns", "model test noisy label", "--by", "noisy"
    assert json.loads(dellk("eval", *options, scores, key).stdout)["conditions"]["noisy = False"]["eer"] == 100


def test_options_that_do_not_fit_are_refused():
    assert "must name model, test, score" in refused("fuse", "--score-columns", "model test", "a", "b", "out")
    command = "fuse", "--weights", 1
    assert "names 3" in refused(*command, "--score-columns", "model test score", listed("{m} {t} 3.5 {x}"), "out")
    for form in ("{m},{t},{comma},{bit}", "{comma},{m},{t}", "{m};{t};1.000,5"):
        assert "line 1" in refused(*command, "--decimal-comma", listed(form), "out")


@pytest.mark.parametrize("separator", ",;\t")
def test_decimal_commas_far_down(separator, monkeypatch):
    monkeypatch.setattr(trial_files, "_HEAD_BYTES", 100), monkeypatch.setattr(trial_files, "_CHUNK_BYTES", 300)
    write("list", "".join(separator.join(["m", f"t{i}", f"-{i},25\n"]) for i in range(300)))
    dellk("fuse", "--weights", 1, "--decimal-comma", "list", "out")
    assert scores_in("out") == {("m", f"t{i}"): -i - 0.25 for i in range(300)}


@pytest.mark.parametrize("name", ["score", "eval", "fuse", "train-calibration", "tnorm", "snorm", "format-scores"])
def test_commands_that_read_a_users_trials_have_the_options(name):
    assert "--trial-columns" in named_options(COMMANDS[name])
