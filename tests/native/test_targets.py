"""The real routines meet independent references however they are compiled and loaded."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import pytest

REFERENCES = Path(__file__).with_name("references.py")
FEATURES = llvm.get_host_cpu_features()


def checked(setup="", **variables):
    """Runs the references after some Python, and returns the vector width and the messages."""
    program = f"{setup}\nimport runpy; runpy.run_path({str(REFERENCES)!r}, run_name='__main__')"
    environment = os.environ | {"DELLK_CPU": ""} | variables
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return int(done.stdout), done.stderr


def test_this_processor():
    assert checked() == (16 if FEATURES.get("avx512vl") else 8, "")


@pytest.mark.skipif(not FEATURES.get("avx2"), reason="this processor has no AVX2")
def test_avx2():
    assert checked(DELLK_CPU="haswell") == (8, "")


def test_the_oldest_processor_of_this_family():
    assert checked(DELLK_CPU="x86-64" if platform.machine() == "x86_64" else "generic") == (8, "")


def test_wide_vectors_and_other_tiles_when_the_features_cannot_be_read():
    setup = """
import llvmlite.binding
from dellk.native import target
def unknown():
    raise RuntimeError("failed to get host cpu features")
llvmlite.binding.get_host_cpu_features = unknown
target.LANES, target.TILE_LANES = 16, 32
"""
    assert checked(setup, NUMBA_CPU_NAME="generic") == (16, "")
