"""Which column of a trial list, key or score file is which."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dellk.errors import DellkError
from dellk.io.lists.trial_files import read_key, read_scores, read_trials
from dellk.scoring.trials import match_names
from support import dellk, refused, write

# Every nontarget outscores every target, so labels that are read as scores give the opposite result.
TRIALS = [("ann", "p", 1, 0.1), ("ann", "q", 0, 0.7), ("bob", "p", 0, 0.8), ("bob", "q", 1, 0.2)]
SCORES = {(model, test): score for model, test, _, score in TRIALS}
LABELS = {(model, test): bool(bit) for model, test, bit, _ in TRIALS}


def listed(form, *above):
    body = [
        form.format(m=m, t=t, bit=bit, word="non" * (1 - bit) + "target", x=x, n=n + 5, comma=str(x).replace(".", ","))
        for n, (m, t, bit, x) in enumerate(TRIALS)
    ]
    return write("list", "\n".join([*above, *body]) + "\n")


def pairs(trials):
    return [
        (trials.models.names[model], trials.tests.names[test])
        for model, test in zip(trials.models.codes, trials.tests.codes, strict=True)
    ]


def scores(path):
    return dict(zip(pairs(trials := read_scores(path)), trials.scores.tolist(), strict=True))


def labels(path):
    key, is_target = read_key(path)
    return dict(zip(pairs(key), is_target.tolist(), strict=True))


@pytest.mark.parametrize("layout", [["{m} {t} {bit} {x}"], ["{m},{t},{bit},{x}", "utt1,utt2,label,score"]])
def test_speechbrains_label_is_not_the_score(layout):
    key = write("key", Path(listed("{m} {t} {word}")).read_text())
    assert json.loads(dellk("eval", "--json", listed(*layout), key).stdout)["eer"] == 100


@pytest.mark.parametrize(
    "layout",
    [
        ["{m},{t},{bit},{x}"],
        ["{m} {t} {word} {x}"],
        ["{m} {t} bonafide {word} {x}"],
        ["{m} {t} {x} {bit}"],
        ["{m} {t} {x} {n}"],
        ["{m} {t} {x} {word} 1.5 2.5"],
        ["{bit} {m} {t} {x}"],
        ["{x} {m} {t} {bit}"],
        ["{x};{t};{m}", "Cosine Score;Test File;Enrolment File"],
        ["{n},{x},{t},{m},3.5", ",score,utt2,utt1,duration"],
        ["{m} {t} {x} 3.5", "left right score duration"],
        ["{m} {t} {x}", "enroll test plda"],
        ["{m} {t} {bit} {x}", "enroll test target score"],
        ["{m},{t},{x}", "Scores of 3 May", "Made by Ann, with PLDA", "model,test,score"],
    ],
)
def test_the_score_is_found(layout):
    assert scores(listed(*layout)) == SCORES


@pytest.mark.parametrize(
    "layout",
    [
        ["{m} {t} {word} False"],
        ["{m} {t} 1 {word}"],
        ["{word} {m} {t}"],
        ["{m} {t} {bit} {x}"],
        ["{m} {t} bonafide {word}"],
        ["{m} {t} {bit}", "enroll test target"],
        ["{m},{t},{bit},False", "file1,file2,same_speaker,noisy"],
        ["{t}\t{word}\t{m}", "Test ID\tGround truth\tModel ID"],
        ["{m},{t},{word},tel", "model,test,label,channel"],
        ["{m} {t} {word}", "Speaker verification trials"],
    ],
)
def test_the_label_is_found(layout):
    assert labels(listed(*layout)) == LABELS


@pytest.mark.parametrize(
    ("reader", "layout", "message"),
    [
        (scores, ["{m} {t} 3.5 {x}"], "column 3 or 4 could be the score; name the columns"),
        (scores, ["{m} {t} {n} {x}"], "column 3 or 4 could be the score"),
        (scores, ["{m} {t} {bit}.0 {x}"], "column 3 or 4 could be the score"),
        (scores, ["{m} {t} {x} 3.5", "model test raw normed"], "column 3 or 4 could be the score"),
        (scores, ["{m} {t} {x} 3.5", "model test score llr"], "both score and llr"),
        (scores, ["{m},{t},{comma}"], "decimal comma"),
        (scores, ["{comma},{m},{t}"], "decimal comma"),
        (scores, ["{m},{t},{comma}", "model,test,score"], "line 2: expected 3 fields"),
        (scores, ["{m};{t};{comma}"], "line 1: .* decimal point"),
        (scores, ["{m};{t};{bit};{comma}"], "line 1: .* decimal point"),
        (scores, ["{m} {t} {bit} tensor({x})"], "column 3 holds labels"),
        (scores, ["{m} {t} {x}", "cy r O.5"], "line 1: the score"),
        (scores, ["{m} {t} {x}", "cy r"], "line 1: expected 3 fields"),
        (scores, ["{m} {t} {word}"], "line 1: the score"),
        (labels, ["{m} {t} {bit} False"], "column 3 or 4 could be the label"),
        (labels, ["{m} {t} {word}", "alice carol tagret"], "line 1: the label"),
        (labels, ["{m} {t} {word}", "Alice Carol tagret"], "line 1: the label"),
        (labels, ["{m} {t} {word}", "enroll test tagret"], "line 1: the label"),
        (labels, ["{m} {t} {bit}", "enroll test l"], "line 1: the label"),
        (labels, ["{m} {t} {word}", "alice carol"], "line 1: expected 3 fields"),
        (labels, ["{m} {t} bonafide {word}", "cy r A07 spoof"], "line 1: the label"),
    ],
)
def test_two_readings_or_a_damaged_first_line_are_refused(reader, layout, message):
    with pytest.raises(DellkError, match=message):
        reader(listed(*layout))


def test_a_key_given_as_scores_is_noticed():
    key = listed("{m} {t} {bit}")
    assert "only 0 and 1" in dellk("eval", key, key).stderr


@pytest.mark.parametrize("first", ["enroll test target", "model segment 1", "score label target"])
def test_a_line_that_can_be_a_trial_is_one(first):
    assert labels(listed("{m} {t} {word}", first)) == LABELS | {tuple(first.split()[:2]): True}


def test_a_bare_trial_list_keeps_ids_that_look_like_names():
    assert pairs(read_trials(write("list", "enroll test\nenroll other\n"))) == [("enroll", "test"), ("enroll", "other")]
    assert pairs(read_trials(write("list", "Our trials\nann\tp\nbob\tq\n"))) == [("ann", "p"), ("bob", "q")]
    assert pairs(read_trials(write("list", "test model\np ann\n"))) == [("ann", "p")]


ids = st.sampled_from(["0", "1", "17", "2.5", "a", "b", "m", "f", "target", "model", "test", "score", "nan", "Ann"])


@given(st.dictionaries(st.tuples(ids, ids), st.floats(-1e39, 1e39), min_size=1, max_size=5))
def test_model_test_score_is_read_whatever_the_ids(table):
    assert scores(write("list", "".join(f"{m} {t} {x!r}\n" for (m, t), x in table.items()))) == table


@pytest.mark.parametrize("header", [[], ["model,segment,side,label,is_scored," + ",".join("cdefghijk")]])
def test_trials_that_sre10_does_not_score_are_left_out(header):
    key = listed("{m},{t},a,{word},Y" + ",N" * 9, *header, "cy,r,b,target,N" + ",Y" * 9)
    assert labels(key) == {(model, f"{test}:A"): label for (model, test), label in LABELS.items()}
    assert read_trials(key).models.names == ["ann", "bob"]
    given = write("scores", "".join(f"{m} {t}_A {x}\n" for (m, t), x in SCORES.items()))
    assert "leaving out 1 trials" in dellk("eval", given, key).stderr


@pytest.mark.parametrize(
    ("reader", "header", "form", "late", "message"),
    [
        (read_scores, "model test score", "m{0} t 0.5", "model test score", None),
        (read_trials, "model test", "m{0} t", "model test", None),
        (read_trials, "model test", "m{0} t", "test model", "line 902: this header orders"),
        (read_scores, "# none", "m{0} t 0.5", "model test score", "line 902: the score"),
        (read_scores, "# none", "m{0} t 1 0.5", "m t 0.5 1", "line 902: the label"),
    ],
)
def test_a_line_far_down(reader, header, form, late, message, monkeypatch):
    monkeypatch.setattr("dellk.io.lists.trial_files._HEAD_BYTES", 4)
    monkeypatch.setattr("dellk.io.lists.trial_files._CHUNK_BYTES", 500)
    body = [form.format(number) for number in range(1000)]
    path = write("list", "\n".join([header, *body[:900], late, *body[900:]]) + "\n")
    if message:
        with pytest.raises(DellkError, match=message):
            reader(path)
    else:
        assert len(reader(path)) == 1000


def test_a_file_name_matches_its_stem_but_not_another_folders_file():
    assert match_names(["test/id1-singing-01.wav"], ["x", "id1-singing-01"]).tolist() == [1]
    assert match_names(["ann/01.wav"], ["bob/01.wav"]).tolist() == [-1]
    assert match_names(["ann/01.wav", "bob/01.wav"], ["01"]).tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("layout", "first"), [("sre06", "1conv4w n 1conv4w"), ("sre08", "short2 n short3"), ("sre10", "core core")]
)
def test_each_evaluation_has_its_own_conditions_and_every_digit(layout, first):
    write("scores", "7 x_A 0.99999999\n7 y_B 0.999999991\n7 z_A 1e39\n")
    write("ndx", "7 F tel/x.sph:A\n7 F tel/y.sph:B\n7 F tel/z.sph:A\n")
    dellk("format-scores", "--layout", layout, "--threshold", 0.999999991, "scores", "ndx", "out")
    written = [line.rpartition(" ") for line in Path("out").read_text().splitlines()]
    assert [start for start, _, _ in written] == [f"{first} f 7 {end}" for end in ("x a f", "y b t", "z a t")]
    assert [float(score) for _, _, score in written] == [0.99999999, 0.999999991, 1e39]
    options = ["--layout", layout, "--threshold", 0, "--test-type", "core"]
    assert first in refused("format-scores", *options, "scores", "ndx", "other")


def test_labels_may_be_floats_under_a_header():
    assert read_key(write("key", "enroll,test,label\na,x,1.0\na,y,0.0\n"))[1].tolist() == [True, False]
