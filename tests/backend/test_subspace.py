import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import dellk as api
from dellk.backend.subspace import leading_directions
from support import dellk


@given(st.integers(0, 2**32), st.integers(2, 200), st.integers(1, 30), st.sampled_from([1e-6, 1, 1e6]))
def test_the_directions_hold_the_variance_of_the_exact_ones(seed, dim, rank, scale):
    random = np.random.default_rng(seed)
    vectors = (scale * random.standard_normal((60, dim)) / np.arange(1, dim + 1) ** 0.5).astype("f4")
    exact = np.linalg.svd(vectors.astype(float), compute_uv=False)[:rank] ** 2
    directions = leading_directions(lambda rows: rows @ vectors.T @ vectors, dim, rank, 1e-4)
    np.testing.assert_allclose(directions @ directions.T, np.eye(len(exact)), atol=1e-4)
    np.testing.assert_allclose(((vectors @ directions.T) ** 2).sum(dtype=float), exact.sum(), rtol=1e-3)


def test_a_nap_removes_the_mean_and_its_directions(vectors):
    dellk("train-nap", "--rank", 3, "background.ark", "utt2spk", "nap")
    dellk("transform", "nap", "background.ark", "out.ark")
    out = np.array([vector for _, vector in api.read_table("out.ark")])
    np.testing.assert_allclose(out.mean(axis=0), 0, atol=1e-4)
    assert np.linalg.matrix_rank(out, tol=1e-3) == 40 - 3
