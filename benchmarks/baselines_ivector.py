"""The whole i-vector chain, from WAV files to PLDA scores, in dellk and in Kaldi on one core.

usage: baselines_ivector.py DATA WORK, with Kaldi's programs on the PATH. DATA has train/, test/ and trials that pair
test utterances, at 16 kHz. The WAV files are kept in WORK for the next run.
Each side is timed on making its own features. Both then go on from dellk's, as the frames that a VAD keeps change the
error rate. They get the same sizes and the same number of EM steps for the extractor.
--quick, in place of DATA and WORK, only checks the results on synthetic voices.
"""

import json
import shutil
import sys
from pathlib import Path

from features import MFCC
from harness import heading, row, timed
from inputs import QUICK, workspace

from dellk.io.lists.text import read_map
from dellk.io.lists.trial_files import read_trials, write_columns

GAUSSIANS, IVECTOR_DIM, EM_STEPS = (32, 20, 3) if QUICK else (256, 100, 5)

DELLK = {
    "features": f"""
        cat train.wav.scp test.wav.scp >all.wav.scp
        dellk extract-mfcc {MFCC} --vad-range 45 --rasta-pole 0 --delta-order 1 --cmvn none \
            all.wav.scp dellk/feats.scp""",
    "UBM": f"""
        dellk merge --keys utt2spk dellk/feats.scp dellk/train.scp
        dellk train-ubm --num-gauss {GAUSSIANS} --covariance diag dellk/train.scp dellk/ubm""",
    "statistics or posteriors": "dellk accumulate-stats --first-order dellk/ubm dellk/feats.scp dellk/stats.ark",
    "extractor": f"""
        dellk train-ivector --ivector-dim {IVECTOR_DIM} --em-steps {EM_STEPS} --keys utt2spk \
            dellk/ubm dellk/stats.ark dellk/extractor""",
    "i-vectors": "dellk extract-vectors dellk/extractor dellk/stats.ark dellk/ivectors.ark",
    "PLDA and scores": """
        dellk train-projection dellk/ivectors.ark utt2spk dellk/projection
        dellk transform dellk/projection dellk/ivectors.ark dellk/projected.ark
        dellk train-plda dellk/projected.ark utt2spk dellk/plda
        dellk score --scorer dellk/plda --trials pairs dellk/projected.ark dellk/projected.ark dellk/scores.txt""",
}

# The steps of Kaldi's sid/ scripts with a diagonal UBM. Those scripts make the finished features and the posteriors
# again in every pass; storing them once is to Kaldi's advantage.
KALDI = {
    "features": f"""
        for part in train test; do
            compute-mfcc-feats {MFCC} --dither=0 scp:$part.wav.scp ark:kaldi/raw.ark
            compute-vad --vad-energy-threshold=5.5 --vad-energy-mean-scale=0.5 ark:kaldi/raw.ark ark:kaldi/vad.ark
            add-deltas --delta-order=1 ark:kaldi/raw.ark ark:- |
                select-voiced-frames ark:- ark:kaldi/vad.ark ark:kaldi/own-$part.ark
        done""",
    "UBM": f"""
        cd kaldi
        gmm-global-init-from-feats --num-threads=1 --num-gauss={GAUSSIANS} --num-gauss-init={GAUSSIANS // 2} \
            --num-iters=20 --num-frames=500000 ark:train.ark ubm
        subsample-feats --n=5 ark:train.ark ark:fifth.ark
        gmm-gselect --n=30 ubm ark:fifth.ark ark:gselect.ark
        for step in 1 2 3 4; do
            gmm-global-acc-stats --gselect=ark:gselect.ark ubm ark:fifth.ark acc
            gmm-global-est --remove-low-count-gaussians=false ubm acc ubm
        done""",
    "statistics or posteriors": """
        for part in train test; do
            gmm-global-get-post --n=20 --min-post=0.025 kaldi/ubm ark:kaldi/$part.ark ark:kaldi/$part.post
        done""",
    "extractor": f"""
        cd kaldi
        gmm-global-to-fgmm ubm - | ivector-extractor-init --ivector-dim={IVECTOR_DIM} --use-weights=false - extractor
        for step in $(seq {EM_STEPS}); do
            ivector-extractor-acc-stats --num-threads=1 extractor ark:train.ark ark,o:train.post acc
            ivector-extractor-est --num-threads=1 extractor acc extractor
        done""",
    "i-vectors": """
        for part in train test; do
            ivector-extract kaldi/extractor ark:kaldi/$part.ark ark,o:kaldi/$part.post ark:kaldi/$part.ivectors
        done""",
    "PLDA and scores": """
        cd kaldi
        ivector-mean ark:train.ivectors mean.vec
        for part in train test; do
            ivector-subtract-global-mean mean.vec ark:$part.ivectors ark:- |
                ivector-normalize-length ark:- ark:$part.unit
        done
        ivector-compute-plda ark:../spk2utt ark:train.unit plda
        ivector-plda-scoring plda ark:test.unit ark:test.unit ../pairs scores.txt""",
}


SAME_FRAMES = """
    for part in train test; do
        subset-feats --include=$part.wav.scp scp:dellk/feats.scp ark:kaldi/$part.ark
    done"""


def write_lists(data, work):
    speakers, utterances = read_map(f"{data}/train/utt2spk"), {}
    for key, speaker in speakers.items():
        utterances.setdefault(speaker, []).append(key)
    (work / "utt2spk").write_text("".join(f"{key} {speaker}\n" for key, speaker in speakers.items()))
    (work / "spk2utt").write_text("".join(f"{speaker} {' '.join(keys)}\n" for speaker, keys in utterances.items()))
    shutil.copyfile(f"{data}/trials", work / "key")
    trials = read_trials(f"{data}/trials")
    with open(work / "pairs", "wb") as file:
        write_columns(file, [trials.models, trials.tests])


def run(name, stages):
    """The seconds of each stage and of all, and the figures of the scores."""
    shutil.rmtree(name, ignore_errors=True)
    Path(name).mkdir()
    if name == "kaldi":
        timed(SAME_FRAMES)
    seconds = {stage: timed(script).seconds for stage, script in stages.items()}
    figures = json.loads(timed(f"dellk eval --json --missing reject {name}/scores.txt key").output)
    return seconds | {"all": sum(seconds.values())}, figures


if __name__ == "__main__":
    with workspace([word for word in sys.argv[1:] if word != "--quick"], __doc__, 16000) as data:
        write_lists(data, Path())
        if not QUICK:
            run("dellk", DELLK)  # compiles the routines, and brings the audio into memory for both sides
        (ours, our_figures), (theirs, their_figures) = run("dellk", DELLK), run("kaldi", KALDI)
    heading("stage", "dellk", "Kaldi", "ratio")
    for stage in ours:
        row(stage, f"{ours[stage]:.1f} s", f"{theirs[stage]:.1f} s", f"{theirs[stage] / ours[stage]:.1f}x")
    row("EER %", f"{our_figures['eer']:.2f}", f"{their_figures['eer']:.2f}", "")
    assert our_figures["eer"] < min(their_figures["eer"] + 5, 42), "dellk's i-vectors have lost accuracy"
