"""Trial lists, keys, scores and other text, as people save them."""

import contextlib
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dellk.errors import DellkError
from dellk.io.kaldi.table_writer import write_table
from dellk.io.lists.data_dir import read_utterances
from dellk.io.lists.enrolments import read_enrolments
from dellk.io.lists.text import read_map
from dellk.io.lists.trial_files import read_scores, read_trials
from dellk.scoring.trials import Column, Trials, join, match_names
from support import dellk, mutations, refused, scores_in, write

# Targets score 4, 2 and 1; nontargets 3, 0 and -1. The EER is a third.
ROWS = [("1001", "aaa", "a", 1, 4), ("1001", "aaa", "b", 0, 3), ("1001", "bbb", "a", 1, 2.5)]
ROWS += [("1002", "aaa", "a", 0, 0), ("1002", "bbb", "a", 0, -1.25), ("1002", "bbb", "b", 1, 1)]

STYLES = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "commas": lambda text: text.replace(" ", ","),
    "commas and spaces": lambda text: text.replace(" ", ", "),
    "semicolons": lambda text: text.replace(" ", ";"),
    "quoted": lambda text: "".join('"' + line.replace(" ", '","') + '"\n' for line in text.splitlines()),
    "aligned": lambda text: "  " + text.replace(" ", " \t ").replace("\n", " \n  "),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "no last newline": str.rstrip,
    "title": lambda text: "Exported from the lab database\n" + text,
    "short title": lambda text: "Evaluation\n\n" + text,
    "comment": lambda text: "# made by hand\n" + text,
    "spreadsheet": lambda text: "My experiment,,\r\n" + text.replace(" ", ",").replace("\n", "\r\n") + ",,\r\n",
}


def lines(form, header=None):
    words = {1: "target", 0: "nontarget"}
    body = [
        form.format(m=m, t=t, s=s, S=s.upper(), bit=bit, label=words[bit], x=x, d="ft"[x > 0])
        for m, t, s, bit, x in ROWS
    ]
    return "\n".join([header] * bool(header) + body) + "\n"


def eer(scores, key, *options):
    return json.loads(dellk("eval", "--json", *options, write("scores", scores), write("key", key)).stdout)["eer"]


KALDI_SCORES, KALDI_KEY = lines("{m} {t}_{S} {x}"), lines("{m} {t}_{S} {label}")


@pytest.mark.parametrize(
    "key",
    [
        KALDI_KEY,
        KALDI_KEY.replace("nontarget", "NonTarget").replace(" target", " TARGET"),
        KALDI_KEY.replace("nontarget", "imp").replace("target", "tgt"),
        lines("{bit} {m} {t}_{S}"),
        lines("{m} {t}_{S} {bit}"),
        lines("{m} {t}_{S} {label}", "enroll test label"),
        lines("{m} {t}_{S} {label}", "Speaker Utterance Truth"),
        lines("{label},{t}_{S},{m}", "Label,Test,Model"),
        lines("{m} m {t} {S} {label}"),
        lines("{m} f {t}.sph:{S} {label}"),
        lines("{m},{t},{s},{label},Y,N", "model_id,segment_id,segment_side,trial_status,1,2"),
        lines("{m},phonecall/tel/{t}.sph,{s},{label},Y,N,N"),
        lines("{m}\t{t}\t{s}\t{label}\tcantonese talk", "modelid\tsegment\tside\ttargettype\tlanguage"),
        lines("male\t{m}\t{t}.sph\t{s}\t{label}", "gender\tmodelid\tsegmentid\tside\ttargettype"),
        lines("{m}\t{t}_{S}.flac\t{label}\tY", "modelid\tsegmentid\ttargettype\tlanguage_match"),
    ],
)
def test_key_layouts(key):
    assert eer("".join(reversed(KALDI_SCORES.splitlines(keepends=True))), key) == pytest.approx(100 / 3)


@pytest.mark.parametrize(
    "scores",
    [
        lines("{x} {m} {t}_{S}"),
        lines("{m} {t}_{S} {x:.5f} {label} 0.3 7"),
        lines("{m} {t}_{S} {x:+.3E}", "model test score"),
        lines("{m}\t{t}\t{s}\t{x}", "modelid\tsegment\tside\tLLR"),
        lines("1conv4w n 1conv4w m {m} {t} {s} {d} {x}"),
        lines("core core f {m} {t} {s} {d} {x}"),
    ],
)
def test_score_layouts(scores):
    assert eer(scores, KALDI_KEY) == pytest.approx(100 / 3)


@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
@pytest.mark.parametrize("head_bytes", [1 << 16, 64])
def test_text_as_people_save_it(style, head_bytes, monkeypatch):
    monkeypatch.setattr("dellk.io.lists.trial_files._HEAD_BYTES", head_bytes)
    monkeypatch.setattr("dellk.io.lists.trial_files._CHUNK_BYTES", 20)
    assert eer(*(style(text.replace("bbb", "Zoë-话")) for text in (KALDI_SCORES, KALDI_KEY))) == pytest.approx(100 / 3)
    assert read_map(write("utt2spk", style("u1 Zoë\nu2 Zoë\nu3 b\n"))) == {"u1": "Zoë", "u2": "Zoë", "u3": "b"}
    assert read_enrolments("utt2spk") == {"Zoë": ["u1", "u2"], "b": ["u3"]}
    (
        write("data/wav.scp", "recording path\nr1 my files/a, b.wav\n"),
        write("data/segments", style("u1 r1 0 1.5\nu2 r1 1 -1\n")),
    )
    assert [(one.source, one.end) for one in read_utterances("data")] == [
        ("my files/a, b.wav", 1.5),
        ("my files/a, b.wav", None),
    ]


@pytest.mark.parametrize("head_bytes", [1 << 16, 30])
@pytest.mark.parametrize(
    ("scores", "key", "message"),
    [
        (KALDI_SCORES.replace("-1.25", "nan"), KALDI_KEY, "scores, line 5: the score is not a finite"),
        (KALDI_SCORES.replace("-1.25", "-1,25"), KALDI_KEY, "scores, line 5"),
        (KALDI_SCORES.replace(" -1.25", ""), KALDI_KEY, "scores, line 5: expected 3 fields"),
        (KALDI_SCORES.replace("-1.25", "1 2"), KALDI_KEY, "scores, line 5: expected 3 fields"),
        (KALDI_SCORES.replace(" 4", ""), KALDI_KEY, "scores, line 1"),
        (KALDI_SCORES, KALDI_KEY.replace("bbb_B target", "bbb_B maybe"), "key, line 6: the label"),
        (KALDI_SCORES, KALDI_KEY.replace("aaa_A target", "aaa_A targte"), "key, line 1: the label"),
        (KALDI_SCORES, KALDI_KEY.replace("nontarget", "target"), "no nontarget trial"),
        (KALDI_SCORES, lines("{m} {t}_{S}"), "no target or nontarget labels"),
        (KALDI_SCORES + "1001 aaa_A 4\n", KALDI_KEY, "duplicate trials: 1001 aaa_A"),
        (KALDI_SCORES, KALDI_KEY + "1002 bbb_B nontarget\n", "duplicate trials: 1002 bbb_B"),
        (KALDI_SCORES, KALDI_KEY + "1003 bbb_B nontarget\n", "lacks 1 of the 7 trials in key: 1003 bbb_B"),
        (lines("{t}_{S} {m} {x}"), KALDI_KEY, "with the model first"),
        (KALDI_KEY, KALDI_SCORES, "key, line 1"),
        ("", KALDI_KEY, "scores is empty"),
        (KALDI_SCORES.encode("utf-16"), KALDI_KEY, "UTF-8"),
    ],
)
def test_bad_scores_and_keys(scores, key, message, head_bytes, monkeypatch):
    monkeypatch.setattr("dellk.io.lists.trial_files._HEAD_BYTES", head_bytes)
    assert message in refused("eval", write("scores", scores), write("key", key))


def test_a_damaged_first_entry_is_not_taken_for_a_title():
    with pytest.raises(DellkError, match="line 1"):
        read_map(write("utt2spk", "u1 Ann Lee\nu2 Bo\nu3 Cy\n"))


def test_missing_trials_are_counted_in_the_way_asked_for():
    fewer = KALDI_SCORES.replace("1001 aaa_A 4\n", "")
    assert eer(fewer, KALDI_KEY, "--missing", "reject") == eer(KALDI_SCORES.replace(" 4", " -99"), KALDI_KEY)
    assert eer(fewer, KALDI_KEY, "--missing", "drop") == pytest.approx(100 / 3)
    assert json.loads(dellk("eval", "--json", "--missing", "drop", "scores", "key").stdout)["missing"] == 1


def test_results_by_key_column():
    (
        write("scores", KALDI_SCORES),
        write("key", lines("{m}\t{t}\t{s}\t{label}\tside {s}", "modelid\tsegment\tside\ttargettype\tmic")),
    )
    conditions = json.loads(dellk("eval", "--json", "--by", "mic", "scores", "key").stdout)["conditions"]
    assert {name: figures["eer"] for name, figures in conditions.items()} == {"mic = side a": 0, "mic = side b": 100}
    assert "columns are: mic" in refused("eval", "--by", "room", "scores", "key")


@pytest.mark.parametrize(
    ("trials", "key"),
    [
        ("id1/v/01.wav id2/w/02.wav\n", "id2-w-02"),
        ("1 id1/v/01.wav id2/w/02.wav\n", "id2/w/02.wav"),
        ("id1-v-01 m seg B\n", "seg_B"),
        ("id1-v-01 f data/seg.sph:B\n", "seg_B"),
        ("modelid\tsegmentid\tside\nid1-v-01\tseg.sph\ta\n", "seg"),
    ],
)
def test_trial_lists_find_their_vectors(trials, key):
    write_table("models.ark", [("id1-v-01", np.array([2.0, 1]))])
    write_table("tests.ark", [("other", np.array([0.0])), (key, np.array([3.0]))])
    dellk("score", "--trials", write("trials", trials), "models.ark", "tests.ark", "scores")
    assert scores_in("scores") == {("id1-v-01", key): 7}


def test_a_doubtful_spelling_matches_nothing():
    assert match_names(["a/b.wav"], ["a-b.flac", "a-b.mp3"]).tolist() == [-1]
    assert match_names(["seg:A", "seg:B"], ["seg"]).tolist() == [-1, -1]
    assert match_names(["a.wav", "a"], ["a"]).tolist() == [-1, 0]


@pytest.mark.parametrize(
    ("options", "trials", "expected"),
    [
        (["sre06", "--threshold", 0.5], lines("{m} f {t} {S}"), lines("1conv4w n 1conv4w f {m} {t} {s} {d} {x:g}")),
        (
            ["sre08", "--threshold", 0.5, "--test-type", "x n y"],
            lines("{m} m {t}.sph:{S}"),
            lines("x n y m {m} {t} {s} {d} {x:g}"),
        ),
        (
            ["sre18"],
            lines("{m}\t{t}.sph\t{s}", "modelid\tsegmentid\tside"),
            lines("{m}\t{t}.sph\t{s}\t{x:g}", "modelid\tsegmentid\tside\tLLR"),
        ),
    ],
)
def test_submission_layouts(options, trials, expected):
    dellk("format-scores", "--layout", *options, write("scores", KALDI_SCORES), write("trials", trials), "out")
    assert Path("out").read_text().replace(".0\n", "\n").replace(".0 ", " ") == expected


pair_sets = st.lists(st.tuples(st.sampled_from("abcde"), st.sampled_from("vwxyz")), min_size=1, unique=True)


@given(pair_sets, pair_sets)
def test_the_join_matches_a_dictionary(wanted, available):
    def trials(pairs):
        columns = [np.unique(side, return_inverse=True) for side in zip(*pairs, strict=True)]
        return Trials("", *(Column(names.tolist(), codes) for names, codes in columns))

    assert join(trials(wanted), trials(available)).tolist() == [
        available.index(p) if p in available else -1 for p in wanted
    ]


LISTS = [
    KALDI_SCORES,
    KALDI_KEY,
    lines("{m},{t},{s},{label},Y", "model,segment,side,label,c"),
    lines("x n x m {m} {t} {s} {d} {x}"),
]
LISTS += [lines("{m}\t{t}\t{s}", "modelid\tsegment\tside"), "7 a.sph:A,b.sph:B\n", "u1 r 0 1.5 1\nu2 r 2 -1\n"]


@given(mutations([text.encode() for text in LISTS]))
def test_damaged_lists_are_read_or_refused(content):
    write("data/segments", content), write("data/wav.scp", "r a.wav\n")
    for reader in (read_scores, read_trials, read_map, read_enrolments):
        with contextlib.suppress(DellkError):
            assert len(reader("data/segments")) > 0
    with contextlib.suppress(DellkError):
        assert all(one.start >= 0 for one in read_utterances("data"))
