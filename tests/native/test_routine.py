"""Arguments and the cache, on small routines in a package of their own."""

import os
import stat
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from dellk.native import cache
from dellk.native.routine import Routine
from support import sh, write

LOOPS = """
import math
import numpy as np
from dellk.native.compiler import compiled
from toy.middle import FACTOR
from . import (
    unused,
    sibling,
)

LARGE = np.arange(200_000)

@compiled
def scale(values):
    for index in range(len(values)):
        values[index] *= FACTOR
    return len(values)

@compiled
def fill(line, out, extra):
    for index in range(len(out)):
        out[index] = line.slope * line.points.table[index, line.points.column] + extra
    return line.points.table.shape[1]

@compiled
def gamma(values):
    values[0] = math.gamma(values[0])
    return 0

@compiled
def look_up(index):
    return LARGE[index]

@compiled
def fail(count):
    if count:
        raise ValueError
    return 0
"""


class Points(NamedTuple):
    table: np.ndarray
    column: int


class Line(NamedTuple):
    points: Points
    slope: float


@pytest.fixture(autouse=True)
def toy(monkeypatch):
    write("toy/loops.py", LOOPS)
    write("toy/middle.py", "import toy.deep.constants\nFACTOR = toy.deep.constants.FACTOR\n")
    write("toy/deep/constants.py", "FACTOR = 2\n")
    for name in ("__init__", "deep/__init__", "unused", "sibling", "stranger"):
        write(f"toy/{name}.py", "")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setenv("DELLK_CACHE", "cache")
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
        del sys.modules[name]


def broken(*_):
    raise AttributeError("this interface has gone")


def doubles():
    values = np.arange(3.0)
    return Routine("toy.loops", "scale")(values) == 3 and values.tolist() == [0, 2, 4]


def test_arguments_arrive():
    table, out = np.arange(12, dtype="i2").reshape(3, 4), np.zeros(3, "f4")
    table.flags.writeable = False
    routine = Routine("toy.loops", "fill")
    for extra in (10, 20):
        assert routine(Line(Points(table, 1), 0.5), out, extra) == 4
        assert out.tolist() == [extra + 0.5, extra + 2.5, extra + 4.5]


@pytest.mark.parametrize(("name", "argument"), [("gamma", np.array([4.5])), ("look_up", 199_999)])
def test_code_that_needs_numba_is_refused_and_never_cached(name, argument):
    with pytest.raises(RuntimeError, match="exists only while Numba is loaded"):
        Routine("toy.loops", name)(argument)
    assert not list(Path().glob("cache/*"))


def test_an_exception_in_a_routine_is_not_lost():
    routine = Routine("toy.loops", "fail")
    assert routine(0) == 0
    with pytest.raises(RuntimeError, match="raised an exception"):
        routine(1)


@pytest.mark.parametrize("values", [np.zeros(6)[::2], np.zeros(()), np.zeros(3, np.dtype("f8").newbyteorder())])
def test_arrays_that_would_be_misread_are_refused(values):
    with pytest.raises(ValueError, match="C-contiguous"):
        Routine("toy.loops", "scale")(values)


def test_cached_code_is_used_and_damaged_code_replaced(monkeypatch, caplog):
    assert doubles()
    (path,) = Path("cache").iterdir()
    whole = path.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr("dellk.native.compiler.compile_to_object", broken)
        assert doubles()
    path.write_bytes(whole[:-100] + bytes(100))
    assert cache.read(path) is None
    assert doubles()
    assert cache.read(path)
    assert not caplog.text


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o007, 0o660)])
def test_cache_files_follow_the_umask(umask, mode):
    before = os.umask(umask)
    try:
        assert doubles()
    finally:
        os.umask(before)
    assert [stat.S_IMODE(path.stat().st_mode) for path in Path("cache").iterdir()] == [mode]


def test_an_edit_to_a_distant_helper_takes_effect():
    script = """python -B -c "
import numpy as np
from dellk.native.routine import Routine
Routine('toy.loops', 'scale')(values := np.ones(1))
print(values[0])" """
    assert float(sh(script).stdout) == 2
    write("toy/deep/constants.py", "FACTOR = 3\n")
    assert float(sh(script).stdout) == 3


def test_the_key_follows_what_shapes_the_code_and_nothing_else(monkeypatch):
    seen = {cache.path_for("toy.loops", "scale")}

    def is_new():
        count = len(seen)
        seen.add(cache.path_for("toy.loops", "scale"))
        return len(seen) > count

    for name, matters in {"stranger": False, "sibling": True, "middle": True}.items():
        write(f"toy/{name}.py", "edited = True\n")
        assert is_new() == matters, name
    for name, matters in {"NUMBA_NUM_THREADS": False, "NUMBA_OPT": True, "NUMBA_BOUNDSCHECK": True}.items():
        monkeypatch.setenv(name, "1")
        assert is_new() == matters, name
    write("other/numba/__init__.py", "")
    monkeypatch.syspath_prepend("other")
    monkeypatch.delitem(sys.modules, "numba", raising=False)
    for version in ("98.0", "99.0"):
        write("other/numba/_version.py", f"version = {version}\n")
        assert is_new()
