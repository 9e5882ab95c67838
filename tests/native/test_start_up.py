"""What a command loads, and job arrays that meet the cache in any state."""

import re
import shutil
from pathlib import Path

import pytest
import soundfile

from dellk.corpus.voices import Voice
from support import ROOT, dellk, sh, write


def imported_by(command):
    report = sh(f"python -X importtime -m dellk {command}").stderr
    return set(re.findall(r"^import time:.*\| +(\w+)", report, re.MULTILINE))


@pytest.mark.parametrize("cache", ["cold", "unwritable", "damaged"])
def test_many_tasks_start_at_once_whatever_the_cache(feats, cache):
    """The install is a copy, and must be left as it was."""
    shutil.copytree(ROOT / "dellk", "install/dellk", ignore=shutil.ignore_patterns("__pycache__"))
    write("unwritable", "a file, where a folder would have to be")
    setup = f"export PYTHONPATH=install PYTHONDONTWRITEBYTECODE=1 DELLK_CACHE={cache}/dellk\n"
    if cache == "damaged":
        sh(setup + "dellk finish-feats feats.ark first.ark; truncate --size=500 damaged/dellk/*")
    before = sorted(Path("install").rglob("*"))
    sh(setup + "dellk run --max-jobs-run 4 JOB=1:4 x.JOB.log dellk finish-feats --job JOB/4 feats.ark JOB.ark")
    dellk("merge", "1.ark", "2.ark", "3.ark", "4.ark", "merged.ark"), dellk("finish-feats", "feats.ark", "whole.ark")
    assert Path("merged.ark").read_bytes() == Path("whole.ark").read_bytes()
    assert sorted(Path("install").rglob("*")) == before


def test_a_warm_start_does_not_import_numba(feats):
    dellk("finish-feats", "feats.ark", "out.ark")
    assert imported_by("finish-feats feats.ark out.ark") & {"llvmlite", "numba"} == {"llvmlite"}
    assert "numpy" not in imported_by("--help")


def test_a_warm_start_of_extract_mfcc_does_not_import_scipy(random):
    soundfile.write("a.wav", Voice.draw(random).speak(2, random), 8000)
    dellk("extract-mfcc", write("wav.scp", "a a.wav\n"), "first.ark")
    assert not imported_by("extract-mfcc wav.scp second.ark") & {"scipy", "numba"}
    assert Path("first.ark").read_bytes() == Path("second.ark").read_bytes()


def test_commands_that_run_no_routine_load_no_llvm(ubm, vectors):
    dellk("accumulate-stats", ubm, "feats.scp", "counts.ark")
    dellk("train-svm", "background.ark", "enroll.ark", "utt2model", "models.ark")
    for command in (
        "make-supervectors --kernel eslr ubm counts.ark eslr.ark",
        "train-nap --rank 2 background.ark utt2spk nap",
        "score --trials trials models.ark test.ark scores.txt",
        "fuse scores.txt scores.txt fused.txt",
        "eval scores.txt trials",
        "merge enroll.ark test.ark both.ark",
        "info ubm",
        "copy feats.scp copied.ark",
    ):
        assert imported_by(command) & {"numpy", "llvmlite", "numba"} == {"numpy"}, command


def test_a_disabled_compiler_is_named(feats):
    done = sh("NUMBA_DISABLE_JIT=1 dellk finish-feats feats.ark out.ark", check=False)
    assert done.returncode and "NUMBA_DISABLE_JIT is set" in done.stderr


@pytest.mark.parametrize("name", ["avx2", "i386"])
def test_a_processor_that_llvm_cannot_compile_for_is_named(feats, name):
    done = sh(f"DELLK_CPU={name} dellk finish-feats feats.ark out.ark", check=False)
    assert done.returncode == 1 and f"error: DELLK_CPU is '{name}'" in done.stderr and "haswell" in done.stderr
