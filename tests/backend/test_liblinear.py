"""liblinear's own solution and the finished one, each against libsvm, which shares no code with either."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.svm import SVC

from dellk.backend import svm, working_sets
from dellk.backend.liblinear_solver import LiblinearSolver
from dellk.backend.svm import Background, Enrolment, choose_solver
from dellk.settings.backend import SvmSettings
from dellk.sparse import unstack
from support import dellk, scores_in

DIM = 20


@pytest.fixture(params=["dense", "nap", "sparse"])
def problem(request, random):
    """Overlapping classes, with a background that spans several of the solver's blocks and is far from unit scale."""
    negatives, positives = (
        (7 * np.maximum(random.standard_normal((count, DIM)) + shift, 0)).astype("f4")
        for count, shift in ((2500, 0), (200, np.linspace(-1, 1, DIM)))
    )
    nap = np.linalg.qr(random.standard_normal((DIM, 3 if request.param == "nap" else 0)))[0].T.astype("f4")
    form = csr_array if request.param == "sparse" else np.asarray
    projection = np.eye(DIM) - nap.T @ nap
    scale = np.sqrt((negatives @ projection).var(axis=0).sum())
    centre = 0 if request.param == "sparse" else negatives.mean(axis=0)
    raw = np.vstack([negatives, positives])
    solver = LiblinearSolver(Background(form(negatives), nap), SvmSettings(cost=1))
    return solver, form(positives), raw, (raw - centre) @ projection / scale, scale


def libsvm_scores(points, left_out):
    labels, used = np.arange(len(points)) >= 2500, np.ones(len(points), bool)
    used[left_out] = False
    return SVC(C=1, kernel="linear", tol=1e-6).fit(points[used], labels[used]).decision_function(points)


def nearest_negatives(points):
    """Leaving these out moves the optimum a long way."""
    return np.argsort(-libsvm_scores(points, [])[:2500])[:300]


@pytest.mark.parametrize("leave_out", [False, True])
def test_the_rough_solution_is_near_the_optimum(problem, leave_out):
    solver, positives, _, points, scale = problem
    left_out, used = nearest_negatives(points) if leave_out else [], np.ones(2500, bool)
    used[left_out] = False
    direction, bias = solver.rough_solution(solver.background.centred(positives), used)
    expected = libsvm_scores(points, left_out)
    assert np.std(expected) > 0.5
    assert np.abs(points @ direction / scale + bias - expected).mean() < 0.1 * np.std(expected)


@pytest.mark.parametrize("rough", ["liblinear's", "useless"])
def test_the_finished_model_is_the_optimum_from_any_start(problem, monkeypatch, rough):
    solver, positives, raw, points, _ = problem
    if rough == "useless":
        monkeypatch.setattr(solver, "rough_solution", lambda *_: (np.zeros(DIM, "f4"), 0.0))
    left_out = nearest_negatives(points)
    (model,) = solver.train([Enrolment(list(unstack(positives)), left_out.tolist())])
    np.testing.assert_allclose(raw @ model[:-1] + model[-1], libsvm_scores(points, left_out), atol=0.01)


def test_a_solution_does_not_depend_on_the_models_before_it(problem):
    solver, positives, *_ = problem
    positives, everyone = solver.background.centred(positives), np.ones(2500, bool)
    first, _, again = (solver.rough_solution(rows, everyone) for rows in (positives, positives[:5], positives))
    np.testing.assert_array_equal(np.append(*first), np.append(*again))


@pytest.mark.parametrize("nap", [[], ["--nap", "nap"]])
def test_train_svm_scores_alike_with_any_solver(vectors, nap, monkeypatch):
    dellk("train-nap", "--rank", 5, "background.ark", "utt2spk", "nap")
    monkeypatch.setattr(svm, "_SMALL_BYTES", 0)  # so that auto takes working sets
    found = []
    for solver in ("gram", "liblinear", "auto"):
        dellk("train-svm", *nap, "--solver", solver, "background.ark", "enroll.ark", "utt2model", "models.ark")
        dellk("score", "models.ark", "test.ark", "scores.txt")
        found.append(scores_in("scores.txt"))
    assert found[1] == pytest.approx(found[0], abs=0.01) and found[2] == pytest.approx(found[0], abs=0.01)


def test_working_sets_give_each_of_several_models_its_optimum(problem, monkeypatch):
    monkeypatch.setattr(working_sets, "_MODELS_AT_ONCE", 2)
    monkeypatch.setattr(working_sets, "_FIRST_SIZE", 8)
    solver, positives, raw, points, _ = problem
    rows, cases = list(unstack(positives)), [(200, nearest_negatives(points).tolist()), (1, []), (5, [0])]
    enrolments = [Enrolment(rows[:count], left_out) for count, left_out in cases]
    models = working_sets.WorkingSetSolver(solver.background, SvmSettings(cost=1)).train(enrolments)
    for model, (count, left_out) in zip(models, cases, strict=True):
        expected = libsvm_scores(points, [*left_out, *range(2500 + count, 2700)])
        np.testing.assert_allclose(raw @ model[:-1] + model[-1], expected, atol=0.01)


def test_the_solver_is_chosen_by_the_memory_that_it_needs(monkeypatch, random):
    monkeypatch.setattr(svm, "_SMALL_BYTES", 40_000)
    for shape, solver in (((100, 50), "gram"), ((101, 8), "liblinear"), ((101, 50), "working-sets")):
        assert choose_solver(Background(random.standard_normal(shape)), SvmSettings()) == solver
