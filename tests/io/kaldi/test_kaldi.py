"""Round trips with Kaldi's own programs."""

import json
from pathlib import Path

import numpy as np
import pytest

from dellk.io.kaldi.table_reader import read_table
from dellk.io.store.trained import load_ubm
from support import dellk, sh, write

pytestmark = pytest.mark.usefixtures("kaldi")


def assert_close(ours, theirs, tolerance):
    ours, theirs = dict(read_table(ours)), dict(read_table(theirs))
    assert list(ours) == list(theirs)
    for key in ours:
        np.testing.assert_allclose(ours[key], theirs[key], atol=tolerance)


@pytest.mark.parametrize("mode", ["ark,scp", "ark,t,scp"])
def test_kaldi_reads_dellks_tables(feats, vectors, mode):
    for name, program in (("feats.ark", "copy-feats"), ("test.ark", "copy-vector")):
        dellk("copy", name, f"{mode}:out.ark,out.scp")
        sh(f"{program} scp:out.scp ark:back.ark")
        assert Path("back.ark").read_bytes() == Path(name).read_bytes()


@pytest.mark.parametrize("method", range(1, 8))
def test_dellk_reads_every_compression(feats, method):
    sh(f"copy-feats --compress --compression-method={method} ark:feats.ark ark,scp:c.ark,c.scp")
    assert_close("c.scp", "ark:copy-feats ark:c.ark ark:- |", 1e-4)


def test_htk_files_written_by_kaldi(feats):
    sh("copy-feats-to-htk --output-dir=. --output-ext=fea ark:feats.ark")
    assert_close(write("htk.scp", "".join(f"{key} {key}.fea\n" for key in feats)), "feats.ark", 0)


def test_both_toolkits_in_one_pipe(feats):
    sh(
        "copy-feats ark:feats.ark ark,t:- | dellk finish-feats --rasta-pole=0 --cmvn=none - - |"
        " copy-feats ark:- ark:out.ark"
    )
    assert_close("out.ark", "ark:add-deltas ark:feats.ark ark:- |", 1e-4)


@pytest.mark.parametrize("form", ["kaldi", "kaldi-text"])
@pytest.mark.parametrize("covariance", ["tied", "diag"])
def test_ubms_go_both_ways(feats, form, covariance):
    dellk("train-ubm", "--num-gauss", 8, "--covariance", covariance, "feats.ark", "ubm")
    dellk("copy", "--format", form, "ubm", "ours")
    sh(f"gmm-global-copy --binary={str(form != 'kaldi').lower()} ours theirs")
    back, original = load_ubm("theirs").gmm, load_ubm("ubm").gmm
    np.testing.assert_allclose(back.means, original.means, atol=1e-4)
    np.testing.assert_allclose(back.variances, original.variances, rtol=1e-4)
    sh("gmm-global-get-post --n=8 ours ark:feats.ark ark:post.ark")
    dellk("train-vocab", "--posteriors", "post.ark", "vocab"), dellk("count-symbols", "vocab", "post.ark", "theirs.ark")
    dellk("accumulate-stats", "gmm-global-copy ours - |", "feats.ark", "ours.ark")
    for (_, ours), (_, theirs) in zip(read_table("ours.ark"), read_table("theirs.ark"), strict=True):
        np.testing.assert_allclose(ours, theirs.dense(), atol=0.01)


def test_kaldi_features_and_a_kaldi_ubm_reach_an_eer(corpus):
    Path("data").symlink_to(corpus / "data")
    sh("""
        feats() { echo "ark,s,cs:add-deltas scp:$1.scp ark:- | apply-cmvn-sliding --center ark:- ark:- |" \
            "select-voiced-frames ark:- scp,s,cs:$1.vad.scp ark:- |"; }
        for part in train enroll test; do
            compute-mfcc-feats --sample-frequency=8000 scp:data/$part/wav.scp ark:- |
                copy-feats --compress ark:- ark,scp:$part.ark,$part.scp
            compute-vad scp:$part.scp ark,scp:$part.vad.ark,$part.vad.scp
        done
        gmm-global-init-from-feats --num-gauss=32 --num-iters=6 --num-frames=20000 "$(feats train)" final.dubm
        for part in train enroll test; do
            dellk accumulate-stats --first-order final.dubm "$(feats $part)" - |
                dellk make-supervectors --kernel gsv final.dubm - $part.gsv.ark
        done
        dellk train-nap --rank 5 train.gsv.ark data/train/utt2spk nap
        dellk train-svm --nap nap train.gsv.ark enroll.gsv.ark data/enroll/utt2spk models.ark
        dellk score --trials data/trials models.ark test.gsv.ark scores
    """)
    ours = json.loads(dellk("eval", "--json", "--eer-method", "kaldi", "scores", "data/trials").stdout)["eer"]
    assert ours == pytest.approx(
        float(sh("paste scores data/trials | awk '{print $3, $6}' | compute-eer -").stdout), abs=0.01
    )
    assert ours < 30
