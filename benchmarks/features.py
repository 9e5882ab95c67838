"""Passes over short wideband utterances: extract-mfcc against Kaldi on one core, and the gain from a second core.

usage: features.py DATA WORK, with Kaldi's programs on the PATH. DATA has train/ and test/ at 16 kHz.
       features.py --quick
"""

import filecmp
import os
import sys

from harness import heading, make, row, timed
from inputs import QUICK, workspace

import dellk

MFCC = "--sample-frequency=16000 --num-mel-bins=40 --low-freq=20 --high-freq=-200 --num-ceps=20 --use-energy=true"
# Both sides make cepstra with both deltas, keep the speech, and normalise its mean and variance.
KALDI = f"""
    compute-mfcc-feats {MFCC} --dither=0 scp:all.wav.scp ark:raw.ark
    compute-vad ark:raw.ark ark:vad.ark
    add-deltas ark:raw.ark ark:- | select-voiced-frames ark:- ark,s,cs:vad.ark ark:voiced.ark
    compute-cmvn-stats ark:voiced.ark ark:- | apply-cmvn --norm-vars ark,s,cs:- ark:voiced.ark ark:kaldi.ark"""
PASSES = {
    "extract-mfcc": f"dellk extract-mfcc {MFCC} --skip-failed all.wav.scp",
    "extract-stats": "dellk extract-stats --skip-failed wide.ubm all.wav.scp",
    "extract-vectors": "dellk extract-vectors --skip-failed wide.gsv all",
}


def main():
    repeats, gaussians = (1, 8) if QUICK else (3, 256)
    timed("LC_ALL=C sort train.wav.scp test.wav.scp >all.wav.scp; mkdir -p all; cp all.wav.scp all/wav.scp")
    make("wide.scp", f"{PASSES['extract-mfcc']} --limit 500 wide.scp")
    make("wide.ubm", f"dellk train-ubm --num-gauss {gaussians} wide.scp wide.ubm")
    make("wide.gsv", f"dellk train-extractor --kind gsv --num-gauss {gaussians} wide.scp wide.gsv")
    kaldi = timed(KALDI, repeats=repeats)
    heading("pass", "one core", "two cores", "gain", "Kaldi on one core", "ratio")
    for name, command in PASSES.items():
        single = timed(f"{command} out.ark", 1, repeats)
        os.replace("out.ark", "single.ark")
        double = timed(f"{command} out.ark", 2, repeats)
        assert filecmp.cmp("single.ark", "out.ark", shallow=False), f"{name} gives other results on two cores"
        peer = ["", ""]
        if name == "extract-mfcc":
            ours, theirs = ([frames.shape for _, frames in dellk.read_table(ark)] for ark in ("out.ark", "kaldi.ark"))
            assert ours[0][1] == theirs[0][1] and len(ours) > 0.99 * len(theirs)
            peer = [f"{kaldi.seconds:.1f} s", f"{kaldi.seconds / single.seconds:.1f}x"]
        row(
            name, f"{single.seconds:.1f} s", f"{double.seconds:.1f} s", f"{single.seconds / double.seconds:.2f}x", *peer
        )


if __name__ == "__main__":
    with workspace([word for word in sys.argv[1:] if word != "--quick"], __doc__, 16000):
        main()
