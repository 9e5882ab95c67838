"""train-nap on more vectors than it holds."""

import numpy as np
import pytest

from dellk.commands.backend import nap
from dellk.io.kaldi.table_writer import write_table
from dellk.io.store.stages import load_stage
from support import dellk, refused, write

DIM, COUNT = 50, 600


@pytest.fixture
def tables(random, monkeypatch):
    """A table and a copy, with the speakers interleaved. Only the last speakers vary in the strongest direction."""
    monkeypatch.setattr(nap, "_BATCH_BYTES", 4 * DIM * 40)
    monkeypatch.setattr(nap, "_HELD_BYTES", 4 * DIM * 120)
    owners = np.arange(COUNT) % 100
    within = random.standard_normal((2, COUNT, DIM)) * 0.8 ** np.arange(DIM)
    within[:, (owners > 80) & (owners < 90), -1] += 10 * random.standard_normal((2, 54))
    vectors = (50 + 5 * random.standard_normal((100, DIM))[owners] + within).astype("f4")
    for name, rows in zip(("plain.ark", "copy.ark"), vectors, strict=True):
        write_table(name, ((f"u{i}", row) for i, row in enumerate(rows)))
    write("utt2spk", "".join(f"u{i} s{owner}\n" for i, owner in enumerate(owners)))
    return vectors, owners


def assert_is_the_nap_of(vectors, owners):
    vectors = vectors.astype("f8")
    means = {owner: vectors[owners == owner].mean(axis=0) for owner in set(owners)}
    expected = np.linalg.svd(vectors - [means[owner] for owner in owners], full_matrices=False)[2][:4]
    found = load_stage("nap")
    np.testing.assert_allclose(found.directions.T @ found.directions, expected.T @ expected, atol=1e-3)
    np.testing.assert_allclose(found.mean, vectors.mean(axis=0), rtol=1e-5)


def test_all_vectors_count_and_not_only_those_held(tables):
    vectors, owners = tables
    dellk("train-nap", "--rank", 4, "--copies", "copy.ark", "plain.ark", "utt2spk", "nap")
    assert_is_the_nap_of(vectors.reshape(-1, DIM), np.tile(owners, 2))


def test_a_bad_vector_is_named_or_left_out_wherever_it_lies(tables):
    (vectors, _), owners = tables
    vectors[[0, 333], 7] = np.nan
    write_table("plain.ark", ((f"u{i}", row) for i, row in enumerate(vectors)))
    assert "u0" in refused("train-nap", "--rank", 4, "plain.ark", "utt2spk", "nap")
    dellk("train-nap", "--rank", 4, "--skip-failed", "plain.ark", "utt2spk", "nap")
    assert_is_the_nap_of(np.delete(vectors, [0, 333], axis=0), np.delete(owners, [0, 333]))
