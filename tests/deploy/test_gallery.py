"""Galleries, and identification."""

import json
import shutil
import sqlite3
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import dellk as api
from support import dellk, refused, sh, write


def identified(*words):
    return [json.loads(line) for line in dellk("identify", "--json", *words).stdout.splitlines()]


def test_speakers_are_added_extended_identified_and_removed(files):
    odd = "Zoe\u0308'); DROP TABLE speakers; --"
    dellk("enroll", "--name", odd, "adapted", "0-0.wav", "g")
    dellk("enroll", "--name", "Ben Lee", "adapted", "1-0.wav", "1-1.wav", "g")
    assert "--add" in refused("enroll", "--name", odd, "adapted", "0-1.wav", "g")
    assert "no speaker" in refused("enroll", "--add", "--name", "Bem", "adapted", "0-1.wav", "g")
    dellk("enroll", "--add", "--name", zoe := odd.replace("e\u0308", "\xeb"), "adapted", "0-0.wav", "0-1.wav", "g")
    assert [line.split("\t")[:2] for line in dellk("gallery", "g").stdout.splitlines()] == [
        ["Ben Lee", "2"],
        [zoe, "2"],
    ]
    found = identified("adapted", "g", "0-2.wav", "1-2.wav", "2-2.wav")
    assert [(one["name"], one["decision"]) for one in found] == [
        (zoe, "accept"),
        ("Ben Lee", "accept"),
        (None, "reject"),
    ]
    assert identified("exported", "g", "0-2.wav")[0]["decision"] == "undecided"

    dellk("enroll", "adapted", "0-0.wav", "0-1.wav", "zoe")
    verdict = json.loads(dellk("verify", "--json", "adapted", "zoe", "0-2.wav").stdout)
    assert found[0]["ranking"][0][1] == pytest.approx(verdict["score"], abs=1e-3)
    assert "no speaker" in refused("gallery", "--remove", "Ben Lee", "--remove", "nobody", "g")
    dellk("gallery", "--remove", "Ben Lee", "g")
    assert dellk("identify", "adapted", "g", "1-2.wav").stdout.split("\t")[:2] == ["1-2.wav", "none"]
    assert b"Ben Lee" not in Path("g").read_bytes()


def test_a_bad_file_does_not_hold_up_the_others(files):
    for speaker in "01":
        shutil.copy(f"{speaker}-1.wav", write(f"people/Speaker {speaker}/a.wav", ""))
    dellk("enroll", "adapted", "people", "g")
    done = sh(f"dellk identify adapted g {write('bad.wav', 'text')} 1-2.wav", check=False)
    assert done.returncode == 1 and "bad.wav" in done.stderr
    assert [line.split("\t")[1:3] for line in done.stdout.splitlines()] == [["undecided"], ["accept", "Speaker 1"]]


def test_other_files_and_other_models_are_refused(files, systems):
    dellk("enroll", "--name", "Ann", "adapted", "0-0.wav", "g")
    api.save_verifier("other", systems["svm"])
    assert "another model" in refused("enroll", "--name", "Ben", "other", "1-0.wav", "g")
    assert "another model" in refused("identify", "other", "g", "1-0.wav")
    with sqlite3.connect("foreign") as store:
        store.execute("CREATE TABLE own(x)")
    store.close()
    for target in ("1-1.wav", "adapted", "foreign"):
        assert "no gallery" in refused("enroll", "--name", "Ben", "adapted", "1-0.wav", target)
    assert "exists" in refused("enroll", "adapted", "1-0.wav", "g")
    assert "no such gallery" in refused("identify", "adapted", "absent", "1-0.wav")
    for name in ("", "two\nlines"):
        assert "is no name" in refused("enroll", "--name", name, "adapted", "1-0.wav", "new")


def test_writers_lose_nothing_and_an_open_gallery_sees_them(files, adapted):
    sh("for n in 0 1 2 3; do dellk enroll --name s$n adapted 0-0.wav g & done; wait")
    with api.Gallery("g", adapted) as gallery:
        test = adapted.hear(api.read_audio("1-2.wav"))
        assert len(gallery.speakers()) == 4 and gallery.identify(test).name is None
        sh("dellk enroll --name Ben adapted 1-0.wav 1-1.wav g")
        assert gallery.identify(test).name == "Ben"
        with pytest.raises(api.DellkError, match="already"):
            gallery.enroll_all({"new": [test], "Ben": [test]})
        assert "new" not in gallery.speakers()


@pytest.mark.parametrize("scorer", ["cosine", "svm", "plda", "gmm-ubm"])
def test_a_large_gallery_finds_what_verify_would(systems, take, scorer, monkeypatch):
    for name, size in {"identification._PEERS": 4, "identification._SHORTLIST": 6, "screening._WIDTH": 600}.items():
        monkeypatch.setattr(f"dellk.system.{name}", size)
    verifier = systems[scorer]
    heard = {str(s): [verifier.hear(take(s, number)) for number in range(1 + s % 2)] for s in range(100, 124)}
    with api.Gallery("g", verifier) as gallery:
        gallery.enroll_all(heard)
        speakers = {name: verifier.enroll(own) for name, own in heard.items()}
        for test in (verifier.hear(take(speaker, 3)) for speaker in range(100, 106)):
            scores = {name: verifier.verify(speaker, test, threshold=0).score for name, speaker in speakers.items()}
            best = max(scores, key=scores.get)
            assert gallery.identify(test, top=1).ranking == [(best, pytest.approx(scores[best], rel=1e-3, abs=1e-3))]


def test_a_gallery_corrects_a_shifted_threshold_and_allows_for_its_size(adapted, take):
    shifted = replace(adapted, fusion=api.Fusion([1.0], offset=4.0))
    heard = {str(s): [adapted.hear(take(s, number, 24)) for number in range(2)] for s in range(200, 220)}
    strangers = [adapted.hear(take(speaker, 0)) for speaker in range(100, 124)]
    assert sum(shifted.verify(shifted.enroll(heard["200"]), test).accepted for test in strangers) > 12
    with api.Gallery("g", shifted) as gallery:
        gallery.enroll_all(heard)
        assert sum(gallery.identify(test).decision == "accept" for test in strangers) <= 1
        assert np.mean([gallery.identify(take(s, 4, 24)).name == str(s) for s in range(200, 214)]) >= 0.5
    with api.Gallery("few", adapted) as gallery:
        thresholds = []
        for name in list(heard)[:8]:
            gallery.enroll(name, heard[name])
            thresholds.append(gallery.identify(heard["200"][0], false_accepts=0.01).threshold)
        assert (np.diff(thresholds) > 0).all()
