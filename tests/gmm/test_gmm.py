import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import norm
from sklearn.mixture import GaussianMixture

from dellk.commands.extractors.em_files import Checkpoint
from dellk.gmm import em
from dellk.gmm.model import Gmm, Ubm
from dellk.gmm.posteriors import utterance_statistics
from dellk.gmm.sampling import FrameSample
from dellk.io.kaldi.table_reader import read_table
from dellk.io.kaldi.table_writer import write_table
from dellk.io.store.trained import load_ubm
from support import dellk, refused


def random_gmm(random, size, dim, tied, offset=0.0):
    variances = random.uniform(0.3, 2, dim if tied else (size, dim))
    return Gmm(random.dirichlet(np.ones(size)), offset + random.standard_normal((size, dim)), variances)


def log_joint(gmm, frames):
    return np.log(gmm.weights) + norm.logpdf(frames[:, None], gmm.means, np.sqrt(gmm.variances)).sum(axis=2)


@given(st.integers(1, 1200), st.integers(1, 40), st.integers(1, 110), st.booleans(), st.sampled_from([0, 1000]))
def test_exact_statistics_match_float64(size, dim, count, tied, offset):
    random = np.random.default_rng([size, dim])
    gmm = random_gmm(random, size, dim, tied, offset)
    frames = (offset + 1.5 * random.standard_normal((count, dim))).astype("f4")
    posteriors = softmax(log_joint(gmm, frames), axis=1)
    (counts,), (moments,) = (utterance_statistics(Ubm(gmm), [frames], first_order=order) for order in (False, True))
    most = 4e-3 if tied and dim >= 20 else 1e-3  # a screen may drop 0.2% of a single frame
    assert np.abs(counts - posteriors.sum(axis=0)).sum() < most * count
    assert np.abs(moments[:, 1:] - posteriors.T @ frames).sum() < most * np.abs(frames).sum()


def test_a_very_long_utterance_loses_no_counts(random):
    (counts,) = utterance_statistics(Ubm(random_gmm(random, 2, 1, True)), [np.full((3_000_000, 1), 0.3, "f4")])
    assert counts.sum() == pytest.approx(3e6, rel=5e-4)


def test_shortlists_renormalise_on_the_best_cells_list(feats, ubm):
    model, frames = load_ubm(ubm), feats["utt00"]
    lists = model.shortlists
    assert np.diff(lists.starts).tolist() == [16] * 4
    scores = np.full((len(frames), 32), -np.inf)
    for row, cell in enumerate(log_joint(lists.hash_model.gmm, frames).argmax(axis=1)):
        listed = lists.gaussians[lists.starts[cell] : lists.starts[cell + 1]]
        scores[row, listed] = log_joint(model.gmm, frames[[row]])[0, listed]
    together = utterance_statistics(model, list(feats.values()))
    np.testing.assert_allclose(together[0], softmax(scores, axis=1).sum(axis=0), atol=0.02)
    np.testing.assert_array_equal(together[0], utterance_statistics(model, [frames])[0])
    exact = utterance_statistics(model, [frames], exact=True)[0]
    assert np.abs(together[0] - exact).sum() < 0.05 * len(frames)


@pytest.mark.filterwarnings("ignore:Best performing")
@pytest.mark.parametrize("tied", [False, True])
def test_an_em_step_matches_scikit_learn(random, tied):
    gmm, frames = random_gmm(random, 6, 4, tied), random.standard_normal((4000, 4)).astype("f4")
    totals = em.accumulate(Ubm(gmm), frames[:1000]) + em.accumulate(Ubm(gmm), frames[1000:])
    ours = em.update(Ubm(gmm), totals, random).gmm
    precisions = np.diag(1 / gmm.variances) if tied else 1 / gmm.variances
    theirs = GaussianMixture(
        6,
        covariance_type="tied" if tied else "diag",
        max_iter=1,
        reg_covar=0,
        weights_init=gmm.weights,
        means_init=gmm.means,
        precisions_init=precisions,
    ).fit(frames.astype(float))
    np.testing.assert_allclose(ours.weights, theirs.weights_, atol=1e-4)
    np.testing.assert_allclose(ours.means, theirs.means_, atol=5e-3)
    np.testing.assert_allclose(ours.variances, np.diag(theirs.covariances_) if tied else theirs.covariances_, rtol=1e-2)
    assert totals.log_likelihood / 4000 == pytest.approx(theirs.lower_bound_, abs=1e-3)


def test_a_dead_gaussian_is_reseeded(random):
    gmm, frames = Gmm(np.full(3, 1 / 3), np.array([[-1.0], [1], [500]]), np.ones(1)), random.standard_normal((900, 1))
    updated = em.update(Ubm(gmm), em.accumulate(Ubm(gmm), frames.astype("f4")), random).gmm
    assert updated.weights.min() > 0.2
    assert np.abs(updated.means).max() < 3


@pytest.mark.parametrize("covariance", ["tied", "diag"])
def test_training_is_as_likely_as_scikit_learns(feats, covariance):
    frames = np.vstack(list(feats.values()))
    log = dellk("train-ubm", "--num-gauss", 12, "--covariance", covariance, "feats.scp", "ubm").stderr
    gmm = load_ubm("ubm").gmm
    assert (gmm.size, gmm.tied) == (12, covariance == "tied")
    assert log.count("log-likelihood") >= 20
    theirs = GaussianMixture(12, covariance_type="diag", random_state=0).fit(frames).score(frames)
    assert np.logaddexp.reduce(log_joint(gmm, frames), axis=1).mean() > theirs - 0.05


def test_training_gives_the_same_bytes_on_any_threads_and_from_a_pipe(random):
    write_table("feats.ark", ((f"u{i}", random.standard_normal((3000, 4))) for i in range(10)))
    dellk("train-ubm", "--num-gauss", 600, "--threads", 1, "feats.ark", "one")
    dellk("train-ubm", "--num-gauss", 600, "--threads", 3, "ark:cat feats.ark |", "three")
    dellk("train-ubm", "--num-gauss", 600, "--seed", 1, "feats.ark", "other")
    assert Path("one").read_bytes() == Path("three").read_bytes()
    assert load_ubm("one").gmm.fingerprint != load_ubm("other").gmm.fingerprint


@pytest.mark.parametrize("stop_after", [3, 10, 12, 25])
def test_training_goes_on_from_its_checkpoint(ubm, monkeypatch, stop_after):
    arguments = ["train-ubm", "--num-gauss", 32, "--hash-size", 4, "--shortlist-size", 16, "feats.scp", "again"]

    write = Checkpoint.write

    def save_then_stop(checkpoint, steps_done, arrays):
        write(checkpoint, steps_done, arrays)
        if steps_done == stop_after:
            raise InterruptedError

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "write", save_then_stop)
        with pytest.raises(AssertionError):
            dellk(*arguments)
    assert dellk(*arguments).stderr.count("log-likelihood") == 25 - stop_after
    assert Path("again").read_bytes() == Path(ubm).read_bytes()
    assert not os.path.exists("again.checkpoint")


def test_em_across_jobs_equals_one_process(ubm):
    dellk("accumulate-ubm", ubm, "feats.scp", "whole")
    for job in range(1, 16):
        dellk("accumulate-ubm", "--job", f"{job}/15", ubm, "feats.scp", f"acc.{job}")
    parts = [f"acc.{job}" for job in range(1, 16)]
    assert "missing: 1" in refused("update-ubm", ubm, *parts[1:], "next")
    dellk("sum-ubm-accs", *parts, "sum")
    dellk("update-ubm", ubm, "sum", "summed")
    dellk("update-ubm", ubm, "whole", "single")
    np.testing.assert_allclose(load_ubm("summed").gmm.means, load_ubm("single").gmm.means, atol=1e-4)
    assert "the UBM differs" in refused("update-ubm", "single", "sum", "next")


def test_the_sample_is_uniform_and_shuffled():
    sample = FrameSample(2000, seed=0)
    for part in np.array_split(np.arange(50_000.0)[:, None], 37):
        sample.add(part)
    kept = sample.frames()[:, 0]
    assert len(set(kept)) == 2000
    for part in (kept, kept[:500]):
        assert np.histogram(part, 5, (0, 50_000))[0] / len(part) == pytest.approx([0.2] * 5, abs=0.05)


def test_too_few_frames_and_no_frames_are_refused(feats):
    assert "too few for 4096 Gaussians" in refused("train-ubm", "--num-gauss", 4096, "feats.scp", "ubm")
    assert "no utterances were read" in refused("train-ubm", "--num-gauss", 4, "ark:true |", "ubm")


@pytest.mark.parametrize("name", ["ubm8.dubm", "ubm8.txt.dubm"])
def test_counts_and_likelihoods_match_kaldis(formats, name):
    golden, features = formats / "kaldi/golden", formats / "kaldi/kaldi_io/tests/data/feats.ark"
    dellk("accumulate-stats", golden / name, features, "counts.ark")
    counts, likelihoods = dict(read_table("counts.ark")), dict(read_table(golden / "ubm8_frame_loglikes.ark"))
    for (key, expected), (_, frames) in zip(
        read_table(golden / "ubm8_counts.txt.ark"), read_table(features), strict=True
    ):
        np.testing.assert_allclose(counts[key], expected, atol=1e-2)
        ours = em.accumulate(load_ubm(golden / name), frames).log_likelihood
        assert ours == pytest.approx(likelihoods[key].sum(), rel=1e-5)


def test_the_paper_s_hash_size_leaves_a_small_mixture_without_shortlists(feats):
    dellk("train-ubm", "--num-gauss=8", "--hash-size=512", "--shortlist-size=2048", "feats.scp", "small")
    dellk("train-ubm", "--num-gauss=8", "feats.scp", "plain")
    small, plain = load_ubm("small"), load_ubm("plain")
    assert small.shortlists is None
    np.testing.assert_array_equal(small.gmm.means, plain.gmm.means)
