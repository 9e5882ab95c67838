"""Symbol sequences through the back end."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from dellk.extractors.ngrams import Vocabulary
from dellk.io.kaldi.table_reader import read_table
from dellk.io.kaldi.table_writer import write_table
from dellk.settings.extractors import VocabularySettings
from dellk.sparse import SparseVector
from support import ROOT, dellk, need, refused, sh, write

texts = st.lists(
    st.lists(st.text("abé", min_size=1, max_size=3), min_size=1, max_size=8).map(" ".join), min_size=1, max_size=5
)


@given(texts, st.sampled_from(["char", "token"]), st.integers(1, 4))
def test_counts_match_scikit_learn(lines, unit, order):
    vocabulary = Vocabulary.from_texts(lines, VocabularySettings(unit=unit, order=order, min_count=1))
    theirs = CountVectorizer(analyzer=unit.replace("token", "word"), ngram_range=(1, order), token_pattern=r"\S+")
    expected = theirs.fit_transform(lines).toarray()[:, [theirs.vocabulary_[event] for event in vocabulary.events]]
    assert len(vocabulary.events) == len(theirs.vocabulary_)
    np.testing.assert_array_equal([vocabulary.count(line).dense() for line in lines], expected)
    np.testing.assert_allclose(vocabulary.prior, expected.sum(axis=0) / expected.sum())


def test_integer_tables_count_like_text():
    write_table("ali.ark", [("a", np.array([3, 3, 7], "i4")), ("b", np.array([7, 3], "i4"))])
    dellk("train-vocab", "--min-count", 1, "ali.ark", "vocab")
    dellk("count-symbols", "vocab", "ali.ark", "one.ark")
    dellk("count-symbols", "vocab", write("text", "a 3 3 7\r\nb\t7  3\r\n"), "two.ark")
    assert Path("one.ark").read_bytes() == Path("two.ark").read_bytes()
    assert "c: other: none of its events" in refused("count-symbols", "vocab", write("other", "c 9\n"), "out.ark")


@pytest.mark.parametrize("kernel", ["el", "elr", "eslr", "rank"])
def test_dna_is_classified_without_dense_storage(random, kernel):
    genomes = ["".join(random.choice(list("ACGT"), 3000)) for _ in range(4)]
    for part in ("train", "test"):
        reads = [(f"{part}{i}", i % 4, random.integers(2700)) for i in range(120)]
        write(f"{part}.txt", "".join(f"{key} {genomes[g][start : start + 300]}\n" for key, g, start in reads))
        write(f"{part}.classes", "".join(f"{key} genome{g}\n" for key, g, _ in reads))
    dellk("train-vocab", "--unit", "char", "--min-order", 9, "--order", 9, "train.txt", "vocab")
    for part in ("train", "test"):
        dellk("count-symbols", "--skip-failed", "vocab", f"{part}.txt", f"{part}.ark")
        dellk(
            "make-supervectors",
            "--kernel",
            kernel,
            "--background",
            "train.ark",
            "vocab",
            f"{part}.ark",
            f"{part}.vec.ark",
        )
    vector = next(read_table("test.vec.ark"))[1]
    assert isinstance(vector, SparseVector) and vector.dim > 20 * len(vector.values)
    dellk("train-nap", "--rank", 1, "train.vec.ark", "train.classes", "nap")
    dellk("train-svm", "--nap", "nap", "train.vec.ark", "train.vec.ark", "train.classes", "models.ark")
    dellk("score", "models.ark", "test.vec.ark", "scores")
    figures = json.loads(dellk("eval-classes", "--json", "--decisions", "chosen", "scores", "test.classes").stdout)
    right = set(Path("chosen").read_text().splitlines()) & set(Path("test.classes").read_text().splitlines())
    assert figures["accuracy"] == pytest.approx(100 * len(right) / 120) and figures["accuracy"] > 90


def test_language_identification_on_installed_translations():
    need(shutil.which("msgunfmt"), "gettext is not installed")
    if not all(os.path.exists(f"/usr/share/locale/de/LC_MESSAGES/{name}.mo") for name in ("coreutils", "grep")):
        pytest.skip("the translations of coreutils and grep are not installed")
    printed = sh(
        f"'{ROOT}/recipes/language_id/run.sh' --languages 'de fr nl pl' --per-language 60 /usr/share/locale exp"
    ).stdout
    assert [float(line.split()[2].rstrip("%")) > 90 for line in printed.splitlines()] == [True] * 3
    train, test = (
        {line.split(" ", 1)[1] for line in Path(f"exp/{part}.txt").read_text().splitlines()}
        for part in ("train", "test")
    )
    assert not train & test
