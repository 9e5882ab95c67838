from pathlib import Path

import numpy as np
import pytest

from dellk import read_scores, read_trials, score_trials, write_scores
from dellk.backend.plda import Plda
from dellk.errors import DellkError
from dellk.io.kaldi.table_reader import read_table
from dellk.io.lists.enrolments import read_enrolments
from dellk.io.store.stages import open_stage
from dellk.scoring.normalise import Normaliser
from support import dellk, scores_in, write


def test_a_pair_list_is_scored_by_cosine_whatever_the_spelling_of_its_ids():
    trials = read_trials(Path(write("key", "1 b/1.wav b/2.wav\n0 a/1.wav b/2.wav\n")))
    scored = score_trials(trials, {"a-1": [1, 0], "b-1": [3, 4], "b-2": [0, 2]})
    assert list(scored) == [("b/1.wav", "b/2.wav"), ("a/1.wav", "b/2.wav")]
    assert (scored.scores.tolist(), scored.is_target.tolist()) == (pytest.approx([0.8, 0]), [True, False])
    assert repr(scored) == "<2 trials of 2 models and 1 tests, 1 targets, scored>"
    write_scores(Path("scores"), scored)
    joined = read_scores("scores", write("other", "a-1 b-2 nontarget\nb-1 b-2 target\n"))
    assert (joined.scores.tolist(), joined.is_target.tolist()) == ([0, 0.8], [False, True])
    with pytest.raises(DellkError, match="no score for c b-2"):
        read_scores("scores", write("more", "c b-2 target\n"))
    with pytest.raises(DellkError, match=r"lacks 1 of the 2 enrolment utterances: a/1\.wav"):
        score_trials(trials, {"b-1": [3, 4], "b-2": [0, 2]})
    with pytest.raises(DellkError, match=r"b/2\.wav: it holds NaN"):
        score_trials(trials, {"a-1": [1, 0], "b-1": [3, 4], "b-2": [0, np.nan]})


def test_enrolled_and_normalised_scores_are_those_of_the_commands(vectors):
    dellk("train-plda", "background.ark", "utt2spk", "plda")
    dellk("make-models", "plda", "enroll.ark", "utt2model", "models.ark")
    options = ["--trials", "trials", "--cohort", "background.ark", "--impostors", "background.ark"]
    dellk("score", *options, "models.ark", "test.ark", "scores.txt")

    def scored(cohort):
        table = [*read_table("enroll.ark"), *read_table("test.ark")]
        keywords = {"enrolments": read_enrolments("utt2model"), "normaliser": Normaliser(cohort, cohort)}
        return score_trials(read_trials("trials"), table, open_stage("plda", Plda).stage, **keywords)

    cohort = np.array(list(vectors["background"].values()), "f4")
    trials = scored(cohort)
    assert dict(zip(trials, trials.scores, strict=True)) == pytest.approx(scores_in("scores.txt"), abs=1e-4)
    with pytest.raises(DellkError, match="holds utterances of the trials"):
        scored(np.vstack([cohort, vectors["enroll"]["e1-1"]]))
