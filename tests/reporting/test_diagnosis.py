import json
import re
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
import soundfile

from dellk.io.lists.trial_files import read_recorded_scores, write_scores
from dellk.io.store.records import Record
from dellk.io.store.references import FileRef
from dellk.scoring import faults
from support import dellk, refused, write

UTTERANCES = [(s, r, u) for s in range(20) for r in range(3) for u in range(3)]


def name(s, r, u):
    return f"u{s}_{r}_{u}"


def experiment(random, voice=lambda s, r: s, gap=5, spread=0.0):
    """A pair list over 20 speakers' 3 sessions of 3 segments. `voice` says who really speaks."""
    ease, lines = spread * random.standard_normal((20, 3)), []
    for one in UTTERANCES:
        for other in UTTERANCES:
            if one[:2] < other[:2]:
                same = voice(*one[:2]) == voice(*other[:2])
                score = gap * same + ease[one[:2]] + ease[other[:2]] + random.standard_normal()
                lines.append((f"{name(*one)} {name(*other)}", one[0] == other[0], round(score, 4)))
    write("key", "".join(f"{pair} {'target' if same else 'nontarget'}\n" for pair, same, _ in lines))
    write("s.txt", "".join(f"{pair} {score}\n" for pair, _, score in lines))
    write("data/test/utt2spk", "".join(f"{name(*one)} spk{one[0]}\n" for one in UTTERANCES))
    segments = (f"{name(s, r, u)} take{s}.{r} {10 * u} {10 * u + 2.5 * (u + 1)}\n" for s, r, u in UTTERANCES)
    write("data/test/segments", "".join(segments))
    write("data/test/wav.scp", "".join(f"take{s}.{r} <a> b/{s}.{r}.wav\n" for s, r, u in UTTERANCES if not u))
    return lines


def errors(*options):
    return json.loads(dellk("eval", "--json", "--errors", *options, "s.txt", "key").stdout)["errors"]


def mislabelled(s, r):
    return 7 if (s, r) == (3, 1) else s


def test_a_mislabelled_session_is_named_and_its_neighbours_are_not(random):
    experiment(random, mislabelled)
    found = errors("--data", "data")
    (row,) = found["doubtful_labels"]
    assert (row["recording"], row["speaker"], row["closest"]) == ("take3.1", "spk3", "spk7")
    assert re.findall(r"take[\d.]*\d", " ".join(found["findings"])).count("take3.1") >= 2
    assert not re.search(r"take3\.[02]", " ".join(found["findings"]))
    assert found["by_recording"][0]["files"] == "<a> b/3.1.wav"
    assert re.fullmatch(r"<a> b/3\.\d\.wav \(\d+-[\d.]+ s\)", found["worst_misses"][0]["test_file"])
    dellk("report", "--data", "data", "s.txt", "key", "page.html")
    page = Path("page.html").read_text()
    assert page.index("Session take3.1 is in") < page.index('id="det"')
    assert "&lt;a&gt; b/3.1.wav" in page and "<a>" not in page


def test_one_person_under_two_names(random):
    experiment(random, lambda s, r: 4 if s == 9 else s)
    found = errors("--data", "data")
    assert [(row["speaker"], row["other"]) for row in found["alike_speakers"]] == [("spk4", "spk9")]
    assert not found["doubtful_labels"]


@pytest.mark.parametrize(("gap", "spread"), [(0, 0), (1, 0.3), (2, 0), (4, 0.2), (6, 0), (30, 1)])
def test_even_errors_blame_nobody(random, gap, spread):
    experiment(random, gap=gap, spread=spread)
    assert errors("--data", "data")["findings"][1:] == ["No speaker, session or utterance stands out."]


def test_chance_alone_seldom_names_a_group(random):
    named = 0
    for _ in range(300):
        groups = faults.Grouping([""] * 30, *random.integers(30, size=(2, 600)))
        named += bool(faults.concentrations(groups, random.random(600) < random.choice([0.003, 0.01, 0.05])))
        named += bool(faults.mislabelled(groups, random.standard_normal(600), np.inf))
    assert named <= 3


def test_the_tables_count_what_a_loop_counts(random):
    lines = experiment(random, gap=3)
    found = errors("--data", "data", "--llr")
    for row in found["operating_points"]:
        wrong = [same for _, same, score in lines if (score >= row["threshold"]) != same]
        assert (row["misses"], row["false_alarms"]) == (sum(wrong), len(wrong) - sum(wrong))
    figures = json.loads(dellk("eval", "--json", "--llr", "s.txt", "key").stdout)
    equal, lowest, bayes = found["operating_points"]
    assert (lowest["dcf"], bayes["dcf"]) == pytest.approx((figures["min_dcf"], figures["act_dcf"]))
    assert equal["miss_rate"] == pytest.approx(figures["eer"], abs=0.3)
    wrong = [(pair, same) for pair, same, score in lines if (score >= equal["threshold"]) != same]
    for row in found["by_speaker"]:
        own = [same for pair, same in wrong if f"u{row['speaker'][3:]}_" in pair]
        assert (row["misses"], row["false_alarms"], row["targets"]) == (sum(own), len(own) - sum(own), 27)
    misses = [sum(same for pair, same in wrong if pair.endswith(f"_{u}")) for u in range(3)]
    bands = [(row["seconds"], row["misses"]) for row in found["by_duration"]]
    assert bands == list(zip(["2 to 3", "5 to 7", "7 to 10"], misses, strict=True))
    assert found["worst_false_alarms"][0]["score"] == max(score for _, same, score in lines if not same)
    assert found["corpus"][0] | {"hours": 0.25} == pytest.approx(found["corpus"][0])
    assert (found["corpus"][0]["labels"], found["corpus"][0]["recordings"]) == (20, 60)


def test_with_less_and_less_to_go_on(random):
    experiment(random, mislabelled)
    Path("data/test/wav.scp").unlink()  # as with features
    assert errors("--data", "data")["doubtful_labels"][0]["recording"] == "take3.1"
    Path("data/test/segments").unlink()
    write("data/test/utt2dur", "".join(f"{name(*one)} 12\n" for one in UTTERANCES))
    assert [row["seconds"] for row in errors("--data", "data")["by_duration"]] == ["10 to 15"]
    write("data/test/utt2dur", "")
    assert "without a list: data/test/utt2dur" in dellk("eval", "--data", "data", "s.txt", "key").stderr
    alone = errors()
    assert {row["recording"] for row in alone["doubtful_labels"]} == {name(3, 1, u) for u in range(3)}
    assert alone["corpus"] == alone["by_duration"] == []
    assert "Errors by speaker" in dellk("eval", "--errors", "s.txt", "key").stdout
    assert "test/utt2spk is missing" in refused("eval", "--data", "nowhere", "s.txt", "key")
    write("data/test/utt2spk", "other speaker\n")
    assert "none of the trials' tests" in refused("eval", "--data", "data", "s.txt", "key")


def test_durations_come_from_headers_and_no_command_is_run(random):
    experiment(random)
    Path("data/test/segments").unlink()
    soundfile.write("ok.flac", np.zeros(36000), 8000)
    sources = ["ok.flac", "absent.wav", write("junk.wav", "junk"), "touch ran |", write("x.raw", "junk"), "data"]
    write("data/test/wav.scp", "".join(f"{name(*one)} {sources[i % 6]}\n" for i, one in enumerate(UTTERANCES)))
    (part,) = errors("--data", "data")["corpus"]
    assert (part["timed"], part["median_seconds"]) == (30, 4.5)
    assert not Path("ran").exists()


def test_missing_trials_are_not_taken_for_wrong_labels(random):
    experiment(random)
    write("s.txt", "".join(line for line in Path("s.txt").read_text().splitlines(True) if "u3_1_" not in line))
    rejected, dropped = (errors("--data", "data", "--missing", policy) for policy in ("reject", "drop"))
    assert "531 trials have no score" in rejected["findings"][-1]
    assert rejected["doubtful_labels"] == [] and rejected["by_speaker"] == dropped["by_speaker"]


def test_only_calibrated_scores_get_a_calibration_plot(random):
    experiment(random)
    dellk("train-calibration", "s.txt", "key", "calibration")
    dellk("fuse", "--calibration", "calibration", "s.txt", "llrs.txt")
    dellk("copy", "llrs.txt", "exp/best.txt")
    write("exp/choices.txt", "chose <this>")
    dellk("report", "--exp", "exp", "s.txt", "exp/best.txt", "key", "page.html")
    page = Path("page.html").read_text()
    assert re.findall(r'alt="Calibration of (\w+)"', page) == ["best"] and "chose &lt;this&gt;" in page


def test_a_wrong_label_is_found_where_sessions_differ_widely(random):
    experiment(random, mislabelled, gap=5, spread=0.7)
    assert [row["recording"] for row in errors("--data", "data")["doubtful_labels"]] == ["take3.1"]


def test_two_trials_with_one_score():
    write("key", "m a target\nm b nontarget\n"), write("s.txt", "m a 2\nm b 2\n")
    dellk("report", "--llr", "s.txt", "key", "page.html")
    assert errors()["operating_points"][1]["threshold"] is None


@pytest.mark.parametrize("session_size", [1, 2, 5, 10])
def test_mislabelled_files_are_found_inside_their_sessions(random, session_size):
    keys = [(speaker, take) for speaker in range(21) for take in range(10)]
    voices = {key: key[0] for key in keys} | {(speaker, speaker): speaker + 10 for speaker in range(8)}
    pairs = [(a, b) for a in keys for b in keys if a < b]
    write("key", "".join(f"{int(a[0] == b[0])} u{a[0]}-{a[1]} u{b[0]}-{b[1]}\n" for a, b in pairs))
    scores = [6 * (voices[a] == voices[b]) + random.standard_normal() for a, b in pairs]
    write("s.txt", "".join(f"u{a[0]}-{a[1]} u{b[0]}-{b[1]} {x}\n" for (a, b), x in zip(pairs, scores, strict=True)))
    write("data/test/utt2spk", "".join(f"u{speaker}-{take} s{speaker}\n" for speaker, take in keys))
    write("data/test/utt2recording", "".join(f"u{s}-{take} day{s}.{take // session_size}\n" for s, take in keys))
    found = errors("--data", "data")
    assert {row["recording"]: row["closest"] for row in found["doubtful_labels"]} == {
        f"u{speaker}-{speaker}": f"s{speaker + 10}" for speaker in range(8)
    }
    assert "utterance u7-7" in " ".join(found["findings"])


def test_a_key_that_contradicts_itself(random):
    experiment(random)
    write("key", Path("key").read_text().replace("u3_0_0 u3_1_0 target", "u3_0_0 u3_1_0 nontarget"))
    assert re.search("calls 1 trials nontargets.*spk3", errors("--data", "data")["findings"][-1])


def test_every_system_has_its_errors_by_duration(random):
    lines = experiment(random, gap=30)
    write("long.txt", "".join(f"{pair} {score if pair.endswith('_2') else 0}\n" for pair, _, score in lines))
    output = dellk("eval", "--json", "--data", "data", "long.txt", "s.txt", "key").stdout
    assert json.loads(output)["errors"]["eer_by_duration"] == [
        {"system": "long", "2 to 3": 50, "5 to 7": 50, "7 to 10": 0},
        {"system": "s", "2 to 3": 0, "5 to 7": 0, "7 to 10": 0},
    ]


def test_a_raw_score_beside_ratios_gets_no_figures_of_ratios(random):
    experiment(random)
    trials, scores, _ = read_recorded_scores("s.txt")
    for system, calibrated in (("best", True), ("network", False)):
        lineage = {"model": "0123456789", "fusion": {"weights": [1.0], "offset": 0.0}}
        lineage["fusion"]["systems"] = [{"extractor": "mel", "back end": "PLDA"}]
        record = Record("scores", lineage, {"calibrated": calibrated}, files={"model": FileRef.to("key")})
        write_scores(f"{system}.txt", trials.models, trials.tests, scores, record)
    for options, expected in (((), [True, False, False]), (("--llr",), [True, False, True])):
        output = dellk("eval", "--json", *options, "best.txt", "network.txt", "s.txt", "key").stdout
        assert ["cllr" in system for system in json.loads(output)["systems"]] == expected
    said = dellk("report", "--llr", "best.txt", "network.txt", "key", "page.html").stderr
    assert "does not apply to network.txt" in said
    page = Path("page.html").read_text()
    assert re.findall(r'alt="Calibration of (\w+)"', page) == ["best"]
    assert re.findall(r'alt="Score histogram of (\w+)"', page) == ["best", "network"]
    assert "extractor mel; back end PLDA" in page


def test_the_page_has_contents_and_plays_the_audio_that_it_can_reach(random):
    experiment(random, mislabelled)
    reachable = write('my audio/"x" #1?%/javascript:<b>.wav', "")
    others = {"take3.1": reachable, "take3.0": "absent.wav", "take3.2": "cat a.wav |"}
    takes = {f"take{s}.{r}": write("call.sph", "") for s, r, _ in UTTERANCES} | others
    write("data/test/wav.scp", "".join(f"{take} {source}\n" for take, source in takes.items()))
    dellk("report", "--data", "data", "s.txt", "key", "exp/page.html")
    page = Path("exp/page.html").read_text()
    anchors = re.findall(r'<h2 id="(\w+)"', page)
    assert re.findall(r'href="#(\w+)"', page) == anchors and {"findings", "histograms", "duration"} <= set(anchors)
    addresses = [address.partition("#") for address in re.findall(r'<source src="([^"]*)"', page)]
    paths = {Path("exp", unquote(path.removeprefix("file://"))).resolve() for path, _, _ in addresses}
    assert paths == {Path(reachable).resolve()}
    assert {times for _, _, times in addresses} <= {"", "t=0.0,2.5", "t=10.0,15.0", "t=20.0,27.5"}
    assert any(times for _, _, times in addresses)
    assert "<b>" not in page and "<script" not in page and ">javascript:&lt;b&gt;.wav</a>" in page
