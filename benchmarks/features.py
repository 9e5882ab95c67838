"""extract-mfcc against Kaldi on one core, on short wideband utterances and on long telephone ones.

usage: features.py SHORT LONG WORK, with Kaldi's programs on the PATH. SHORT and LONG have train/ and test/, at 16 kHz
       and at 8 kHz. The WAV files are kept in WORK for the next run.
       features.py --quick
"""

import filecmp
import os
import sys
from pathlib import Path

import soundfile
from harness import TARGETS, heading, make, row, timed
from inputs import QUICK, workspace

import dellk

MFCC = "--sample-frequency=16000 --num-mel-bins=40 --low-freq=20 --high-freq=-200 --num-ceps=20 --use-energy=true"
TELEPHONE_MFCC = "--sample-frequency=8000 --num-mel-bins=24 --low-freq=100 --high-freq=3800 --num-ceps=12"
REPEATS, GAUSSIANS = (1, 8) if QUICK else (2, 256)


def kaldi_features(options, scp):
    """Like dellk, it makes cepstra with both deltas, keeps the speech, and normalises its mean and variance."""
    return f"""
        compute-mfcc-feats {options} --dither=0 scp:{scp} ark:raw.ark
        compute-vad ark:raw.ark ark:vad.ark
        add-deltas ark:raw.ark ark:- | select-voiced-frames ark:- ark,s,cs:vad.ark ark:voiced.ark
        compute-cmvn-stats ark:voiced.ark ark:- | apply-cmvn --norm-vars ark,s,cs:- ark:voiced.ark ark:kaldi.ark"""


def against_kaldi(options, scp):
    """The sides take turns, and each starts without the files of its last run."""
    durations = [soundfile.info(line.split()[1]).duration for line in Path(scp).read_text().splitlines()]
    name = f"{len(durations):,} of {sum(durations) / len(durations):.0f} s"
    heading("utterances", "dellk", "Kaldi", "ratio")
    for target, variables in TARGETS.items():
        ours, theirs = [], []
        for _ in range(REPEATS):
            timed("rm -f raw.ark vad.ark voiced.ark kaldi.ark")
            theirs.append(timed(kaldi_features(options, scp), variables=variables).seconds)
            command = f"dellk extract-mfcc {options} --skip-failed {scp} out.ark"
            ours.append(timed(command, variables=variables).seconds)
        row(name + target, f"{min(ours):.2f} s", f"{min(theirs):.2f} s", f"**{min(theirs) / min(ours):.1f}x**")
    ours, theirs = ([frames.shape for _, frames in dellk.read_table(ark)] for ark in ("out.ark", "kaldi.ark"))
    assert ours[0][1] == theirs[0][1] and len(ours) > 0.99 * len(theirs)


def on_two_cores():
    make("wide.scp", f"dellk extract-mfcc {MFCC} --skip-failed --limit 500 all/wav.scp wide.scp")
    make("wide.ubm", f"dellk train-ubm --num-gauss {GAUSSIANS} wide.scp wide.ubm")
    make("wide.gsv", f"dellk train-extractor --kind gsv --num-gauss {GAUSSIANS} wide.scp wide.gsv")
    heading("pass", "one core", "two cores", "gain")
    for name, arguments in {"extract-mfcc": MFCC, "extract-stats": "wide.ubm", "extract-vectors": "wide.gsv"}.items():
        command = f"dellk {name} --skip-failed {arguments} all out.ark"
        single = timed(command, 1, REPEATS).seconds
        os.replace("out.ark", "single.ark")
        double = timed(command, 2, REPEATS).seconds
        assert filecmp.cmp("single.ark", "out.ark", shallow=False), f"{name} gives other results on two cores"
        row(name, f"{single:.1f} s", f"{double:.1f} s", f"{single / double:.2f}x")


if __name__ == "__main__":
    if not QUICK and len(sys.argv) != 4:
        sys.exit(__doc__)
    short = [] if QUICK else [sys.argv[1], f"{sys.argv[3]}/short"]
    long = [] if QUICK else [sys.argv[2], f"{sys.argv[3]}/long"]
    with workspace(short, __doc__, 16000):
        timed("mkdir -p all; LC_ALL=C sort train.wav.scp test.wav.scp >all/wav.scp")
        against_kaldi(MFCC, "all/wav.scp")
        on_two_cores()
    with workspace(long, __doc__, 8000):
        against_kaldi(TELEPHONE_MFCC, "train.wav.scp")
