import numpy as np
import pytest
from scipy.special import softmax

import dellk as api
from dellk.extractors.codebooks import Codebooks
from dellk.gmm.model import Gmm
from support import dellk, refused, sh


def by_the_formula(books, frames):
    parts = []
    for columns, book in zip(books.columns, books.books, strict=True):
        distances = ((frames[:, None, columns] - book.means) ** 2 / book.variances).sum(axis=2)
        counts = softmax(np.log(book.weights) - distances / 2, axis=1).sum(axis=0)
        prior = 0.01 * book.size
        parts.append(np.sqrt((counts + prior * book.weights) / (len(frames) + prior) / len(books.books)))
    return np.concatenate(parts)


@pytest.mark.parametrize("size", [1, 64, 150])
def test_any_lengths_and_far_frames_get_exact_posteriors_whatever_the_batch(random, size):
    mixtures = [
        Gmm(random.dirichlet(np.ones(size)), 50 + random.standard_normal((size, 3)), 0.5 + random.random(3))
        for _ in range(2)
    ]
    books = Codebooks(5, np.array([[0, 2, 4], [1, 2, 3]]), mixtures)
    utterances = [(50 + random.standard_normal((length, 5))).astype("f4") for length in (1, 6, 0, 7, 500)]
    utterances[1][2] += 100
    vectors = books.extract(utterances)
    for frames, vector in zip(utterances, vectors, strict=True):
        np.testing.assert_allclose(vector, by_the_formula(books, frames), atol=5e-5)
        np.testing.assert_array_equal(vector, books.extract([frames])[0])


def test_the_commands_give_each_codebooks_eslr_by_the_formula(feats):
    options = ["--kind", "codebooks", "--codebooks", 5, "--columns", 2, "--num-gauss", 8]
    dellk("train-extractor", *options, "feats.scp", "books")
    dellk("extract-vectors", "books", "feats.scp", "vectors.ark")
    books = api.load_stage("books")
    assert np.ptp(np.bincount(books.columns.ravel(), minlength=5)) <= 2
    for key, vector in api.read_table("vectors.ark"):
        np.testing.assert_allclose(vector, by_the_formula(books, feats[key]), atol=1e-4)


def test_features_of_another_dimension_are_refused(feats):
    dellk("train-extractor", "--kind", "codebooks", "--codebooks", 1, "--num-gauss", 4, "feats.scp", "books")
    api.write_table("other.ark", [("a", np.ones((9, 4)))])
    assert "key a" in refused("extract-vectors", "books", "other.ark", "vectors.ark")


def test_several_extractors_in_one_pass_equal_each_from_its_features(corpus):
    data = corpus / "data/cohort"
    dellk("extract-mfcc", "--cmvn", "none", data, "feats.ark")
    kinds = ["codebooks", "gsv", "pooled"]
    for kind in kinds:
        dellk("train-extractor", "--kind", kind, "--codebooks", 2, "--num-gauss", 4, "feats.ark", kind + ".stage")
    dellk("extract-vectors", "--compress", *(kind + ".stage" for kind in kinds), data, "{}.ark")
    for kind in kinds:
        dellk("extract-vectors", kind + ".stage", "feats.ark", "alone.ark", "--overwrite")
        for (_, row), (_, vector) in zip(api.read_table(f"{kind}.ark"), api.read_table("alone.ark"), strict=True):
            assert row[0] == pytest.approx(vector, abs=1e-4 * float(np.ptp(vector)))


def test_kaldi_reads_compressed_vectors(kaldi, feats):
    dellk("extract-vectors", "--compress", "pooled", "feats.scp", "small.ark")
    sh("copy-matrix ark:small.ark ark:plain.ark")
    for key, row in api.read_table("plain.ark"):
        assert row[0] == pytest.approx([*feats[key].mean(axis=0), *np.log(feats[key].std(axis=0))], abs=1e-3)
