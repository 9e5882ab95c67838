"""identify --timeline."""

import json

import numpy as np
import soundfile

import dellk as api
from dellk.deploy.timeline import _smoothed
from support import dellk, sh, write

NAMES = {200: "Ann Lee", 201: "Ben"}
TURNS = [(200, 12), (202, 12), (201, 24), (None, 6), (200, 24), (201, 12)]  # the fifth spans two chunks


def meeting(take):
    parts = [np.zeros(8000 * seconds, "f4") if who is None else take(who, 2, seconds)[0] for who, seconds in TURNS]
    return np.concatenate(parts), 8000


def test_each_enrolled_speakers_turns_are_found(files, take):
    for speaker, name in NAMES.items():
        dellk("enroll", "--name", name, "adapted", f"{speaker - 200}-0.wav", f"{speaker - 200}-1.wav", "g")
    soundfile.write("meeting.wav", *meeting(take))
    printed = dellk("identify", "--timeline", "adapted", "g", "meeting.wav").stdout
    paths, starts, ends, names, scores = zip(*(line.split("\t") for line in printed.splitlines()), strict=True)
    assert set(paths) == {"meeting.wav"} and names == ("Ann Lee", "Ben", "Ann Lee", "Ben")
    np.testing.assert_allclose(np.array([starts, ends], float), [[0, 24, 54, 78], [12, 48, 78, 90]], atol=3.5)
    first = json.loads(dellk("identify", "--timeline", "--json", "adapted", "g", "meeting.wav").stdout.splitlines()[0])
    assert first["name"] == "Ann Lee" and f"{first['score']:.4f}" == scores[0]

    done = sh("dellk identify --timeline --exit-status exported g meeting.wav", check=False)
    assert (done.returncode, done.stdout) == (4, "") and "adapt" in done.stderr
    done = sh(f"dellk identify --timeline adapted g {write('bad.wav', 'text')} 1-2.wav", check=False)
    assert done.returncode == 1 and "bad.wav" in done.stderr and done.stdout.split("\t")[3] == "Ben"


def test_turns_come_before_the_audio_has_been_read(adapted, take, monkeypatch):
    samples, rate = meeting(take)
    read = []

    def blocks(*_):
        for number in range(120):  # three hours
            read.append(number)
            yield samples

    monkeypatch.setattr("dellk.deploy.audio.resampled", blocks)
    with api.Gallery("g", adapted) as gallery:
        gallery.enroll("Ann", [adapted.embed_samples(*take(200, 0, 24))])
        assert next(gallery.timeline((samples, rate))).name == "Ann"
    assert len(read) <= 3


def test_smoothing_finds_the_best_path(random):
    for _ in range(20):
        table = 3 * random.standard_normal((6, 3)) * [0, 1, 1]

        def total(path, table=table):
            return table[np.arange(6), path].sum() - 2 * np.count_nonzero(np.diff(path))

        labels = _smoothed([{"a": a, "b": b} for _, a, b in table], 2)
        assert total([[None, "a", "b"].index(label) for label in labels]) == max(map(total, np.ndindex(*[3] * 6)))
