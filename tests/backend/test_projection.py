import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from dellk.backend import projection_training, scatter
from dellk.backend.projection import Projection
from dellk.backend.projection_training import train_projection
from dellk.errors import DellkError
from dellk.io.kaldi.table_writer import write_table
from dellk.io.store.stages import open_stage
from dellk.settings.plda import ProjectionSettings
from dellk.sparse import unstack
from support import dellk, refused, write

SHORT_AND_LONG = pytest.mark.parametrize("dim", [20, 5000])
DENSE_AND_SPARSE = pytest.mark.parametrize("form", [np.asarray, csr_array])


def draw(random, dim, count=90):
    """Ten speakers in 16 directions of falling strength, far from the origin."""
    labels = random.integers(10, size=count)
    hidden = (random.standard_normal((10, 16))[labels] + random.standard_normal((count, 16))) * 0.85 ** np.arange(16)
    return (5 + hidden @ random.standard_normal((16, dim))).astype("f4"), labels


def trained(vectors, labels, **settings):
    return train_projection(vectors, labels, ProjectionSettings(normalise_length=False, **settings))


def assert_same_but_for_signs(found, wanted):
    np.testing.assert_allclose(found * np.sign((found * wanted).sum(axis=0)), wanted, atol=2e-3 * wanted.std())


@SHORT_AND_LONG
@DENSE_AND_SPARSE
@pytest.mark.parametrize("whiten", [False, True])
def test_pca_is_scikit_learns(random, monkeypatch, dim, form, whiten):
    monkeypatch.setattr(scatter, "BATCH_VALUES", 500)
    vectors, labels = draw(random, dim)
    before = vectors.copy()
    wanted = PCA(6, whiten=whiten, svd_solver="full").fit_transform(vectors.astype("f8"))
    found = trained(form(vectors), labels, pca_dim=6, whiten=whiten, shrinkage=0)(form(vectors))
    assert_same_but_for_signs(found, wanted * (90 / 89) ** (whiten / 2))
    np.testing.assert_array_equal(vectors, before)


@SHORT_AND_LONG
def test_lda_after_pca_is_scikit_learns(random, dim):
    vectors, labels = draw(random, dim)
    reduced = PCA(12, svd_solver="full").fit_transform(vectors.astype("f8"))
    wanted = LinearDiscriminantAnalysis(solver="eigen", n_components=4).fit_transform(reduced, labels)
    found = trained(vectors, labels, pca_dim=12, lda_dim=4, shrinkage=0)(vectors)
    assert_same_but_for_signs(found, wanted * (80 / 90) ** 0.5)  # theirs divides the scatter by all the vectors


@DENSE_AND_SPARSE
def test_by_default_it_centres_and_normalises_length(random, form):
    vectors, labels = draw(random, 5000)
    centred = vectors - vectors.mean(axis=0, dtype="f8")
    wanted = centred / np.sqrt((centred**2).mean(axis=1, keepdims=True))
    np.testing.assert_allclose(train_projection(form(vectors), labels)(form(vectors)), wanted, atol=1e-5)


def test_a_sample_finds_the_axes_and_all_vectors_give_the_mean(random, monkeypatch):
    monkeypatch.setattr(projection_training, "_SAMPLE_VECTORS", 40)
    monkeypatch.setattr(projection_training, "_SHORT", 100)
    vectors, labels = draw(random, 300, 200)
    assert len(projection_training.sample_rows(200, 300, 300, ProjectionSettings(pca_dim=16))) == 40
    projected = trained(vectors, labels, pca_dim=16)(vectors)
    np.testing.assert_allclose(pdist(projected), pdist(vectors), rtol=1e-3)
    np.testing.assert_allclose(projected.mean(axis=0), 0, atol=1e-3)


@SHORT_AND_LONG
@DENSE_AND_SPARSE
def test_sizes_beyond_the_data_are_refused_or_lowered(random, dim, form):
    vectors, labels = draw(random, dim)
    vectors = form(vectors)
    with pytest.raises(DellkError, match=r"--pca-dim is 200, .* only 16 directions.*--at-most"):
        trained(vectors, labels, pca_dim=200)
    with pytest.raises(DellkError, match=r"--lda-dim is 10, .* 10 speakers apart in only 9"):
        trained(vectors, labels, pca_dim=16, lda_dim=10)
    assert trained(vectors, labels, pca_dim=200, at_most=True).output_dim == 16
    assert trained(vectors[:5], labels[:5], pca_dim=200, at_most=True, shrinkage=0).output_dim == 4
    assert trained(vectors, labels, pca_dim=200, lda_dim=200, at_most=True, shrinkage=0).output_dim == 9
    assert trained(vectors, labels, pca_dim=200, lda_dim=200, at_most=True).output_dim == 16
    with pytest.raises(DellkError, match="all the same"):
        trained(vectors[[0] * 90], labels, pca_dim=3, at_most=True)


def test_bad_arrays_are_refused(random):
    vectors, labels = draw(random, 20)
    projection = train_projection(vectors, labels)
    for message, call in {
        "dimension 20, not 19": lambda: projection(vectors[:, 1:]),
        "is zero": lambda: projection(projection.mean[None]),
        "projected vector holds NaN": lambda: projection(vectors * np.nan),
        "a vector holds NaN, inf": lambda: trained(vectors, labels)(vectors * np.nan),
        "NaN or infinite": lambda: trained(vectors * np.nan, labels),
        "--pca-dim": lambda: trained(np.ones((90, 5000)), labels, lda_dim=2),
        "rows at most": lambda: trained(csr_array((90, 10**8)), labels, pca_dim=50),
    }.items():
        with pytest.raises(DellkError, match=message):
            call()


@SHORT_AND_LONG
@DENSE_AND_SPARSE
def test_the_command_gives_what_the_function_gives(random, dim, form):
    vectors, labels = draw(random, dim, 45)
    copies = draw(random, dim, 45)[0]
    for name, rows in (("vectors.ark", vectors), ("copies.ark", copies)):
        write_table(name, ((f"u{i}", vector) for i, vector in enumerate(unstack(form(rows)))))
    write("utt2spk", "".join(f"u{i} s{label}\n" for i, label in enumerate(labels[:40])))
    arguments = ["--pca-dim", 12, "--lda-dim", 50, "--copies", "copies.ark", "vectors.ark", "utt2spk", "projection"]
    assert "--at-most" in refused("train-projection", *arguments)
    assert "80 vectors done" in dellk("train-projection", "--at-most", *arguments).stderr
    settings = ProjectionSettings(pca_dim=12, lda_dim=50, at_most=True)
    wanted = train_projection(np.r_[vectors[:40], copies[:40]], np.tile(labels[:40], 2), settings)
    assert_same_but_for_signs(open_stage("projection", Projection).stage(vectors), wanted(vectors))
