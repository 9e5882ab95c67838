"""The baselines, scaled down."""

import pytest

from bsd_tools import bsd_environment
from support import ROOT, assert_export_reproduces, eer_of, scores_in, sh

RECIPE = f"'{ROOT}/recipes/baselines/run.sh' --num-gauss 16 --ivector-dim 20 --ivector-passes 2"

pytestmark = pytest.mark.xdist_group("baselines")


@pytest.fixture(scope="module")
def finished(corpus, tmp_path_factory):
    exp = tmp_path_factory.mktemp("baselines") / "exp"
    printed = sh(f"{RECIPE} '{corpus}/data' '{exp}'", env=bsd_environment(exp.parent)).stdout
    assert "95% interval" in printed and "Paired against gmm_ubm" in printed
    return exp


@pytest.mark.parametrize(("system", "max_eer"), [("gmm_ubm", 35), ("ivector_cosine", 27), ("ivector_plda", 27)])
def test_each_system_is_accurate_and_exports(finished, corpus, system, max_eer):
    scores = finished / f"scores/{system}.txt"
    assert_export_reproduces(finished if system == "ivector_plda" else scores, scores, corpus / "data")
    assert eer_of(scores, corpus / "data/trials") < max_eer


def test_training_across_jobs_gives_the_same_scores(finished, corpus):
    sh(f"{RECIPE} --systems ivector_plda --nj 2 '{corpus}/data' exp")
    assert scores_in("exp/scores/ivector_plda.txt") == pytest.approx(
        scores_in(finished / "scores/ivector_plda.txt"), abs=0.02
    )
