"""What tests import."""

import importlib.util
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import strategies as st

from dellk.commands.main import _PACKAGE_OF, program

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
COMMANDS = {name: program.get_command(None, name) for name in _PACKAGE_OF}


def need(present, reason):
    """CI sets DELLK_REQUIRE_TOOLS, so that a missing tool cannot pass as a skip there."""
    if not present:
        (pytest.fail if os.environ.get("DELLK_REQUIRE_TOOLS") else pytest.skip)(reason)


def shared(name):
    """A folder of ../shared. A checkout may stand alone, even in CI; but a ../shared that is there must be whole."""
    if not SHARED.is_dir():
        pytest.skip("the samples and corpora in ../shared are not here")
    need((SHARED / name).is_dir(), f"../shared has no {name}")
    return SHARED / name


def dellk(*arguments):
    """Run a command in this process. It must succeed."""
    result = CliRunner().invoke(program, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def refused(*arguments):
    """The message of a command that must fail, without a traceback and without touching any file."""
    before = _snapshot()
    result = CliRunner().invoke(program, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code != 0, result.output
    assert _snapshot() == before
    return result.stderr


def _snapshot():
    return {path: path.stat().st_mtime_ns for path in Path.cwd().rglob("*") if path.is_file()}


def sh(script, check=True, **keywords):
    done = subprocess.run(["bash", "-euo", "pipefail", "-c", script], capture_output=True, text=True, **keywords)
    assert not check or done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    return done


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return str(path)


def scores_in(path):
    return {(model, test): float(score) for model, test, score in map(str.split, Path(path).read_text().splitlines())}


def mutations(originals):
    """Files with a few bytes changed, put in or taken out, and maybe cut short."""
    edits = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3), st.binary(max_size=4)), max_size=3)

    def mutate(original, changes, kept):
        content = bytearray(original)
        for place, length, replacement in changes:
            content[int(place * len(content)) : int(place * len(content)) + length] = replacement
        return bytes(content[: int(kept * len(content))])

    return st.builds(mutate, st.sampled_from(originals), edits, st.just(1) | st.floats(0, 1))


def eer_of(scores, trials):
    return json.loads(dellk("eval", "--json", scores, trials).stdout)["eer"]


def assert_export_reproduces(source, scores, data, *options):
    """For the lowest and the highest trial of a DATA from `prepare-data`, where a model has its utterance's id."""
    audio = dict(map(str.split, Path(data, "test/wav.scp").read_text().splitlines()))
    ranked = sorted(scores_in(scores).items(), key=lambda item: item[1])
    dellk("export", *options, source, "exported")
    for (model, test), expected in (ranked[0], ranked[-1]):
        dellk("enroll", "--overwrite", "exported", audio[model], "enrolled")
        verdict = json.loads(dellk("verify", "--json", "--threshold", 0, "exported", "enrolled", audio[test]).stdout)
        assert verdict["system_score"] == pytest.approx(expected, rel=2e-3, abs=5e-3)


def toy_network(path):
    """An ONNX network for --maker 3d-speaker: the mean over time of 64 rectified mixtures of the filter banks."""
    need(importlib.util.find_spec("onnxruntime"), "the onnx extra is not installed")
    import onnx

    text = """<ir_version: 8, opset_import: ["": 13]>
        toy (float[batch, frames, 80] x) => (float[batch, 64] y) {
            mixed = MatMul(x, weights)  rectified = Relu(mixed)
            pooled = ReduceMean<axes = [1], keepdims = 0>(rectified)
            usual = ReduceMean<axes = [1]>(pooled)  y = Sub(pooled, usual)
        }"""
    model = onnx.parser.parse_model(text)
    weights = np.random.default_rng(0).standard_normal((80, 64), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights / np.linalg.norm(weights, axis=0), "weights"))
    onnx.save(model, path)
