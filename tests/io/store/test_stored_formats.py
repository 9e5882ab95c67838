"""Files that a released dellk wrote must still open, and mean the same."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from dellk.io.kaldi.table_reader import read_table
from dellk.io.store.lineage import common_lineage
from dellk.io.store.records import FORMAT_VERSION
from support import ROOT, dellk, refused, scores_in, write


@pytest.fixture(params=sorted(path.name for path in (ROOT / "tests/fixtures").glob("v*")), autouse=True)
def stored(request, in_temporary_folder):
    shutil.copytree(ROOT / f"tests/fixtures/{request.param}", ".", dirs_exist_ok=True)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("accumulate-stats --first-order ubm feats.ark", "stats.ark"),
        ("make-supervectors --kernel gsv ubm stats.ark", "background.ark"),
        ("train-svm --nap nap background.ark background.ark utt2spk", "cohort_models.ark"),
        ("count-symbols vocab text", "counts.ark"),
    ],
)
def test_tables_come_out_as_they_did(command, expected):
    dellk(*command.split(), "out.ark")
    for (_, ours), (_, then) in zip(read_table("out.ark"), read_table(expected), strict=True):
        np.testing.assert_allclose(*(getattr(value, "values", value) for value in (ours, then)), rtol=0.02, atol=0.02)
    lineages = [json.loads(dellk("info", "--json", name).stdout)["lineage"] for name in ("out.ark", expected)]
    assert lineages[0].keys() >= lineages[1].keys()
    common_lineage(("out.ark", lineages[0]), (expected, lineages[1]))


def test_scores_come_out_as_they_did():
    dellk("fuse", "--calibration", "calibration", "scores.txt", "out.txt")
    assert scores_in("out.txt") == pytest.approx(scores_in("llrs.txt"), abs=1e-4)
    verdict = dellk("verify", "--min-speech", 0.1, "model", "speaker", "voice.wav").stdout
    assert float(verdict.split()[0]) == pytest.approx(float(Path("verdict.txt").read_text().split()[0]), abs=0.01)
    assert "log-likelihood" in dellk("update-ubm", "ubm", "acc", "next").stderr


def test_later_stages_and_galleries_come_out_as_they_did():
    if not Path("plda").exists():
        pytest.skip("version 1 had none of these")
    for command, expected in (
        ("transform projection background.ark", "projected.ark"),
        ("make-models plda projected.ark utt2spk", "plda_models.ark"),
        ("extract-vectors ivector stats.ark", "ivectors.ark"),
        ("extract-vectors codebooks feats.ark", "eslr.ark"),
    ):
        test_tables_come_out_as_they_did(command, expected)
    dellk("export", "system.json", "again")
    assert "first" in dellk("identify", "--min-speech", 0.1, "again", "gallery", "voice.wav").stdout


def test_a_newer_version_is_refused():
    record = json.loads(Path("stats.ark.json").read_text())
    write("stats.ark.json", json.dumps(record | {"version": FORMAT_VERSION + 1}))
    assert "upgrade dellk" in refused("copy", "stats.ark", "out.ark")


def test_a_finished_experiment_exports_the_model_that_it_did():
    dellk("export", "--trust-calibration", "--calibration", "calibration", ".", "again")
    dellk("enroll", "--min-speech", 0.1, "again", "voice.wav", "enrolled")
    dellk("enroll", "--min-speech", 0.1, "model", "voice.wav", "enrolled then")
    now, then = (
        json.loads(dellk("verify", "--json", "--min-speech", 0.1, *files, "voice.wav").stdout)["system_score"]
        for files in (("again", "enrolled"), ("model", "enrolled then"))
    )
    assert now == pytest.approx(then, abs=0.01)
