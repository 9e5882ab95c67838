from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dellk.commands.extractors import ivectors as steps
from dellk.errors import DellkError
from dellk.extractors import ivector_training as training
from dellk.extractors.ivectors import IvectorExtractor
from dellk.gmm.model import Gmm, Ubm
from dellk.io.kaldi.table_reader import read_table
from dellk.io.kaldi.table_writer import write_table
from dellk.io.store.stages import open_stage
from dellk.io.store.trained import save_ubm
from dellk.settings.baselines import IvectorSettings
from support import dellk, refused, sh, write

TRAIN = ("train-ivector", "--ivector-dim", 4, "--threads", 1)


def make_extractor(random, size, dim, rank, tied=False):
    means, variances = 3 * random.standard_normal((size, dim)), random.uniform(0.5, 2, dim if tied else (size, dim))
    ubm = Ubm(Gmm(np.full(size, 1 / size), means, variances))
    return IvectorExtractor(ubm, means + 0.1, 0.3 * random.standard_normal((size, dim, rank)))


def draw(random, truth, count, frames=10):
    """Statistics of utterances that follow the extractor's own model."""
    counts = random.exponential(frames, (count, len(truth.means), 1))
    shifts = np.einsum("mdr,ur->umd", truth.loadings, random.standard_normal((count, truth.dim)))
    noise = np.sqrt(counts) * random.standard_normal(shifts.shape)
    sums = counts * truth.means + truth.stds * (counts * shifts + noise)
    return np.concatenate([counts, sums], axis=2, dtype="f4")


def posterior(extractor, statistics):
    """The textbook's formula on whole supervectors, in float64: mean, covariance and centred sums."""
    variances = np.broadcast_to(extractor.ubm.gmm.variances, extractor.means.shape).ravel()
    total = extractor.loadings.reshape(-1, extractor.dim) * np.sqrt(variances)[:, None]
    counts = np.repeat(statistics[:, 0].astype("f8"), extractor.means.shape[1])
    centred = statistics[:, 1:].ravel() - counts * extractor.means.ravel()
    covariance = np.linalg.inv(np.eye(extractor.dim) + total.T * (counts / variances) @ total)
    return covariance @ total.T @ (centred / variances), covariance, centred.reshape(extractor.means.shape)


@given(st.integers(0, 999), st.integers(6, 40), st.integers(1, 17), st.booleans(), st.sampled_from([0.1, 10, 1e5]))
def test_ivectors_follow_the_formula(seed, size, rank, tied, frames):
    random = np.random.default_rng(seed)
    extractor = make_extractor(random, size, 5, rank, tied)
    statistics = draw(random, extractor, 3, frames)
    wanted = [posterior(extractor, one)[0] for one in statistics]
    np.testing.assert_allclose(extractor.from_statistics(statistics), wanted, atol=2e-4)


def test_ivectors_are_kaldis(random, kaldi):
    """Kaldi keeps the means in a first column, whose prior mean is an offset; a huge one pins that column."""
    extractor, offset = make_extractor(random, 6, 4, 3), 1e4
    gmm = extractor.ubm.gmm

    def rows(matrix, lower=False):
        lines = (" ".join(map(repr, row[: i + 1] if lower else row)) for i, row in enumerate(matrix.tolist()))
        return "[\n" + "\n".join(lines) + " ]\n"

    loadings = extractor.loadings * np.sqrt(gmm.variances)[:, :, None]
    write(
        "kaldi.ie",
        f"<IvectorExtractor> <w> [ ]\n<w_vec> [ {' '.join(map(str, gmm.weights))} ]\n<M> {gmm.size} "
        + "".join(map(rows, np.concatenate([extractor.means[:, :, None] / offset, loadings], axis=2)))
        + "<SigmaInv> "
        + "".join(rows(np.diag(1 / variances), lower=True) for variances in gmm.variances)
        + f"<IvectorOffset> {offset} </IvectorExtractor>\n",
    )
    utterances = [(gmm.means[random.integers(6, size=n)] + random.normal(0.3, 1, (n, 4))).astype("f4") for n in (5, 80)]
    write_table("feats.ark", zip("ab", utterances, strict=True))
    save_ubm("ubm", extractor.ubm)
    dellk("copy", "ubm", "ubm.dubm")
    sh("gmm-global-get-post --n=6 ubm.dubm ark:feats.ark ark:- | ivector-extract kaldi.ie ark:feats.ark ark:- ark:out")
    wanted = [vector[1:] for _, vector in read_table("ark:out")]
    np.testing.assert_allclose(extractor.extract(utterances), wanted, atol=1e-3)


def test_an_em_step_follows_the_formula(random):
    extractor = make_extractor(random, 40, 3, 5)
    statistics = draw(random, make_extractor(random, 40, 3, 5), 150)
    statistics[:, 7] = 0  # a Gaussian that no frame reaches
    means, covariances, centred = map(np.array, zip(*(posterior(extractor, one) for one in statistics), strict=True))
    extended = np.hstack([means, np.ones((150, 1))])
    squares = np.pad(covariances, [(0, 0), (0, 1), (0, 1)]) + extended[:, :, None] * extended[:, None]
    weighted = np.einsum("um,urs->mrs", statistics[:, :, 0], squares) + np.eye(6)
    fitted = np.einsum("umd,ur->mdr", centred, extended) @ np.linalg.inv(weighted)
    spread = covariances.mean(axis=0) + np.cov(means.T, bias=True)
    updated = training.update(extractor, training.accumulate(extractor, statistics))
    np.testing.assert_allclose(updated.means, extractor.means + fitted @ extended.mean(axis=0), atol=2e-3)
    loadings = updated.loadings * updated.stds[:, :, None]
    np.testing.assert_allclose(loadings, fitted[:, :, :5] @ np.linalg.cholesky(spread), atol=2e-3)


def test_training_finds_the_subspace_and_gives_standard_ivectors(random):
    truth = make_extractor(random, 10, 4, 3)
    statistics, gains = draw(random, truth, 2000), []
    extractor = training.start(truth.ubm, IvectorSettings(ivector_dim=3))
    for _ in range(6):
        sums = training.accumulate(extractor, statistics)
        extractor = training.update(extractor, sums)
        gains.append(sums.gain)
    found, wanted = (one.loadings.reshape(-1, 3) for one in (extractor, truth))
    np.testing.assert_allclose(found @ found.T, wanted @ wanted.T, atol=0.08)
    np.testing.assert_allclose(np.cov(extractor.from_statistics(statistics).T), np.eye(3), atol=0.1)
    assert gains[-1] == pytest.approx(training.accumulate(truth, statistics).gain, rel=0.02)
    assert gains[0] < gains[-1] / 2


@pytest.fixture
def stats(random):
    truth = make_extractor(random, 40, 3, 4)
    save_ubm("ubm", truth.ubm)
    table = {f"utt{i:03d}": one for i, one in enumerate(draw(random, truth, 300))}
    write_table("stats.scp", table.items())
    return table


def loadings_in(path):
    return open_stage(path, IvectorExtractor).stage.loadings


def test_jobs_agree_with_one_process(stats):
    write("keys", "".join(f"{key} speaker\n" for key in list(stats)[20:]))
    dellk(*TRAIN, "--keys", "keys", "--em-steps", 2, "ubm", "stats.scp", "whole")
    dellk(*TRAIN, "--em-steps", 0, "ubm", "stats.scp", "0")
    accs = ["acc.1", "acc.2", "acc.3"]
    for step in range(2):
        for job, acc in enumerate(accs, 1):
            dellk("accumulate-ivector", "--keys", "keys", "--job", f"{job}/3", step, "stats.scp", acc)
        dellk("sum-ivector-accs", *accs, "sum")
        dellk("update-ivector", step, *(["sum"] if step else accs), step + 1)
    for job in (1, 2):
        dellk("sum-ivector-accs", "--job", f"{job}/2", *accs, f"part.{job}")
    dellk("update-ivector", 1, "part.1", "part.2", "in two levels")
    np.testing.assert_allclose(loadings_in("in two levels"), loadings_in("whole"), atol=1e-4)
    assert "missing: 2" in refused("update-ivector", 1, "part.1", "out")
    assert "use fewer jobs" in refused("sum-ivector-accs", "--job", "1/4", *accs, "out")
    np.testing.assert_allclose(loadings_in("2"), loadings_in("whole"), atol=1e-4)
    assert open_stage("2", IvectorExtractor).lineage == open_stage("whole", IvectorExtractor).lineage
    assert "missing: 2" in refused("update-ivector", 1, "acc.1", "acc.3", "out")
    assert "listed twice" in refused("sum-ivector-accs", "sum", "sum", "out")
    assert "the i-vector extractor differs" in refused("update-ivector", 0, "sum", "out")


def test_threads_the_cache_and_pipes_change_nothing(stats, monkeypatch):
    dellk(*TRAIN, "ubm", "stats.scp", "plain")
    monkeypatch.setattr(steps, "_CACHE_BYTES", 50_000)
    monkeypatch.setattr(steps, "_BLOCK_BYTES", 9000)
    dellk(*TRAIN, "--threads", 3, "ubm", "ark:cat stats.ark |", "other")
    assert Path("other").read_bytes() == Path("plain").read_bytes()


def test_an_interrupted_training_goes_on_only_with_the_same_statistics(stats, monkeypatch):
    def train_and_count_steps(output, stop_after=None):
        calls = []

        def counted(*arguments):
            if len(calls) == stop_after:
                raise DellkError("stopped")
            calls.append(1)
            return update(*arguments)

        monkeypatch.setattr(training, "update", counted)
        (refused_midway if stop_after else dellk)(
            "train-ivector", "--ivector-dim=4", "--em-steps=5", "ubm", "stats.scp", output
        )
        return len(calls)

    def refused_midway(*arguments):
        with pytest.raises(AssertionError, match="stopped"):
            dellk(*arguments)

    update = training.update
    for output in ("resumed", "changed"):
        train_and_count_steps(output, stop_after=2)
    assert (train_and_count_steps("whole"), train_and_count_steps("resumed")) == (5, 3)
    assert Path("resumed").read_bytes() == Path("whole").read_bytes()
    write_table("stats.scp", (stats | {"utt000": stats["utt001"]}).items())
    assert train_and_count_steps("changed") == 5
    assert not list(Path().glob("*.checkpoint"))


def test_bad_input_is_refused(stats):
    write_table("counts.ark", ((key, one[:, 0].copy()) for key, one in stats.items()))
    write_table("negative.ark", (stats | {"utt005": -stats["utt005"]}).items())
    write("few", "utt001\nutt002\n")
    write("absent", "utt001\nnobody\n")
    for arguments, message in [
        (("ubm", "counts.ark"), "accumulate-stats --first-order"),
        (("ubm", "negative.ark"), "utt005"),
        (("--keys", "few", "ubm", "stats.scp"), "there are 2"),
        (("--keys", "absent", "ubm", "stats.scp"), "nobody: not in stats.scp"),
        (("--ivector-dim", 121, "ubm", "stats.scp"), "up to 120 dimensions"),
    ]:
        assert message in refused(*TRAIN, *arguments, "out")
    assert "299 utterances done, 1 failed" in dellk(*TRAIN, "--skip-failed", "ubm", "negative.ark", "out").stderr


def test_features_and_their_statistics_give_the_same_ivectors(feats, ubm):
    dellk("accumulate-stats", "--first-order", ubm, "feats.scp", "stats.scp")
    dellk(*TRAIN, ubm, "stats.scp", "extractor")
    extractor = open_stage("extractor", IvectorExtractor).stage
    statistics = np.stack([one for _, one in read_table("stats.scp")])
    np.testing.assert_allclose(
        extractor.extract(list(feats.values())), extractor.from_statistics(statistics), atol=1e-4
    )
    dellk("train-ubm", "--num-gauss", 32, "feats.scp", "other")
    assert "the UBM differs" in refused(*TRAIN, "other", "stats.scp", "out")
