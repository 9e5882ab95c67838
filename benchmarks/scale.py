"""Time and memory at SRE06's size and at VoxCeleb's, on generated data, which is deleted as it goes.

usage: scale.py [--quick] WORK [sre06|large|million|pairs|voxceleb|long|trials ...]. It needs about 8 GB in WORK.
FRACTION=0.1 runs `large`, `million` and `pairs` at a tenth of their sizes. --quick runs `sre06` and `pairs` on
small data, and checks their error rates.
"""

import json
import os
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl
import soundfile
from harness import CORES, enter, heading, row, timed

import dellk
from dellk.corpus.voices import RATE, Voice
from dellk.io.kaldi.table_writer import table_writer
from dellk.io.store.records import Record

QUICK = "--quick" in sys.argv
FRACTION = 0.01 if QUICK else float(os.environ.get("FRACTION", "1"))
VOXCELEB_UTTERANCES, VOXCELEB_HOURS, VOXCELEB_SPEAKERS, TASKS, EM_STEPS = 1_092_000, 2400, 6000, 100, 5

random = np.random.default_rng(0)
measured = {}  # seconds, by part and step


def run(title, steps):
    heading(title, "seconds", "peak MB")
    costs = {}
    for name, command in steps.items():
        costs[name] = timed(f"dellk {command}", len(CORES))
        row(name, f"{costs[name].seconds:.1f}", f"{costs[name].megabytes:.0f}")
        if QUICK and name == "eval":
            eer = json.loads(timed(f"dellk {command} --json").output)["eer"]
            assert eer < 10, f"{title}: the EER is {eer}%"
    return {name: cost.seconds for name, cost in costs.items()}


def prepare(script):
    timed(script, len(CORES))


def write_lines(path, lines):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(f"{line}\n" for line in lines))


def write_vectors(name, speakers, dim, keys=None):
    """A speaker part, a channel part and noise, the first two in subspaces that all tables share."""
    keys = keys or [f"{name}{number}" for number in range(len(speakers))]
    basis = np.random.default_rng(1).standard_normal((260, dim), "f4")
    basis[200:] *= 3 * np.arange(1, 61, dtype="f4")[:, None] ** -0.5
    distinct, labels = np.unique(speakers, return_inverse=True)
    voices = np.array([np.random.default_rng(speaker).standard_normal(200, "f4") for speaker in distinct])

    def entries():
        for start in range(0, len(speakers), 500):
            voice = voices[labels[start : start + 500]]
            block = np.hstack([voice, random.standard_normal((len(voice), 60), "f4")]) @ basis
            block += random.integers(256, size=block.shape, dtype="u1") * np.float32(200 / 256 if dim > 400 else 0.2)
            yield from zip(keys[start : start + 500], block, strict=True)

    dellk.write_table(f"{name}.scp", entries())
    write_lines(f"{name}.map", map("{} s{}".format, keys, speakers.tolist(), strict=True))


def write_trials(path, models, tests, same):
    labels = pl.when(pl.Series(same)).then(pl.lit("target")).otherwise(pl.lit("nontarget"))
    table = pl.DataFrame({"m": models, "t": tests}).with_columns(labels)
    table.write_csv(path, include_header=False, separator=" ")


def write_model_trials(models, tests, model_count):
    named = pl.DataFrame({"m": models, "t": tests}).select(pl.format("s{}", "m"), t=pl.format("test{}", "t"))
    write_trials("trials", *named, tests % model_count == models)


def voxceleb_ids(count, speaker_count, first_speaker=0):
    """Keys as long as Kaldi's for VoxCeleb, in order, and their speakers."""
    speakers = first_speaker + np.arange(count) * speaker_count // count
    return [
        f"id{speaker:05d}-{number // 8:011d}-{number % 8:05d}" for number, speaker in enumerate(speakers.tolist())
    ], speakers


def write_pairs(path, keys, speakers, count):
    """Half the pairs are of near neighbours in the list, which mostly share their speaker."""
    turns, left = np.divmod(np.arange(count), len(keys))
    right = (left + 1 + turns + np.where(turns % 2, 10 * random.integers(1, len(keys) // 10 - 1, count), 0)) % len(keys)
    left, right = np.unique([left, right], axis=1)
    write_trials(path, pl.Series(keys)[left], pl.Series(keys)[right], speakers[left] == speakers[right])


def speech(minutes):
    """At 16 kHz."""
    samples = np.repeat(np.concatenate([Voice.draw(random).speak(60, random) for _ in range(minutes)]), 2)
    return samples + 1e-3 * random.standard_normal(len(samples))


SCORING = {
    "score, trials": "score --trials trials models.ark test.ark raw.txt",
    "score, cohort": "score cohort_models.ark test.ark cohort.txt",
    "tnorm": "tnorm raw.txt cohort.txt normed.txt",
    "eval": "eval normed.txt trials",
}


def sre06():
    dim, count = (300, 400) if QUICK else (16384, 4000)
    write_vectors("train", 10**6 + np.arange(count) // 8, dim)
    write_vectors("background", 2 * 10**6 + np.arange(count) // 4, dim)
    write_vectors("cohort", 3 * 10**6 + np.arange(count // 8), dim)
    write_vectors("enroll", np.arange(810), dim)
    write_vectors("test", np.arange(3735) % 810, dim)
    turns, tests = np.divmod(np.arange(51_448), 3735)
    write_model_trials((tests + 37 * turns) % 810, tests, 810)
    training = {
        "train-nap": "train-nap --rank 40 train.ark train.map nap",
        "train-svm, targets": "train-svm --nap nap background.ark enroll.ark enroll.map models.ark",
        "train-svm, cohort": "train-svm --nap nap background.ark cohort.ark cohort.map cohort_models.ark",
    }
    run(f"SRE06 size, dimension {dim}", training | SCORING)


def large():
    count, negatives, models = int(100_000 * FRACTION), int(40_000 * FRACTION), 250
    write_vectors("train", 10**6 + np.arange(count) // 8, 16384)
    write_vectors("enroll", np.arange(models), 16384)
    write_lines("background.scp", Path("train.scp").read_text().splitlines()[:negatives])
    svm = "train-svm --nap nap background.scp enroll.ark enroll.map models.ark"
    steps = {
        f"train-nap, {count:,} vectors": "train-nap --rank 40 train.ark train.map nap",
        f"train-svm, {models} models against {negatives:,}": svm,
    }
    run("dimension 16384", steps)


def write_shards(name, kind, keys, values):
    """Each shard holds the same values under its own keys."""
    for job, job_keys in enumerate(np.array_split(keys, TASKS), 1):
        with table_writer(f"{name}.{job}.ark", Record(kind, job=[job, TASKS])) as write:
            for key, value in zip(job_keys.tolist(), values, strict=False):
                write(key, value)


def million():
    keys, speakers = voxceleb_ids(int(1_000_000 * FRACTION), VOXCELEB_SPEAKERS)
    tests = voxceleb_ids(5000, 40, 10_000)
    for part, (part_keys, labels) in (("train", (keys, speakers)), ("test", tests)):
        write_lines(f"data/{part}/utt2spk", map("{} id{:05d}".format, part_keys, labels.tolist(), strict=True))
        pipes = (f"{key} ffmpeg -i voxceleb/dev/aac/{key.replace('-', '/')}.m4a -f wav - |" for key in part_keys)
        write_lines(f"data/{part}/wav.scp", pipes)
    write_pairs("data/trials", *tests, 40_000)
    write_shards("feats", "features", keys, random.standard_normal((len(keys) // TASKS, 10, 12), "f4"))
    prepare(
        "dellk train-ubm --num-gauss 16 --covariance diag feats.1.ark ubm;"
        "dellk accumulate-stats --first-order ubm feats.1.ark sample.ark"
    )
    write_shards("stats", "statistics", keys, [value for _, value in dellk.read_table("sample.ark")])
    prepare("dellk merge stats.*.ark stats.scp")
    write_vectors("vectors", speakers, 400, keys)
    measured["million"] = run(
        f"{len(keys):,} short utterances",
        {
            "validate": "validate --skip-failed data",
            "make-lists": "make-lists data lists",
            "merge": "merge feats.*.ark feats.scp",
            "accumulate-stats, one task of 100": "accumulate-stats --first-order --job 50/100 ubm feats.scp task.ark",
            "train-ivector": "train-ivector --ivector-dim 16 --em-steps 2 ubm stats.scp extractor",
            "extract-vectors": "extract-vectors extractor stats.scp ivectors.ark",
            "train-projection": "train-projection --lda-dim 200 vectors.scp vectors.map lda",
            "transform": "transform lda vectors.scp short.ark",
            "train-plda": "train-plda short.ark vectors.map plda",
        },
    )


def pairs():
    keys, speakers = voxceleb_ids(int(150_000 * FRACTION), 50 if QUICK else 1251)
    write_vectors("test", speakers, 200, keys)
    write_vectors("train", 10**6 + np.arange(3000 if QUICK else 30_000) // 10, 200)
    write_vectors("cohort", 2 * 10**6 + np.arange(400 if QUICK else VOXCELEB_SPEAKERS), 200)
    write_pairs("trials", keys, speakers, count := int(580_000 * FRACTION))
    prepare("dellk train-plda train.ark train.map plda")
    norm = "--cohort cohort.ark --impostors cohort.ark --top 300"
    measured["pairs"] = run(
        f"{count:,} trials over {len(keys):,} utterances",
        {
            "score, PLDA with adaptive S-norm": f"score --scorer plda {norm} --trials trials test.ark test.ark scores",
            "eval": "eval scores trials",
        },
    )


def voxceleb():
    """The work for each utterance, with the models of Kaldi's VoxCeleb recipe. Two sizes tell it from start-up."""
    count, seconds = 1024, VOXCELEB_HOURS * 3600 / VOXCELEB_UTTERANCES
    samples, length = speech(5), int(seconds * 2 * RATE)
    for number, start in enumerate(random.integers(len(samples) - length, size=count)):
        soundfile.write(f"{number}.wav", samples[start : start + length], 2 * RATE)
    write_lines("wav.scp", (f"u{number} {number}.wav" for number in range(count)))
    mfcc = "extract-mfcc --sample-frequency 16000 --num-ceps 20 --num-mel-bins 40"
    prepare(f"dellk {mfcc} wav.scp feats.ark")
    once = run("2048 Gaussians", {"train-ubm": "train-ubm --num-gauss 2048 --covariance diag feats.ark ubm"})
    prepare(
        "dellk accumulate-stats --first-order ubm feats.ark stats.ark;"
        "dellk train-ivector --ivector-dim 400 --em-steps 0 ubm stats.ark start"
    )
    steps = {
        "extract-mfcc": f"{mfcc} {{job}} wav.scp out.ark",
        "accumulate-ubm": "accumulate-ubm {job} ubm feats.ark out.ark",
        "accumulate-stats": "accumulate-stats --first-order {job} ubm feats.ark out.ark",
        "extract-vectors": "extract-vectors {job} start stats.ark out.ark",
        "accumulate-ivector": "accumulate-ivector {job} start stats.ark out.ark",
    }
    heading("one core, 400-dimensional i-vectors", "seconds to start", "ms an utterance", "peak MB")
    tasks = {}
    for name, command in steps.items():
        small = timed(f"dellk {command.format(job='--job 1/16')}")
        whole = timed(f"dellk {command.format(job='')}")
        each = max(whole.seconds - small.seconds, 0) / (count * 15 / 16)
        tasks[name] = whole.seconds + each * (VOXCELEB_UTTERANCES / TASKS - count)
        row(name, f"{whole.seconds - each * count:.1f}", f"{1000 * each:.1f}", f"{whole.megabytes:.0f}")
    os.rename("out.ark", "acc")
    for number in range(10):
        os.link("acc", f"acc.{number}")
    steps = {
        "sum-ivector-accs, one": "sum-ivector-accs acc first",
        "sum-ivector-accs, ten": "sum-ivector-accs acc.* sum",
        "update-ivector": "update-ivector start acc next",
    }
    measured["voxceleb"] = tasks | once | run("the sums of an EM step", steps)
    measured["statistics"] = os.path.getsize("stats.ark") / count


def estimate():
    """Each job array also pays for reading an index of all utterances, and for a merge."""
    tasks, pair_list = measured["voxceleb"], sum(measured["pairs"].values()) / FRACTION
    whole = {name: seconds * VOXCELEB_UTTERANCES / (1e6 * FRACTION) for name, seconds in measured["million"].items()}

    def array(name):
        return tasks[name] + whole["accumulate-stats, one task of 100"] + whole["merge"]

    # As in the baselines' recipe, a second array adds the tasks' sums in tens, and the update adds those.
    nine_more = tasks["sum-ivector-accs, ten"] - tasks["sum-ivector-accs, one"]
    adding = tasks["sum-ivector-accs, ten"] + nine_more
    em_step = array("accumulate-ivector") + adding + tasks["update-ivector"]
    stages = {
        "lists": whole["validate"] + whole["make-lists"],
        "features": array("extract-mfcc"),
        "UBM, with one EM step on all frames": tasks["train-ubm"] + array("accumulate-ubm"),
        "statistics": array("accumulate-stats"),
        f"i-vector extractor, {EM_STEPS} EM steps": EM_STEPS * em_step,
        "i-vectors": array("extract-vectors"),
        "LDA and PLDA": whole["train-projection"] + whole["transform"] + whole["train-plda"],
        "scores of the pair list": pair_list,
    }
    heading(f"an estimate: VoxCeleb2 on {TASKS} tasks of one core", "minutes")
    for name, seconds in (stages | {"all": sum(stages.values())}).items():
        row(name, f"{seconds / 60:.1f}")
    gigabytes = measured["statistics"] * VOXCELEB_UTTERANCES / 1e9
    print(f"\nIt leaves out queueing, decoding AAC, and a slow disk: the statistics take {gigabytes:.0f} GB.")


def long():
    minutes = speech(10)
    with soundfile.SoundFile("long.wav", "w", 2 * RATE, 1, "PCM_16") as file:
        for _ in range(18):
            file.write(minutes + 1e-3 * random.standard_normal(len(minutes), "f4"))
    write_lines("wav.scp", ["long long.wav"])
    prepare("dellk extract-mfcc wav.scp - | dellk train-ubm --num-gauss 16384 --hash-size 512 - ubm")
    steps = {
        "extract-mfcc": "extract-mfcc wav.scp long.ark",
        "accumulate-stats": "accumulate-stats ubm long.ark out.ark",
    }
    run("one recording of 3 hours, 16 kHz, M = 16384", steps)


def trials():
    for name, speakers in {
        "background": 10**6 + np.arange(1000),
        "cohort": 2 * 10**6 + np.arange(500),
        "enroll": np.arange(2000),
        "test": np.arange(5000) % 2000,
    }.items():
        write_vectors(name, speakers, 512)
    write_model_trials(*np.divmod(np.arange(10_000_000), 5000), 2000)
    for part, models in (("enroll", "models"), ("cohort", "cohort_models")):
        prepare(f"dellk train-svm background.ark {part}.ark {part}.map {models}.ark")
    run("10 million trials, dimension 512", SCORING | {"fuse": "fuse --weights 1,0.1 raw.txt normed.txt fused.txt"})


if __name__ == "__main__":
    work, *chosen = (word for word in sys.argv[1:] if word != "--quick")
    chosen = chosen or (["sre06", "pairs"] if QUICK else [])
    enter(work)
    for part in (sre06, large, million, pairs, voxceleb, long, trials):
        if part.__name__ in chosen or not chosen:
            with tempfile.TemporaryDirectory(dir=os.getcwd()) as folder, chdir(folder):
                part()
    if measured.keys() >= {"million", "pairs", "voxceleb"}:
        estimate()
