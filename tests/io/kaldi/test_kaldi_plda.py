import contextlib
import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

from dellk.backend.plda import Plda
from dellk.backend.plda_training import adapt_plda, train_plda
from dellk.backend.projection import Projection
from dellk.backend.projection_training import train_projection
from dellk.errors import DellkError
from dellk.io.kaldi.plda import kaldi_stage_bytes, read_kaldi_stage
from dellk.io.kaldi.table_reader import read_table
from dellk.io.kaldi.table_writer import write_table
from dellk.settings.plda import PldaAdaptationSettings, PldaSettings, ProjectionSettings
from support import dellk, mutations, scores_in, sh, write

MEAN, MATRIX = np.array([1, 2], "f4"), np.array([[1, 0.5], [0.25, 3]], "f4")
STAGES = [Plda(MEAN, MATRIX, MEAN), Projection(MEAN), Projection(None, MATRIX), Projection(None, MATRIX[:1])]
BOTH_FORMS = pytest.mark.parametrize("binary", ["true", "false"])


def read(path):
    with open(path, "rb") as file:
        return read_kaldi_stage(file)


def rows(path):
    return np.array([vector for _, vector in read_table(path)])


def groups(path):
    found = {}
    for key, label in map(str.split, Path(path).read_text().splitlines()):
        found.setdefault(label, []).append(key)
    return found


@pytest.fixture
def speakers(kaldi, vectors):
    """Kaldi's forms of the lists, with unequal numbers of utterances. Gives the labels of background.ark."""
    labels = [key.split("-")[0] for key in vectors["background"]]
    labels[:8] = ["both"] * 8
    write("utt2spk", "".join(f"{key} {label}\n" for key, label in zip(vectors["background"], labels, strict=True)))
    for source, target in (("utt2spk", "spk2utt"), ("utt2model", "model2utt")):
        write(target, "".join(f"{label} {' '.join(keys)}\n" for label, keys in groups(source).items()))
    sh("cut -d' ' -f1,2 trials >pairs")
    return labels


def assert_kaldis_scores(plda, vectors, kaldis_plda, options=""):
    sh(f"""ivector-mean ark:model2utt ark:enroll.ark ark:means.ark ark,t:num_utts
        ivector-plda-scoring {options} --num-utts=ark:num_utts {kaldis_plda} ark:means.ark ark:test.ark pairs scores""")
    models = plda.enroll([[vectors["enroll"][key] for key in keys] for keys in groups("utt2model").values()])
    wanted = list(scores_in("scores").values())
    np.testing.assert_allclose(plda.score(models, rows("test.ark")).ravel(), wanted, atol=1e-3, rtol=1e-4)


@BOTH_FORMS
def test_kaldis_plda_gives_kaldis_scores(vectors, speakers, binary):
    sh(f"ivector-compute-plda --binary={binary} ark:spk2utt ark:background.ark plda")
    assert_kaldis_scores(read("plda"), vectors, "plda")
    assert_kaldis_scores(replace(read("plda"), normalise_length=False), vectors, "plda", "--normalize-length=false")


@pytest.mark.parametrize("text", [False, True])
def test_kaldi_reads_what_is_written(vectors, speakers, text):
    background = rows("background.ark")
    plda = train_plda(background, speakers)
    assert_kaldis_scores(plda, vectors, write("plda", kaldi_stage_bytes(plda, text)))
    projection = train_projection(background, speakers, ProjectionSettings(lda_dim=9, normalise_length=False))
    write("transform.mat", kaldi_stage_bytes(projection, text))
    sh("transform-vec transform.mat ark:test.ark ark:out.ark")
    np.testing.assert_allclose(rows("out.ark"), projection(rows("test.ark")), atol=1e-4)


def test_training_takes_kaldis_steps_from_kaldis_start(vectors, speakers):
    """Kaldi starts from the identity, and dellk from the covariance. Both are the same once that is the identity."""
    background = rows("background.ark")
    covariance = np.cov(background.T, ddof=0)
    white = (background @ np.linalg.inv(np.linalg.cholesky(covariance)).T).astype("f4")
    write_table("white.ark", zip(vectors["background"], white, strict=True))
    sh("ivector-compute-plda --num-em-iters=3 ark:spk2utt ark:white.ark plda")
    assert_kaldis_scores(train_plda(white, speakers, PldaSettings(num_em_iters=3, shrinkage=0)), vectors, "plda")


@pytest.mark.parametrize("scales", [{}, {"within_covar_scale": 0.75, "between_covar_scale": 0.1, "mean_diff_scale": 2}])
def test_adaptation_is_kaldis(vectors, speakers, scales):
    options = " ".join(f"--{name.replace('_', '-')}={value}" for name, value in scales.items())
    sh(f"""ivector-compute-plda ark:spk2utt ark:background.ark plda
        ivector-adapt-plda {options} plda ark:test.ark adapted""")
    adapted = adapt_plda(read("plda"), rows("test.ark"), PldaAdaptationSettings(**scales))
    assert_kaldis_scores(adapted, vectors, "adapted")


@BOTH_FORMS
def test_means_and_matrices_are_applied_as_kaldi_applies_them(speakers, binary):
    sh(f"""ivector-mean --binary={binary} ark:background.ark mean.vec
        ivector-subtract-global-mean mean.vec ark:test.ark ark:mean.vec.ark
        ivector-compute-lda --binary={binary} --dim=7 ark:background.ark ark:utt2spk affine.mat""")
    write("linear.mat", kaldi_stage_bytes(Projection(None, rows("enroll.ark")), binary == "false"))
    sh("for name in affine.mat linear.mat; do transform-vec $name ark:test.ark ark:$name.ark; done")
    for name in ("mean.vec", "affine.mat", "linear.mat"):
        np.testing.assert_allclose(read(name)(rows("test.ark")), rows(f"{name}.ark"), atol=1e-4, rtol=1e-5)
    with pytest.raises(DellkError, match="dimension 40 or 41, not 3"):
        read("affine.mat")(np.ones((1, 3)))


def test_the_commands_run_kaldis_whole_back_end(speakers):
    """The chain of Kaldi's x-vector recipes, from the files that they leave."""
    sh("""ivector-mean ark:background.ark mean.vec
        ivector-subtract-global-mean ark:background.ark ark:- | ivector-compute-lda --dim=12 ark:- ark:utt2spk lda.mat
        for part in background enroll test; do
            ivector-subtract-global-mean mean.vec ark:$part.ark ark:- | transform-vec lda.mat ark:- ark:- |
                ivector-normalize-length ark:- ark:kaldi_$part.ark
        done
        ivector-compute-plda ark:spk2utt ark:kaldi_background.ark plda
        ivector-adapt-plda plda ark:kaldi_test.ark adapted
        ivector-mean ark:model2utt ark:kaldi_enroll.ark ark:means.ark ark,t:num_utts
        ivector-plda-scoring --num-utts=ark:num_utts adapted ark:means.ark ark:kaldi_test.ark pairs by_models
        ivector-plda-scoring plda ark:means.ark ark:kaldi_test.ark pairs by_vectors""")
    for part in ("enroll", "test"):
        dellk("transform", "mean.vec", f"{part}.ark", "centred.ark")
        dellk("transform", "lda.mat", "centred.ark", "reduced.ark")
        dellk("transform", "length", "reduced.ark", f"own_{part}.ark")
    dellk("adapt-plda", "plda", "own_test.ark", "own_adapted")
    dellk("make-models", "own_adapted", "own_enroll.ark", "utt2model", "models.ark")
    dellk("score", "--trials", "pairs", "models.ark", "own_test.ark", "own_by_models")
    dellk("score", "--trials", "pairs", "--scorer", "plda", "means.ark", "own_test.ark", "own_by_vectors")
    for name in ("by_models", "by_vectors"):
        assert scores_in(f"own_{name}") == pytest.approx(scores_in(name), rel=1e-4, abs=1e-3)


@pytest.mark.parametrize("stage", STAGES)
def test_files_read_back_however_an_editor_saved_them(stage):
    text = kaldi_stage_bytes(stage, True)
    for content in (
        kaldi_stage_bytes(stage, False),
        text,
        b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        b"\n" + text,
    ):
        assert read_kaldi_stage(io.BytesIO(content)).state().fingerprint == stage.state().fingerprint


def test_what_kaldi_would_apply_differently_is_not_written():
    for stage in (Plda(MEAN, MATRIX, MEAN, False), Projection(MEAN, MATRIX, True)):
        with pytest.raises(DellkError, match="normalise-length"):
            kaldi_stage_bytes(stage, False)


@pytest.mark.parametrize(
    "content", [b"", b"utt [ 1 2 ]\n", b"\0B<DiagGMM> ", b" [ ]\n", b" [ nan ]\n", b"[ 1 ]\n[ 2 ]\n"]
)
def test_other_files_are_refused(content):
    with pytest.raises(DellkError):
        read_kaldi_stage(io.BytesIO(content))


@given(mutations([kaldi_stage_bytes(stage, text) for stage in STAGES for text in (False, True)]))
def test_a_damaged_file_is_refused_or_is_a_whole_stage(content):
    with contextlib.suppress(DellkError):
        stage = read_kaldi_stage(io.BytesIO(content))
        assert all(array.size and np.isfinite(array).all() for array in stage.state().arrays.values())
