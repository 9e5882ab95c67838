import numpy as np
import pytest

from dellk.augmentation import perturbed
from dellk.corpus.voices import Voice
from dellk.errors import DellkError
from dellk.frontend.features import FrontEnd
from dellk.gmm.fit import fitting, require_fit
from dellk.io.store.trained import load_ubm
from dellk.settings.augmentation import PerturbSettings
from support import sh

SID = {
    "sample_frequency": 8000,
    "frame_length": 20,
    "high_freq": 3700,
    "num_ceps": 20,
    "vad_method": "energy",
    "delta_order": 2,
    "delta_window": 3,
    "cmvn": "sliding",
    "center": True,
    "cmn_window": 300,
}


@pytest.fixture(scope="module")
def gmm(kaldi, corpus, tmp_path_factory):
    """Trained by Kaldi, on the features of its speaker recipes."""
    folder = tmp_path_factory.mktemp("sid")
    script = f"""
        compute-mfcc-feats --sample-frequency=8000 --frame-length=20 --high-freq=3700 --num-ceps=20 \
            scp:{corpus}/data/train/wav.scp ark:mfcc.ark
        compute-vad ark:mfcc.ark ark:vad.ark
        add-deltas --delta-window=3 ark:mfcc.ark ark:- | apply-cmvn-sliding --center --cmn-window=300 ark:- ark:- |
            select-voiced-frames ark:- ark:vad.ark ark:feats.ark
        gmm-global-init-from-feats --num-gauss=8 --num-iters=4 --num-frames=10000 ark:feats.ark final.dubm
    """
    sh(script, cwd=folder)
    return load_ubm(str(folder / "final.dubm")).gmm


def speech(seed):
    random = np.random.default_rng(seed)
    return Voice.draw(random).speak(5, random).astype("f4")


def test_other_speakers_rooms_and_gains_fit(gmm):
    utterances = []
    for seed in range(25):
        blocks, rate = perturbed([speech(seed) / (1 + seed)], 8000, str(seed), PerturbSettings(room=True))
        utterances.append((str(seed), FrontEnd.like_kaldi(**SID).from_blocks(blocks, rate)))
        require_fit(gmm, utterances[-1][1])
    assert [key for key, _ in fitting(gmm, utterances)] == [key for key, _ in utterances]


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ({"delta_window": 2, "center": False, "cmn_window": 600}, "another --delta-window"),
        ({"delta_window": 4}, "another --delta-window"),
        ({"cmvn": "none"}, "another mean normalisation"),
        ({"norm_vars": True}, "do not fit"),
        ({"cmvn": "mean-var", "rasta_pole": 0.98, "kaldi": False, "vad_method": "speech"}, "do not fit"),
        ({"cepstral_lifter": 0}, "lifter"),
    ],
)
def test_features_made_otherwise_are_refused(gmm, mistake, cause):
    front_end = FrontEnd.like_kaldi(**SID | mistake)
    with pytest.raises(DellkError, match=cause):
        next(fitting(gmm, [(str(seed), front_end(speech(seed), 8000)) for seed in range(2)]))
