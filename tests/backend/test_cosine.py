import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.metrics.pairwise import cosine_similarity

from dellk.backend.cosine import Cosine
from dellk.errors import DellkError
from dellk.io.store.stages import open_stage, save_stage
from dellk.sparse import unstack


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_scores_are_scikit_learns(random, form):
    rows = (random.standard_normal((9, 30)) * (random.random((9, 30)) < 0.4)).astype("f4")
    save_stage("cosine", Cosine())
    cosine, vectors = open_stage("cosine", Cosine).stage, unstack(form(rows))
    models = cosine.enroll([vectors[:3], vectors[3:4]])
    means = np.array([rows[:3].mean(axis=0), rows[3]])
    np.testing.assert_allclose(models, np.column_stack([means, [3, 1]]), atol=1e-6)
    np.testing.assert_allclose(cosine.score(models, form(rows)), cosine_similarity(means, rows), atol=1e-6)
    np.testing.assert_allclose(cosine.score(form(rows), form(rows)), cosine_similarity(rows), atol=1e-6)


@pytest.mark.parametrize(("value", "message"), [(0, "is zero"), (np.nan, "NaN"), (np.inf, "infinite"), (1e30, "huge")])
def test_vectors_without_a_direction_are_refused(value, message):
    good, bad = np.ones((2, 3), "f4"), np.array([[1, 2, 3], [value] * 3], "f4")
    with pytest.raises(DellkError, match=f"a test vector.*{message}"):
        Cosine().score(good, bad)
    with pytest.raises(DellkError, match=f"a model.*{message}"):
        Cosine().score(bad, good)
    with pytest.raises(DellkError, match=f"an enrolment vector.*{message}"):
        Cosine().enroll([list(bad)])


@pytest.mark.parametrize("width", [2, 4, 5])
def test_other_widths_are_refused_even_that_of_a_model(random, width):
    with pytest.raises(DellkError, match=f"rows of {width} values.*dimension 3"):
        Cosine().score(1 + random.random((2, width)), np.ones((2, 3)))


def test_enrolments_must_be_vectors_of_one_dimension():
    with pytest.raises(DellkError, match="at least one vector"):
        Cosine().enroll([[np.ones(3)], []])
    with pytest.raises(DellkError, match="one dimension"):
        Cosine().enroll([[np.ones(3)], [np.ones(4)]])
