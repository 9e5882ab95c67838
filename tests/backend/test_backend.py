from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.svm import SVC

from dellk.backend.linear import score
from dellk.backend.nap import train_nap
from dellk.backend.svm import Background, Enrolment, GramSolver, choose_solver
from dellk.io.kaldi.table_reader import read_table
from dellk.io.kaldi.table_writer import write_table
from dellk.io.store.stages import load_stage
from dellk.settings.backend import SvmSettings
from dellk.sparse import inner_products, unstack
from support import dellk, refused, scores_in, write

seeds = st.integers(0, 10_000)


def matrix(path):
    return np.array([value for _, value in read_table(path)], float)


@pytest.mark.parametrize(("count", "dim", "kind"), [(60, 200, np.asarray), (300, 20, np.asarray), (60, 200, csr_array)])
def test_nap_spans_the_leading_within_speaker_directions(random, count, dim, kind):
    speakers = random.integers(12, size=count)
    nuisance = random.standard_normal((count, 4)) @ random.standard_normal((4, dim))
    vectors = 5 * random.standard_normal((12, dim))[speakers] + nuisance + 0.3 * random.standard_normal((count, dim))
    within = vectors - np.array([vectors[speakers == speaker].mean(axis=0) for speaker in speakers])
    expected = np.linalg.svd(within, full_matrices=False)[2][:4]
    nap = train_nap(kind(vectors.astype("f4")), speakers.astype(str), 4)
    np.testing.assert_allclose(nap.T @ nap, expected.T @ expected, atol=1e-3)


@given(seeds, st.integers(5, 150), st.integers(2, 60), st.integers(1, 6), st.sampled_from([0.1, 1, 100]))
def test_the_svm_reaches_scikit_learns_optimum(seed, count, dim, positives, cost):
    random = np.random.default_rng(seed)
    negatives, own = 50 + random.standard_normal((count, dim)), 50.5 + random.standard_normal((positives, dim))
    model = GramSolver(Background(negatives), SvmSettings(cost=cost)).train([Enrolment(list(own))])
    scale = np.sqrt(negatives.var(axis=0).sum())
    points, labels = np.vstack([negatives, own]), np.repeat([-1, 1], [count, positives])
    standard = (points - negatives.mean(axis=0)) / scale
    theirs = SVC(C=cost, kernel="linear", tol=1e-6).fit(standard, labels)

    def objective(weights, scores):
        return weights @ weights / 2 + cost * np.maximum(1 - labels * scores, 0).sum()

    best = objective(theirs.coef_[0], theirs.decision_function(standard))
    assert objective(model[0, :-1] * scale, score(model, points)[0]) == pytest.approx(best, rel=1e-2, abs=2e-3 * cost)


def test_models_score_as_an_svm_on_projected_vectors(vectors):
    dellk("train-nap", "--rank", 5, "background.ark", "utt2spk", "nap")
    dellk("train-svm", "--nap", "nap", "background.ark", "enroll.ark", "utt2model", "models.ark")
    dellk("score", "--trials", "trials", "models.ark", "test.ark", "scores.txt")
    nap, negatives, scores = load_stage("nap").directions, matrix("background.ark"), scores_in("scores.txt")

    def prepared(points):
        projection = np.eye(40) - nap.T @ nap
        return (
            (np.array(points) - negatives.mean(axis=0))
            @ projection
            / np.sqrt((negatives @ projection).var(axis=0).sum())
        )

    for model in range(6):
        own = [vector for key, vector in vectors["enroll"].items() if key.startswith(f"e{model}")]
        svm = SVC(C=100, kernel="linear", tol=1e-6).fit(prepared([*negatives, *own]), [0] * 120 + [1] * len(own))
        ours = [scores[f"m{model}", key] for key in vectors["test"]]
        np.testing.assert_allclose(ours, svm.decision_function(prepared(matrix("test.ark"))), atol=3e-3)


def test_liblinear_is_chosen_when_the_gram_matrix_is_too_large(random):
    for count, solver in ((4000, "gram"), (30_000, "liblinear")):
        assert choose_solver(Background(random.standard_normal((count, 8))), SvmSettings()) == solver


@pytest.mark.parametrize("solver", ["gram", "liblinear"])
def test_a_models_own_utterances_are_not_its_negatives(vectors, solver):
    write_table("both.ark", (vectors["background"] | {"renamed": vectors["enroll"]["e0-0"]}).items())
    write("one", "e0-0 m0\n")
    dellk("train-svm", "--solver", solver, "both.ark", "enroll.ark", "one", "models.ark")
    dellk("score", "models.ark", "enroll.ark", "scores.txt")
    assert scores_in("scores.txt")["m0", "e0-0"] == pytest.approx(1, abs=0.01)


def test_sparse_and_dense_vectors_give_the_same_scores(vectors):
    found = []
    for form in (np.asarray, csr_array):
        for name, table in vectors.items():
            rows = np.maximum(np.array(list(table.values())) - 5.5, 0)
            write_table(f"{name}.ark", zip(table, unstack(form(rows)), strict=True))
        dellk("train-nap", "--rank", 3, "background.ark", "utt2spk", "nap")
        dellk("train-svm", "--nap", "nap", "background.ark", "enroll.ark", "utt2model", "models.ark")
        dellk("score", "--trials", "trials", "models.ark", "test.ark", "scores.txt")
        found.append(scores_in("scores.txt"))
    assert found[1] == pytest.approx(found[0], abs=3e-3)


def test_nist_enrolment_lists(vectors):
    write_table("enroll.ark", ((f"{key}_B", vector) for key, vector in vectors["enroll"].items()))
    lists = {
        "plain": "e1-0_B 7\ne1-1_B 7\n",
        "male.trn": "7 e1-0.sph:B,e1-1.sph:B\n",
        "enrollment.tsv": "modelid\tsegment\tside\n7\te1-0\tb\n7\te1-1\tb\n",
    }
    found = []
    for name, text in lists.items():
        dellk("train-svm", "background.ark", "enroll.ark", write(name, text), "models.ark")
        found.append(dict(read_table("models.ark"))["7"])
    np.testing.assert_array_equal(found, [found[0]] * 3)


def test_a_rank_that_the_data_cannot_give_is_refused(vectors):
    assert "allow 39" in refused("train-nap", "--rank", 40, "background.ark", "utt2spk", "nap")
    write("singles", "".join(f"{key} {key}\n" for key in vectors["background"]))
    assert "has two vectors" in refused("train-nap", "--rank", 1, "background.ark", "singles", "nap")


@given(seeds, st.integers(1, 30), st.sampled_from([np.asarray, csr_array]))
def test_gram_matrices_in_bands_and_from_sparse_rows(seed, count, kind):
    vectors = np.random.default_rng(seed).poisson(np.geomspace(0.01, 3, 40), (count, 40)).astype("f4")
    with mock.patch("dellk.sparse._SYMMETRIC_ROWS", 16), mock.patch("dellk.sparse._COMMON_COLUMN", 0.1):
        np.testing.assert_array_equal(inner_products(matrix := kind(vectors), matrix), vectors @ vectors.T)
