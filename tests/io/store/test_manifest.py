"""Fusions of fusions, with their quality measures."""

from dataclasses import asdict

import numpy as np
import pytest

from dellk.errors import DellkError
from dellk.io.kaldi.table_writer import recorded_output
from dellk.io.store.lineage import flattened, fused_lineage, require_same_system
from dellk.io.store.manifest import Manifest, read_manifest, write_manifest
from dellk.io.store.records import Record
from dellk.io.store.references import FileRef, StageRef
from dellk.io.store.trained import load_calibration, save_calibration
from dellk.scoring.calibration import Fusion

INNER = Fusion([2.0, 3.0], 1.0, {"test_seconds": [0.5, 0.0, 2.0]})
OUTER = Fusion([4.0, -1.0], 0.25, {"test_seconds": [1.5, 0.0, 2.0], "test_norm": [-2.0, 1.0, 3.0]})


def write_scores(path, fusion=None, *parts):
    record = Record("scores", {"UBM": path}, stages=[StageRef("cosine")])
    if fusion:
        files = {part: FileRef.to(part) for part in parts}
        record = Record("scores", settings=asdict(fusion) | {"calibrated": True}, files=files)
    with recorded_output(path, record) as file:
        file.write(b"m t 1\n")


def test_a_stored_fusion_of_fusions_scores_as_its_steps_do(random):
    for name in "abc":
        write_scores(name)
    write_scores("ab", INNER, "a", "b"), write_scores("abc", OUTER, "ab", "c")
    write_manifest("system.json", Manifest.of_scores("abc"))
    a, b, c, seconds, norms = random.uniform(-1, 4, (5, 20))
    measures = {"test_seconds": seconds, "test_norm": norms}
    expected = OUTER([INNER([a, b], measures), c], measures)
    np.testing.assert_allclose(read_manifest("system.json").fusion([a, b, c], measures), expected)

    lineages = [fused_lineage(INNER, [{"UBM": "a"}, {"UBM": "b"}]), {"UBM": "c"}]
    save_calibration("calibration", OUTER, lineages)
    write_scores("mean", Fusion([1 / 3] * 3), *"abc")
    calibrated = Manifest.of_scores("mean").with_calibration("calibration", *load_calibration("calibration"), False)
    np.testing.assert_allclose(calibrated.fusion([a, b, c], measures), expected)


def test_measures_with_other_ranges_are_refused():
    with pytest.raises(DellkError, match="test_seconds over different ranges"):
        flattened(Fusion([1.0], 0.0, {"test_seconds": [1.0, 0.0, 5.0]}), [INNER])


def test_quality_weights_tell_systems_apart():
    plain, with_quality = (fused_lineage(fusion, [{}, {}]) for fusion in (Fusion(INNER.weights, INNER.offset), INNER))
    with pytest.raises(DellkError, match="different systems or weights"):
        require_same_system("plain", plain, "other", with_quality)
