"""PLDA scoring beside Kaldi's, as whole commands on one core.

usage: baselines_plda.py [--quick] WORK, with Kaldi's programs on the PATH. --quick uses small tables, and only checks
that the scores agree.
"""

import sys
from pathlib import Path

import numpy as np
from harness import enter, heading, row, timed

import dellk

SPEAKERS = 1251


def write_vectors(name, count, dim):
    """Vector i is of speaker i % SPEAKERS, in every table."""
    voices = np.random.default_rng(0).standard_normal((SPEAKERS, dim)) * np.linspace(1.5, 0.3, dim)
    labels = np.arange(count) % SPEAKERS
    vectors = (voices[labels] + np.random.default_rng(count).standard_normal((count, dim))).astype("f4")
    keys = np.array([f"id{label:05d}-{name}-{index:07d}" for index, label in enumerate(labels)])
    dellk.write_table(f"plda_{name}.ark", zip(keys.tolist(), vectors, strict=True))
    return keys


def compare(name, tables, models, tests):
    pairs = dict.fromkeys(zip(models.tolist(), tests.tolist(), strict=True))
    Path("plda_trials").write_text("".join(f"{model} {test}\n" for model, test in pairs))
    kaldi = timed(f"ivector-plda-scoring plda {tables} plda_trials kaldi_scores", repeats=2)
    ours = timed(f"dellk score --scorer plda --trials plda_trials {tables} dellk_scores", repeats=2)
    found, wanted = (np.loadtxt(scores, usecols=2) for scores in ("dellk_scores", "kaldi_scores"))
    if not np.allclose(found, wanted, rtol=1e-4, atol=1e-3):
        sys.exit("the PLDA scores differ from Kaldi's")
    row(
        f"{len(pairs):,} trials, {name}",
        f"{ours.seconds:.2f} s",
        f"{ours.megabytes:.0f}",
        f"{kaldi.seconds:.2f} s",
        f"{kaldi.megabytes:.0f}",
        f"**{kaldi.seconds / ours.seconds:.1f}x**",
        f"scores within {np.abs(found - wanted).max():.0e}",
    )


def plda_scoring(work, utterances=145_000, trials=580_000, grid=(800, 2500), dim=200):
    """Prints a table: a pair list of about VoxCeleb1-E's size, then every model against every test, as NIST scores."""
    enter(work)
    keys = write_vectors("utterances", utterances, dim)
    Path("plda_spk2utt").write_text("".join(f"{s} {' '.join(keys[s::SPEAKERS])}\n" for s in range(SPEAKERS)))
    timed("ivector-compute-plda ark:plda_spk2utt ark:plda_utterances.ark plda")
    heading(f"PLDA scoring, {dim} dimensions", "dellk", "MB", "ivector-plda-scoring", "MB", "ratio", "agreement")

    left = np.arange(trials) * utterances // trials
    right = np.random.default_rng(0).integers(utterances - SPEAKERS, size=trials)
    right[::2] += (left[::2] - right[::2]) % SPEAKERS  # half are targets
    compare(f"{utterances:,} vectors", "ark:plda_utterances.ark ark:plda_utterances.ark", keys[left], keys[right])

    models, tests = write_vectors("models", grid[0], dim), write_vectors("tests", grid[1], dim)
    tables = "ark:plda_models.ark ark:plda_tests.ark"
    compare(
        "{:,} models by {:,} tests".format(*grid), tables, np.repeat(models, len(tests)), np.tile(tests, len(models))
    )


if __name__ == "__main__":
    sizes = {"utterances": 6000, "trials": 24_000, "grid": (30, 40), "dim": 16} if "--quick" in sys.argv else {}
    plda_scoring(next(word for word in sys.argv[1:] if word != "--quick"), **sizes)
