"""Time and memory at SRE06's size and beyond, on generated data.

usage: scale.py WORK [sre06|tenfold|long|trials ...]. It needs about 20 GB in WORK.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
import soundfile
from harness import CORES, enter, heading, make, row, timed

import dellk
from dellk.corpus.voices import RATE, Voice

random = np.random.default_rng(0)


def run(title, steps):
    heading(title, "seconds", "peak MB")
    costs = []
    for name, command in steps.items():
        costs.append(timed(f"dellk {command}", len(CORES)))
        row(name, f"{costs[-1].seconds:.1f}", f"{costs[-1].megabytes:.0f}")
    row("all", f"{sum(cost.seconds for cost in costs):.1f}", f"{max(cost.megabytes for cost in costs):.0f}")


def write_vectors(name, speakers, dim):
    """A speaker part, a channel part and noise, the first two in subspaces that all tables share."""
    voices, channels = (
        np.random.default_rng(seed).standard_normal((rank, dim), "f4") for seed, rank in ((1, 200), (2, 60))
    )
    channels *= 3 * np.arange(1, 61, dtype="f4")[:, None] ** -0.5

    def entries():
        for start in range(0, len(speakers), 500):
            own = np.array(
                [np.random.default_rng(one).standard_normal(200, "f4") for one in speakers[start : start + 500]]
            )
            block = own @ voices + random.standard_normal((len(own), 60), "f4") @ channels
            block += 200 * random.random(block.shape, "f4")
            yield from ((f"{name}{start + i}", vector) for i, vector in enumerate(block))

    dellk.write_table(f"{name}.ark", entries())
    Path(f"{name}.map").write_text("".join(f"{name}{i} s{speaker}\n" for i, speaker in enumerate(speakers)))


def write_trials(models, tests, model_count):
    same = tests % model_count == models
    labels = pl.when(pl.Series(same)).then(pl.lit("target")).otherwise(pl.lit("nontarget"))
    table = pl.DataFrame({"m": models, "t": tests}).select(
        pl.format("s{}", "m"), pl.format("test{}", "t").alias("x"), labels
    )
    table.write_csv("trials", include_header=False, separator=" ")


SCORING = {
    "train-svm, targets": "train-svm --nap nap background.ark enroll.ark enroll.map models.ark",
    "train-svm, cohort": "train-svm --nap nap background.ark cohort.ark cohort.map cohort_models.ark",
    "score, trials": "score --trials trials models.ark test.ark raw.txt",
    "score, cohort": "score cohort_models.ark test.ark cohort.txt",
    "tnorm": "tnorm raw.txt cohort.txt normed.txt",
    "eval": "eval normed.txt trials",
}


def back_end(title, dim, factor, background):
    model_count, test_count, trial_count = 810 * factor, 3735 * factor, 51_448 * factor
    write_vectors("train", 10**6 + np.arange(4000 * factor) // 8, dim)
    write_vectors("background", 2 * 10**6 + np.arange(background) // 4, dim)
    write_vectors("cohort", 3 * 10**6 + np.arange(500), dim)
    write_vectors("enroll", np.arange(model_count), dim)
    write_vectors("test", np.arange(test_count) % model_count, dim)
    turns, tests = np.divmod(np.arange(trial_count), test_count)
    write_trials((tests + 37 * turns) % model_count, tests, model_count)
    run(title, {"train-nap": "train-nap --rank 40 train.ark train.map nap"} | SCORING)


def sre06():
    for dim in (16384, 18432):
        back_end(f"SRE06 size, dimension {dim}", dim, 1, 4000)


def tenfold():
    back_end("10 x the NAP vectors, models, tests and trials", 16384, 10, 4000)
    run(
        "10 x the background too",
        {"train-svm, targets": "train-svm --nap nap train.ark enroll.ark enroll.map models.ark"},
    )


def long():
    minutes = np.concatenate([Voice.draw(random).speak(60, random) for _ in range(10)])
    with soundfile.SoundFile("long.wav", "w", 2 * RATE, 1, "PCM_16") as file:
        for _ in range(18):
            file.write(np.repeat(minutes, 2) + 1e-3 * random.standard_normal(2 * len(minutes)))
    Path("long.wav.scp").write_text("long long.wav\n")
    make("long.ubm", "dellk extract-mfcc long.wav.scp - | dellk train-ubm --num-gauss 16384 --hash-size 512 - long.ubm")
    run(
        "one recording of 3 hours, 16 kHz",
        {
            "extract-mfcc": "extract-mfcc long.wav.scp long.ark",
            "accumulate-stats": "accumulate-stats long.ubm long.ark counts.ark",
        },
    )
    soundfile.write("call.wav", minutes[: 150 * RATE], RATE)
    for count in (400, 4000):
        Path("calls.wav.scp").write_text("".join(f"call{i} sh -c 'cat call.wav' {i} |\n" for i in range(count)))
        steps = {
            "extract-mfcc, from pipes": "extract-mfcc calls.wav.scp calls.ark",
            "accumulate-ubm": "accumulate-ubm long.ubm calls.ark acc",
            "accumulate-stats": "accumulate-stats long.ubm calls.ark counts.ark",
            "make-supervectors": "make-supervectors --kernel eslr long.ubm counts.ark vectors.ark",
        }
        run(f"{count} calls with 2.5 minutes of speech", steps)


def trials():
    for name, speakers in {
        "background": 10**6 + np.arange(1000),
        "cohort": 2 * 10**6 + np.arange(500),
        "enroll": np.arange(2000),
        "test": np.arange(5000) % 2000,
    }.items():
        write_vectors(name, speakers, 512)
    write_trials(*np.divmod(np.arange(10_000_000), 5000), 2000)
    for part, models in (("enroll", "models"), ("cohort", "cohort_models")):
        timed(f"dellk train-svm background.ark {part}.ark {part}.map {models}.ark")
    steps = {name: command for name, command in SCORING.items() if not name.startswith("train")}
    run("10 million trials, dimension 512", steps | {"fuse": "fuse raw.txt normed.txt fused.txt"})


if __name__ == "__main__":
    enter(sys.argv[1])
    for part in (sre06, tenfold, long, trials):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part()
