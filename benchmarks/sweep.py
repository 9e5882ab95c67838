"""Start-up of every command, and throughput at other shapes, through the command line and the API.

usage: sweep.py WORK [startup|shapes ...], after compare.py has left its speech in WORK. DELLK_CPU=haswell gives AVX2.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from harness import enter, heading, row, timed

import dellk

TINY = """
--help
validate data
extract-mfcc --limit 8 data/train f.ark
finish-feats f.ark g.ark
train-ubm --num-gauss 16 --hash-size 4 f.ark ubm
accumulate-ubm ubm f.ark acc
sum-ubm-accs acc sum
update-ubm ubm sum next
accumulate-stats ubm f.ark s.ark
extract-stats ubm data/test s.ark
make-supervectors --kernel rank --background s.ark ubm s.ark v.ark
train-nap --rank 2 v.ark data/test/utt2spk nap
train-svm --nap nap v.ark v.ark data/test/utt2spk m.ark
score m.ark v.ark all.txt
tnorm all.txt all.txt t.txt
fuse all.txt t.txt fused.txt
eval t.txt key
eval --llr t.txt key
eval --det det.png t.txt key
report t.txt key report.html
train-calibration t.txt key calibration
eval-classes all.txt data/test/utt2spk
train-vocab --unit char key.text vocab
count-symbols vocab key.text c.ark
copy f.ark h.ark
merge f.ark h.scp
info ubm
run JOB=1:2 x.JOB.log true
"""


def startup():
    timed(
        "rm -rf tiny; mkdir tiny; cd tiny;"
        "dellk synthesize --speakers 10 --recordings 3 --seconds 2 audio; dellk prepare-data audio data"
    )
    owners = dict(map(str.split, Path("tiny/data/test/utt2spk").read_text().splitlines()))
    Path("tiny/key").write_text(
        "".join(f"{m} {t} {int(m == own)}\n" for m in set(owners.values()) for t, own in owners.items())
    )
    Path("tiny/key.text").write_text("a some words\nb some more words\n")
    heading("tiny input, warm cache", "seconds")
    for command in TINY.strip().splitlines():
        name = " ".join(
            word for word in command.split()[:2] if word == command.split()[0] or word in ("--llr", "--det")
        )
        row(name, f"{timed(f'cd tiny; dellk {command}', repeats=5).seconds:.2f}")


def warm_rate(amount, function):
    function()
    started = time.perf_counter()
    function()
    return amount / (time.perf_counter() - started)


def shapes():
    paths = [line.split()[1] for line in Path("test.wav.scp").read_text().splitlines()]
    speech = np.concatenate([dellk.read_audio(path)[0] for path in paths[:360]])
    heading("front end, API", "x real time")
    for name, rate, pieces, settings in (
        ("1 s utterances", 8000, 7200, {}),
        ("20 s utterances", 8000, 360, {}),
        ("1 h utterances", 8000, 2, {}),
        ("44.1 kHz to 8 kHz", 44100, 60, {}),
        ("16 kHz, D = 60", 16000, 180, {"sample_frequency": 16000, "num_ceps": 20, "num_mel_bins": 40}),
    ):
        front_end, parts = dellk.FrontEnd(dellk.MfccSettings(**settings)), np.array_split(speech, pieces)
        row(name, f"{warm_rate(len(speech) / rate, lambda: [front_end(part, rate) for part in parts]):,.0f}")  # noqa: B023
    heading(
        "M", "D", "covariance", "train-ubm s", "counts, k frames/s: API", "1 s utterances, command", "first order, API"
    )
    for size, dim, options in (
        (100, 20, "diag"),
        (1000, 20, "tied"),
        (1000, 60, "diag"),
        (16384, 36, "tied"),
        (65536, 60, "tied"),
    ):
        ceps = f"--num-ceps 10 --delta-order 1" if dim == 20 else f"--num-ceps {dim // 3}"  # noqa: F541
        timed(f"dellk extract-mfcc {ceps} test.wav.scp shape.ark", 2)
        lists = "--hash-size 512 --shortlist-size 2048" * (size > 2048)
        training = timed(f"dellk train-ubm --num-gauss {size} --covariance {options} {lists} shape.ark shape.ubm")
        ubm, frames = dellk.load_ubm("shape.ubm"), np.concatenate([value for _, value in dellk.read_table("shape.ark")])
        dellk.write_table(
            "short.ark", ((f"u{i}", part) for i, part in enumerate(np.array_split(frames, len(frames) // 100)))
        )
        command = len(frames) / timed("dellk accumulate-stats shape.ubm short.ark ark:/dev/null").seconds
        long = np.array_split(frames[:400_000], 4)
        rates = [
            warm_rate(400_000, partial(dellk.utterance_statistics, ubm, long, first_order=order))
            for order in (False, True)
        ]
        row(
            size,
            dim,
            options + ", lists" * bool(lists),
            f"{training.seconds:.1f}",
            *(f"{rate / 1000:,.0f}" for rate in (rates[0], command, rates[1])),
        )


if __name__ == "__main__":
    enter(sys.argv[1])
    for part in (startup, shapes):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part()
