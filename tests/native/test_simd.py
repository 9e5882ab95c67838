import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numba.core.errors import TypingError

from dellk.native import simd
from dellk.native.target import LANES


@numba.njit
def copy(source, out):
    simd.store(out, (0,), simd.load(source, (0,)))


@numba.njit
def exponentials(values):
    for at in range(0, len(values), LANES):
        simd.store(values, (at,), simd.exp(simd.load(values, (at,))))


@numba.njit
def select(floor, values, tags, values_out, tags_out):
    return simd.append_at_least(floor, simd.load(values, (0,)), simd.load(tags, (0,)), values_out, tags_out, (1,))


@pytest.mark.parametrize("dtype", ["f4", "i4"])
def test_floats_and_tags_are_copied(dtype):
    out = np.zeros(LANES + 1, dtype)
    copy(np.arange(1, 100, dtype=dtype), out)
    assert out.tolist() == [*range(1, LANES + 1), 0]


@pytest.mark.parametrize(("source", "out"), [("f8", "f4"), ("i2", "f4"), ("f4", "f8"), ("f4", "i4"), ("i4", "f4")])
def test_other_dtypes_are_refused(source, out):
    with pytest.raises(TypingError, match="needs a C-contiguous array of"):
        copy(np.zeros(LANES, source), np.zeros(LANES, out))


def test_strides_and_missing_indices_are_refused():
    with pytest.raises(TypingError, match="needs a C-contiguous array of"):
        copy(np.zeros(2 * LANES, "f4")[::2], np.zeros(LANES, "f4"))
    with pytest.raises(TypingError, match="needs a tuple of 2 indices"):
        copy(np.zeros((2, LANES), "f4"), np.zeros(LANES, "f4"))


def test_exp_is_as_accurate_as_it_says():
    values = np.linspace(-100, 0, 1000 * LANES, dtype="f4")
    expected = np.exp(np.maximum(values, -80).astype(float))
    exponentials(values)
    np.testing.assert_allclose(values, expected, rtol=1e-5)


@given(arrays("f4", LANES, elements=st.integers(-3, 3)), st.integers(-4, 4))
def test_lanes_that_reach_the_floor_are_appended_in_order(values, floor):
    tags, values_out, tags_out = np.arange(LANES, dtype="i4"), np.zeros(LANES + 1, "f4"), np.zeros(LANES + 1, "i4")
    count = select(floor, values, tags, values_out, tags_out)
    assert values_out[1 : 1 + count].tolist() == values[values >= floor].tolist()
    assert tags_out[1 : 1 + count].tolist() == tags[values >= floor].tolist()
