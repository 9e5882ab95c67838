import numpy as np
import pytest
from scipy.special import softmax

import dellk as api
from support import dellk, refused, sh


def test_vectors_are_each_codebooks_eslr_by_the_formula(feats):
    dellk(
        "train-extractor",
        "--kind",
        "codebooks",
        "--codebooks",
        5,
        "--columns",
        2,
        "--num-gauss",
        8,
        "feats.scp",
        "books",
    )
    dellk("extract-vectors", "books", "feats.scp", "vectors.ark")
    books = api.load_stage("books")
    assert np.ptp(np.bincount(books.columns.ravel(), minlength=5)) <= 2
    for key, vector in api.read_table("vectors.ark"):
        expected = []
        for columns, book in zip(books.columns, books.books, strict=True):
            distances = ((feats[key][:, None, columns] - book.means) ** 2 / book.variances).sum(axis=2)
            counts = softmax(np.log(book.weights) - distances / 2, axis=1).sum(axis=0)
            expected += list(np.sqrt((counts + 0.08 * book.weights) / (counts.sum() + 0.08) / 5))
        np.testing.assert_allclose(vector, expected, atol=1e-3)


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
