"""Whatever changes among a step's files, --resume gives what a fresh run gives."""

import contextlib
import json
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from dellk import read_table
from dellk.commands.main import program
from dellk.io.kaldi.table_writer import write_table
from dellk.io.store import ledger
from support import COMMANDS, ROOT, dellk, toy_network, write

pytestmark = pytest.mark.xdist_group("resume")

AUGMENTED = "--threads 2 --noises noises --rooms rooms"
STEPS = {
    "accumulate-ivector": "--keys utt2spk ivector stats.ark out/acc",
    "accumulate-stats": "ubm feats.ark out/stats.scp",
    "accumulate-ubm": "ubm feats.ark out/acc",
    "adapt": "calibrated place out/model",
    "adapt-plda": "plda projected.ark out/plda",
    "copy": "--keys utt2spk cepstra/feats.scp out/copy.ark",
    "count-symbols": "vocab text out/counts.ark",
    "enroll": "--min-speech 0.1 model voice.wav out/speaker",
    "eval": "--output out/table --data own llrs.txt trials",
    "eval-classes": "--output out/table scores.txt utt2spk",
    "export": "system.json out/model",
    "extract-mfcc": f"{AUGMENTED} few out/feats.scp",
    "extract-stats": "--threads 2 ubm few out/stats.ark",
    "extract-vectors": f"{AUGMENTED} codebooks duration few out/{{}}/vectors.ark",
    "finish-feats": "cepstra out/feats.ark",
    "format-scores": "--layout voxsrc scores.txt trials out/scores",
    "fuse": "--calibration calibration scores.txt out/scores",
    "hold-out": "--folds 2 data out/folds",
    "import-network": "--maker 3d-speaker toy.onnx out/network",
    "make-lists": "data out/lists",
    "make-manifest": "llrs.txt out/system.json",
    "make-models": "plda projected.ark utt2spk out/models.ark",
    "make-supervectors": "--kernel gsv ubm stats.ark out/vectors.ark",
    "measure-band": "few out/rate",
    "merge": "--keys utt2spk cepstra/feats.scp out/all.scp",
    "report": "--data own scores.txt trials out/page",
    "score": "--trials trials cohort_models.ark background.ark out/scores",
    "snorm": "m.t c.t m.i out/scores",
    "sum-ivector-accs": "ivector.acc out/sum",
    "sum-ubm-accs": "ubm.acc out/sum",
    "tnorm": "m.t c.t out/scores",
    "train-calibration": "scores.txt trials out/calibration",
    "train-extractor": "--kind gsv --num-gauss 2 feats.ark out/extractor",
    "train-ivector": "--ivector-dim 2 ubm stats.ark out/extractor",
    "train-nap": "--rank 1 background.ark utt2spk out/nap",
    "train-plda": "projected.ark utt2spk out/plda",
    "train-projection": "--pca-dim 3 background.ark utt2spk out/projection",
    "train-svm": "--nap nap background.ark background.ark utt2spk out/models.ark",
    "train-ubm": "--num-gauss 2 feats.ark out/ubm",
    "train-vocab": "text out/vocab",
    "transform": "projection background.ark out/vectors.ark",
    "update-ivector": "ivector ivector.acc out/extractor",
    "update-ubm": "ubm ubm.acc out/ubm",
    "znorm": "m.t m.i out/scores",
    "ztnorm": "m.t c.t m.i c.i out/scores",
}
RESUMABLE = [name for name, command in COMMANDS.items() if any(param.name == "resume" for param in command.params)]


@pytest.fixture(scope="module")
def samples(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    draws = np.random.default_rng(0)
    with contextlib.chdir(folder):
        shutil.copytree(ROOT / "tests/fixtures/v3", ".", dirs_exist_ok=True)
        shutil.copytree(corpus / "data", "data")
        for voice in (corpus / "audio").glob("*/take[01].wav"):
            os.makedirs(f"place/{voice.parent.name}", exist_ok=True)
            shutil.copy(voice, f"place/{voice.parent.name}")
        for name in ("noises/a", "noises/more/b", "rooms/a", "few/a", "few/b", "few/c"):
            os.makedirs(os.path.dirname(name), exist_ok=True)
            soundfile.write(f"{name}.wav", soundfile.read("voice.wav")[0] + draws.normal(0, 1e-4, 8000), 8000)
        write("few/wav.scp", "a few/a.wav\nb cat few/b.wav |\nc few/c.wav\n")
        shutil.copy(ROOT / "tests/fixtures/calibrated_0.3.0/model", "calibrated")
        write("own/test/utt2spk", Path("utt2spk").read_text())
        dellk("copy", "feats.ark", "ark,scp:cepstra/raw.ark,cepstra/feats.scp")
        dellk("accumulate-ubm", "ubm", "feats.ark", "ubm.acc")
        dellk("accumulate-ivector", "ivector", "stats.ark", "ivector.acc")
        for models, tests in ("mt", "ct", "mi", "ci"):
            pairs = [f"{models}{row} {tests}{column}" for row in range(4) for column in range(4)]
            write(f"{models}.{tests}", "".join(f"{pair} {draws.normal()}\n" for pair in pairs))
    return folder


def outcome(*words):
    """Whether it succeeds, and what it has written. Records hold the times of files."""
    if CliRunner().invoke(program, words, catch_exceptions=False).exit_code:
        return None
    return {path: path.read_bytes() for path in Path("out").rglob("[!.]*") if path.is_file() and path.suffix != ".json"}


def afresh(*words):
    shutil.rmtree("out", ignore_errors=True)
    return outcome(*words)


def changes_of(path):
    if os.path.isdir(path):
        return [(f"{path}/added.wav", "add"), (os.path.join(path, min(os.listdir(path))), "remove")]
    return [(path, "edit"), (path, "remove")] if os.path.exists(path) else [(path, "add")]


@contextlib.contextmanager
def changed(path, how):
    """Afterwards the file is back, with its old date."""
    if how != "add":
        os.rename(path, "../original")
    if how == "add":
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        shutil.copy("voice.wav", path)
    elif how == "edit":
        content = Path("../original").read_bytes()
        write(path, content.partition(b"\n")[2] if content.isascii() else content[:-400] + bytes(400))
    yield
    if how != "remove":
        os.remove(path)
    if how != "add":
        os.rename("../original", path)


class Ran(Exception):
    pass


def would_run(name, words):
    def stop(**_):
        raise Ran

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(COMMANDS[name], "callback", stop)
        try:
            return outcome(*words) is None
        except Ran:
            return True


@pytest.fixture
def sought(monkeypatch, samples):
    """The paths that are looked for in a copy of the samples, as told by a witness other than the ledger."""
    shutil.copytree(samples, "work")
    monkeypatch.chdir("work")
    paths, real_stat = set(), os.stat

    def stat(path, **keywords):
        paths.add(str(path))
        return real_stat(path, **keywords)

    def signature(path):  # without the time of the last renaming, so that a change can be undone
        return f"stat:{real_stat(path).st_size}:{real_stat(path).st_mtime_ns}" if os.path.exists(path) else "absent"

    monkeypatch.setattr(os, "stat", stat)
    monkeypatch.setattr(ledger, "signature", signature)
    return paths


def here(paths):
    relative = {os.path.relpath(path) for path in paths if path and not path.endswith("|")}
    return {path for path in relative if not path.startswith((".", "out"))}


@pytest.mark.parametrize("name", RESUMABLE)
def test_any_change_gives_the_result_of_a_fresh_run(sought, name):
    words = [name, "--resume", *STEPS[name].split()]
    if name == "import-network":
        toy_network("toy.onnx")
    dellk(*words)
    if name == "adapt":  # it prints its error rates, so it is never skipped
        assert would_run(name, words)
        return
    absent = {path for path in here(sought) if not os.path.exists(path)}
    assert not would_run(name, words)
    first = outcome(*words)
    (stamp,) = Path("out").glob(".*.stamp")
    inputs = here(json.loads(stamp.read_text())["files"])

    changes = [change for path in sorted(inputs) for change in changes_of(path)]
    for change in changes:
        with changed(*change):
            assert would_run(name, words), change
        assert not would_run(name, words), change

    with changed(*random.Random(name).choice(changes)):
        assert outcome(*words) == afresh(*words)

    # Nothing else matters: neither the other files, nor those that it looked for in vain.
    for path in here(str(path) for path in Path().rglob("*") if path.is_file()) - inputs:
        write(path, "other\n")
    for path in absent - inputs:
        with contextlib.suppress(OSError):
            Path(path).write_text("other\n")
    assert afresh(*words) == first


def test_a_vad_that_is_added_is_used(sought):
    words = ["finish-feats", "--resume", "cepstra", "out/feats.ark"]
    first = outcome(*words)
    decisions = [(key, np.arange(len(frames), dtype="f4") % 2) for key, frames in read_table("feats.ark")]
    write_table("cepstra/vad.scp", decisions)
    assert first != outcome(*words) == afresh(*words) is not None


def test_a_noise_that_is_added_is_used(sought):
    words = ["extract-mfcc", "--resume", "--noises=noises", "data/test", "out/feats.ark", "--limit=6", "--threads=1"]
    first = outcome(*words)
    soundfile.write("noises/more/hum.wav", np.sin(np.arange(8000)), 8000)
    assert first != outcome(*words) == afresh(*words) is not None
