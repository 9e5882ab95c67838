from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from dellk.backend import scatter
from dellk.backend.plda import Plda
from dellk.backend.plda_training import adapt_plda, train_plda
from dellk.errors import DellkError
from dellk.io.kaldi.table_writer import write_table
from dellk.io.store.stages import load_stage, open_stage
from dellk.scoring.metrics import evaluate
from dellk.settings.plda import PldaSettings
from support import dellk, refused, write


def draw(random, speakers, each, dim):
    """Voices of falling variance, in axes that are the same for every draw."""
    labels = np.repeat(np.arange(speakers), each)
    voices = random.standard_normal((speakers, dim)) * np.linspace(1, 0.3, dim)
    mixing = np.eye(dim) + 0.3 * np.random.default_rng(dim).standard_normal((dim, dim)) / dim**0.5
    return (3 + (voices[labels] + random.standard_normal((len(labels), dim))) @ mixing).astype("f4"), labels


def covariances(plda):
    back = np.linalg.inv(plda.transform.astype("f8"))
    return back @ back.T, back * plda.between @ back.T


@given(st.integers(1, 5), st.lists(st.integers(1, 4), min_size=1, max_size=3), st.integers(0, 99))
def test_a_score_is_the_likelihood_ratio_of_all_the_vectors(dim, counts, seed):
    random = np.random.default_rng(seed)
    transform = np.eye(dim) + 0.15 * random.standard_normal((dim, dim))
    plda = Plda(*(part.astype("f4") for part in (random.random(dim), transform, 3 * random.random(dim))), False)
    within, between = covariances(plda)

    def one_speaker(vectors):
        joint = np.kron(np.eye(len(vectors)), within) + np.kron(np.ones((len(vectors),) * 2), between)
        return multivariate_normal(cov=joint).logpdf((vectors - plda.mean).ravel())

    enrolments, tests = [random.standard_normal((n, dim)) for n in counts], random.standard_normal((2, 1, dim))
    wanted = [[one_speaker(np.r_[e, t]) - one_speaker(e) - one_speaker(t) for t in tests] for e in enrolments]
    np.testing.assert_allclose(plda.score(plda.enroll(enrolments), tests[:, 0]), wanted, atol=1e-4)


def test_plain_vectors_are_models_of_one_utterance_and_need_one_more_column(random):
    vectors, labels = draw(random, 100, 3, 8)
    plda = train_plda(vectors, labels)
    scores = plda.score(vectors, vectors)
    np.testing.assert_array_equal(scores, plda.score(plda.enroll(vectors[:, None]), vectors))
    np.testing.assert_allclose(scores, scores.T, atol=1e-4)
    rows, columns = random.integers(300, size=(2, 50))
    np.testing.assert_allclose(plda.pair_scorer(vectors)(vectors, rows, columns), scores[rows, columns], atol=1e-4)
    assert plda.prepared(vectors, 8)[1](vectors).shape == (300, 9)


def test_em_reaches_the_closed_form_for_equal_counts_and_shrinkage_fades(random, monkeypatch):
    monkeypatch.setattr(scatter, "BATCH_VALUES", 1000)
    vectors, labels = draw(random, 2000, 6, 4)
    groups = vectors.astype("f8").reshape(2000, 6, 4)
    within = np.cov((groups - groups.mean(axis=1, keepdims=True)).reshape(-1, 4).T, ddof=2000)
    between = np.cov(groups.mean(axis=1).T, ddof=0) - within / 6
    order = random.permutation(len(labels))
    for shrinkage, tolerance in ((0, 1e-5), (1, 5e-3)):
        plda = train_plda(vectors[order], labels[order], PldaSettings(num_em_iters=100, shrinkage=shrinkage))
        np.testing.assert_allclose(covariances(plda), [within, between], atol=tolerance)


def test_shrinkage_helps_with_fewer_speakers_than_dimensions(random):
    training, (tests, labels) = draw(random, 35, 5, 100), draw(random, 60, 4, 100)
    pairs = np.triu_indices(len(tests), 1)

    def eer(shrinkage):
        scores = train_plda(*training, PldaSettings(shrinkage=shrinkage)).score(tests, tests)
        return evaluate(scores[pairs], (labels[:, None] == labels)[pairs])["eer"]

    assert eer(1) < 0.7 * eer(0)


def test_without_shrinkage_scores_do_not_depend_on_the_units_or_the_origin(random):
    vectors, labels = draw(random, 40, 4, 10)
    moved = (vectors + 100) * np.logspace(-4, 4, 10, dtype="f4")
    scores, moved_scores = (train_plda(x, labels, PldaSettings(shrinkage=0)).score(x, x) for x in (vectors, moved))
    np.testing.assert_allclose(moved_scores, scores, atol=0.01)


def test_constant_and_repeated_columns_need_shrinkage(random):
    vectors, labels = draw(random, 20, 4, 5)
    for extra in (np.ones(80), vectors[:, 0]):
        wider = np.column_stack([vectors, extra])
        scores = train_plda(wider, labels).score(wider, wider)
        assert np.corrcoef(scores.ravel(), train_plda(vectors, labels).score(vectors, vectors).ravel())[0, 1] > 0.95
        with pytest.raises(DellkError, match="raise --shrinkage"):
            train_plda(wider, labels, PldaSettings(shrinkage=0))


def test_bad_arrays_are_refused(random):
    vectors, labels = draw(random, 6, 2, 3)
    plda = train_plda(vectors, labels)
    for message, call in {
        "12 vectors of 12 speakers": lambda: train_plda(vectors, np.arange(12)),
        "12 vectors of 1 speakers": lambda: train_plda(vectors, np.zeros(12)),
        "all the same": lambda: train_plda(vectors[labels], labels),
        "11 speaker labels": lambda: train_plda(vectors, labels[1:]),
        "NaN or infinite": lambda: train_plda(vectors * np.nan, labels),
        "limit is 4096": lambda: train_plda(np.ones((12, 5000)), labels),
        "dimension 3, not 2": lambda: plda.score(vectors, vectors[:, :2]),
        "dimension 3, not 1": lambda: adapt_plda(plda, vectors[:, :1]),
        "one vector": lambda: adapt_plda(plda, vectors[:1]),
        "test vector is zero": lambda: plda.score(vectors, 0 * vectors),
        "model holds NaN": lambda: plda.score(vectors * np.nan, vectors),
        "less the PLDA's mean, is zero": lambda: plda.score(vectors, plda.mean[None]),
        "negative": lambda: Plda.from_state(replace(plda, between=-plda.between).state()),
    }.items():
        with pytest.raises(DellkError, match=message):
            call()


def test_the_commands_give_what_the_functions_give(vectors):
    background = vectors["background"]
    write_table("all.ark", (vectors["test"] | background).items())
    write_table("copy.ark", ((key, vector[::-1].copy()) for key, vector in background.items()))
    assert "not" not in dellk("train-plda", "--copies", "copy.ark", "all.ark", "utt2spk", "plda").stderr
    dellk("adapt-plda", "plda", "test.ark", "adapted")
    rows, tests = (np.array(list(vectors[part].values())) for part in ("background", "test"))
    plda = train_plda(np.r_[rows, rows[:, ::-1]], [key.split("-")[0] for key in background] * 2)
    for name, wanted in (("plda", plda), ("adapted", adapt_plda(plda, tests))):
        scores = open_stage(name, Plda).stage.score(tests, tests)
        np.testing.assert_allclose(scores, wanted.score(tests, tests), atol=1e-3)


@pytest.mark.parametrize("command", [["train-plda"], ["train-projection", "--lda-dim", 5]])
def test_bad_vectors_are_named_and_may_be_skipped(vectors, command):
    table = vectors["background"] | {"b6-0": np.full(40, np.nan, "f4"), "b7-0": np.zeros(40, "f4")}
    del table["b8-0"]
    write_table("bad.ark", table.items())
    message = refused(*command, "bad.ark", "utt2spk", "out")
    assert all(part in message for part in ("3 failed", "b6-0", "NaN", "b7-0", "zeros", "b8-0"))
    assert "117 vectors done, 3 failed" in dellk(*command, "--skip-failed", "bad.ark", "utt2spk", "out").stderr
    assert "none of the utterances" in refused(*command, "test.ark", "utt2spk", "out")
    write("alone", "".join(f"{key} {key}\n" for key in vectors["background"]))
    assert "several vectors" in refused(*command, "background.ark", "alone", "out")


@pytest.mark.parametrize("command", [["train-plda"], ["train-projection", "--lda-dim=5"], ["train-nap", "--rank=3"]])
def test_utt2spk_may_spell_ids_as_voxceleb_does(vectors, command):
    write("spelt", "".join(f"{key.replace('-', '/')}.wav {key.split('-')[0]}\n" for key in vectors["background"]))
    for listed in "utt2spk", "spelt":
        dellk(*command, "background.ark", listed, f"{listed}.model")
    assert load_stage("spelt.model").state().fingerprint == load_stage("utt2spk.model").state().fingerprint
