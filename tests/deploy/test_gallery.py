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
    assert [(line["name"], line["decision"]) for line in found] == [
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
        assert "no gallery" in refused("enroll", "--overwrite", "--name", "Ben", "adapted", "1-0.wav", target)
    assert "exists" in refused("enroll", "adapted", "1-0.wav", "g")
    assert "no such gallery" in refused("identify", "adapted", "absent", "1-0.wav")
    for name in ("", "two\nlines"):
        assert "is no name" in refused("enroll", "--name", name, "adapted", "1-0.wav", "new")


def test_writers_lose_nothing_and_an_open_gallery_sees_them(files, adapted):
    sh("for n in 0 1 2 3; do dellk enroll --trust --name s$n adapted 0-0.wav g & done; wait")
    with api.Gallery("g", adapted) as gallery:
        test = adapted.embed(api.read_audio("1-2.wav"))
        assert len(gallery.speakers()) == 4 and gallery.identify(test).name is None
        sh("dellk enroll --name Ben adapted 1-0.wav 1-1.wav g")
        assert gallery.identify(test).name == "Ben"
        with pytest.raises(api.DellkError, match="already"):
            gallery.enroll_all({"new": [test], "Ben": [test]})
        assert "new" not in gallery.speakers()


@pytest.mark.parametrize("scorer", ["cosine", "svm", "plda", "gmm-ubm"])
def test_a_large_gallery_finds_what_verify_would(systems, take, scorer, monkeypatch):
    for name, size in {"identification._SHORTLIST": 8, "sketches._WIDTH": 1000}.items():
        monkeypatch.setattr(f"dellk.deploy.{name}", size)
    verifier = systems[scorer]
    embedded = {str(s): [verifier.embed(take(s, number)) for number in range(1 + s % 2)] for s in range(100, 124)}
    with api.Gallery("g", verifier) as gallery:
        gallery.enroll_all(embedded)
        speakers = {name: verifier.enroll(files) for name, files in embedded.items()}
        for test in (verifier.embed(take(speaker, 3)) for speaker in range(100, 106)):
            scores = {name: verifier.verify(speaker, test, threshold=0).score for name, speaker in speakers.items()}
            best = max(scores, key=scores.get)
            assert gallery.identify(test, threshold=0, top=1).ranking == [
                (best, pytest.approx(scores[best], rel=1e-3, abs=1e-3))
            ]


def test_a_gallery_decides_as_verify_does_and_allows_for_its_size(adapted, take, random):
    def noisy(samples, rate):
        return (samples + 0.5 * samples.std() * random.standard_normal(len(samples))).astype("f4"), rate

    embedded = {str(s): [adapted.embed(noisy(*take(s, 0)) if s % 2 else take(s, 0))] for s in range(200, 216)}
    tests = [adapted.embed(alter(*take(s, 1))) for s in (200, 201, 216) for alter in (noisy, lambda *audio: audio)]
    for model in (adapted, replace(adapted, familiar=False)):
        with api.Gallery(f"{model.familiar}", model) as gallery:
            gallery.enroll_all(embedded, trust=True)
            found = [gallery.identify(test) for test in tests]
        for test, answer in zip(tests, found, strict=True):
            speaker = model.enroll(embedded[answer.ranking[0][0]], trust=True)
            verdict = model.verify(speaker, test, false_accepts=0.005 / 16)
            assert (answer.decision, answer.threshold) == (verdict.decision, verdict.threshold)
        assert [answer.name for answer in found] == [None, "200" if model.familiar else None, *[None] * 4]


def test_one_voice_is_refused_under_a_second_name_and_a_tie_is_undecided(files):
    dellk("enroll", "--name", "Ann", "adapted", "0-0.wav", "0-1.wav", "g")
    for audio in ("0-0.wav", "0-2.wav"):
        assert "same voice as 'Ann'" in refused("enroll", "--name", "Anne", "adapted", audio, "g")
    assert len(dellk("gallery", "g").stdout.splitlines()) == 1
    dellk("enroll", "--trust", "--name", "Anne", "adapted", "0-0.wav", "0-1.wav", "g")
    [found] = identified("adapted", "g", "0-2.wav")
    assert found["decision"] == "undecided" and "equally well" in found["reason"]


def test_a_refused_folder_of_speakers_leaves_no_gallery(files):
    for name, audio in (("Ann", "0-0.wav"), ("Ben", "1-0.wav"), ("Cy", "0-0.wav")):
        shutil.copy(audio, write(f"people/{name}/a.wav", ""))
    assert "'Cy' has the same voice as 'Ann'" in refused("enroll", "adapted", "people", "g")
    assert not Path("g").exists()


@pytest.mark.parametrize(
    "name", ["Ann\u200b Lee", "Ann\xa0Lee", "Ann  Lee", "\ufeffAnn Lee", "Ann Lee\u3164", "A\xadnn Lee"]
)
def test_names_that_look_the_same_are_refused(adapted, take, name):
    with api.Gallery("g", adapted) as gallery:
        gallery.enroll("Ann Lee", [take(200, 0, 24)])
        with pytest.raises(api.DellkError, match="look the same"):
            gallery.enroll(name, [take(201, 0, 24)])


def test_a_flipped_bit_changes_no_answer_in_silence(adapted, take, random):
    with api.Gallery("g", adapted) as gallery:
        gallery.enroll_all({name: [take(speaker, 0, 24)] for name, speaker in (("Ann", 200), ("Ben", 201))})
        expected = gallery.identify(test := adapted.embed(take(200, 1, 24)))
    content, damaged = np.fromfile("g", np.uint8), 0
    for place in [0, 69, *random.choice(np.flatnonzero(content), 150)]:
        flipped = content.copy()
        flipped[place] ^= 1 << random.integers(8)
        flipped.tofile("flipped")
        try:
            with api.Gallery("flipped", adapted) as gallery:
                assert gallery.identify(test) == expected
        except api.DellkError as error:
            damaged += "is damaged" in str(error)
            assert "is damaged" in str(error) or "another model" in str(error)
    assert damaged > 30


def test_only_their_owner_can_read_new_speakers_and_galleries(files):
    sh("umask 022; dellk enroll adapted 0-0.wav speaker; dellk enroll --name Ann adapted 0-0.wav gallery")
    assert [Path(name).stat().st_mode & 0o777 for name in ("speaker", "gallery")] == [0o600, 0o600]
