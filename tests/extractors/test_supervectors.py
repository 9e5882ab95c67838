import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from dellk.extractors.supervectors import RankTable, map_estimate
from dellk.io.kaldi.table_reader import read_table
from dellk.io.store.trained import load_ubm
from dellk.sparse import dense
from support import dellk

seeds = st.integers(0, 10_000)


def matrix(path):
    return np.array([value for _, value in read_table(path)], float)


@given(seeds, st.floats(1e-4, 10))
def test_the_map_estimate_is_a_distribution_between_the_counts_and_the_prior(seed, tau):
    random = np.random.default_rng(seed)
    counts, prior = random.poisson(2, (3, 20)).astype("f4") * [[1], [1], [0]], random.dirichlet(np.ones(20))
    estimate, plain = map_estimate(counts, prior, tau), map_estimate(counts[:2], prior, 0)
    np.testing.assert_allclose(estimate.sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(estimate[2], prior, rtol=1e-5)
    np.testing.assert_allclose(plain, counts[:2] / counts[:2].sum(axis=1, keepdims=True), rtol=1e-5)
    assert ((estimate[:2] - plain) * (estimate[:2] - prior) <= 1e-9).all()


def test_the_kernels_follow_the_papers_equations(ubm):
    dellk("accumulate-stats", "--first-order", ubm, "feats.scp", "stats.ark")
    gmm, statistics = load_ubm(ubm).gmm, matrix("stats.ark")
    counts, sums = statistics[:, :, 0], statistics[:, :, 1:]
    weights = (counts + 0.01 * 32 * gmm.weights) / (counts.sum(axis=1, keepdims=True) + 0.01 * 32)
    means = (sums + 4 * gmm.means) / (counts[:, :, None] + 4)
    expected = {
        "el": weights,
        "elr": weights / np.sqrt(gmm.weights),
        "eslr": np.sqrt(weights),
        "rank": (weights[None] < weights[:, None]).mean(axis=1),
        "gsv": (np.sqrt(gmm.weights)[:, None] * means / np.sqrt(gmm.variances)).reshape(12, -1),
    }
    for kernel, vectors in expected.items():
        dellk("make-supervectors", "--kernel", kernel, "--background", "stats.ark", ubm, "stats.ark", "out.ark")
        np.testing.assert_allclose(matrix("out.ark"), vectors, atol=1e-5)


@given(seeds, st.integers(1, 40), st.booleans(), st.booleans())
def test_ranks_count_strictly_smaller_values(seed, count, sparse_table, sparse_values):
    random = np.random.default_rng(seed)
    background, values = (random.poisson(1, (rows, 9)).astype("f4") for rows in (count, 5))
    table = RankTable.from_batches([csr_array(background) if sparse_table else background], count, 9)
    ranks = dense(table.ranks(csr_array(values) if sparse_values else values))
    np.testing.assert_allclose(ranks, (background[None] < values[:, None]).mean(axis=1), atol=1e-6)
