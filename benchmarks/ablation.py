"""What each part of the best recipe gives, on the training speakers that it holds out.

usage: ablation.py EXP, where EXP is a finished run of recipes/best with the default copies.
"Mismatched" trials take their test side from the copy in another room.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from harness import heading, row

import dellk
from dellk.backend.nap import project

EXP = Path(sys.argv[1])
COPIES = ("speed", "room", "both")
RECIPE = {"copies": COPIES, "rank": 40, "norm": "t", "enrol": (), "negatives": (), "cosine": False}
VARIANTS = {
    "the recipe": {},
    "no NAP": {"rank": 0},
    "NAP without copies": {"copies": ()},
    "NAP with speed copies only": {"copies": ("speed",)},
    "NAP with room copies only": {"copies": ("room",)},
    "NAP rank 20": {"rank": 20},
    "NAP rank 80": {"rank": 80},
    "no T-norm": {"norm": None},
    "S-norm": {"norm": "s"},
    "adaptive S-norm": {"norm": "as"},
    "cosine in place of the SVM, adaptive S-norm": {"cosine": True, "norm": "as"},
    "copies as negatives too": {"negatives": ("both",)},
    "copies as positives too": {"enrol": ("room", "both")},
}


def rows(path):
    return [line.split() for line in Path(path).read_text().splitlines()]


def fold_scores(tables, fold, naps, copies, rank, norm, enrol, negatives, cosine):
    """(clean and mismatched, trials) scores of one system."""
    train, trials = rows(fold / "train/utt2spk"), rows(fold / "trials")
    if copies not in naps:
        stacked = np.array([tables[name][key] for name in ("train", *copies) for key, _ in train])
        naps[copies] = dellk.train_nap(stacked, [speaker for _, speaker in train] * (1 + len(copies)), 80)
    negative_keys = [key for key, _ in rows(fold / "background/utt2spk")]
    pool = np.array([tables[name][key] for name in ("train", *negatives) for key in negative_keys])
    background = dellk.Background(pool, naps[copies][:rank])
    owners = {model: [tables[name][key] for name in ("train", *enrol)] for key, model in rows(fold / "enroll/utt2spk")}
    enrolments = [*owners.values(), *([vector] for vector in tables["cohort"].values())]

    def unit(vectors):
        centred = project(np.array(vectors) - background.centre, background.nap)
        return centred / np.linalg.norm(centred, axis=1, keepdims=True)

    models = None if cosine else dellk.GramSolver(background).train([dellk.Enrolment(own) for own in enrolments])

    def scored(vectors):
        scores = (
            unit([own[0] for own in enrolments]) @ unit(vectors).T if cosine else dellk.score(models, np.array(vectors))
        )
        return np.split(scores, [len(owners)])

    outside = {key for key, _ in train} - set(negative_keys)
    impostors = scored([tables["train"][key] for key in sorted(outside)])[0]
    tests = sorted({test for _, test, _ in trials})
    cells = tuple(np.array([(list(owners).index(model), tests.index(test)) for model, test, _ in trials]).T)
    found = []
    for name in ("train", "room"):
        raw, cohort = scored([tables[name][key] for key in tests])
        scores = dellk.t_norm(raw, cohort, 40 * (norm == "as")) if norm else raw
        if norm in ("s", "as"):
            scores = (scores + dellk.t_norm(raw.T, impostors.T, 200 * (norm == "as")).T) / 2
        found.append(scores[cells])
    return np.array(found)


def show(name, scores):
    figures = [dellk.evaluate(one, is_target, settings=dellk.EvalSettings(llr=True)) for one in scores]
    row(
        name,
        *(
            f"{one[key]:{form}}"
            for one in figures
            for key, form in (("eer", ".2f"), ("min_dcf", ".3f"), ("min_cllr", ".3f"))
        ),
    )


folds = sorted(path for path in (EXP / "dev").iterdir() if path.is_dir())
is_target = np.array([label == "target" for fold in folds for _, _, label in rows(fold / "trials")])
results = defaultdict(dict)
for system, _ in rows(EXP / "systems.txt"):
    tables = {name: dict(dellk.read_table(EXP / system / f"{name}.ark")) for name in ("train", "cohort", *COPIES)}
    naps = defaultdict(dict)
    for variant, changes in VARIANTS.items():
        results[variant][system] = np.hstack(
            [fold_scores(tables, fold, naps[fold], **RECIPE | changes) for fold in folds]
        )

heading("variant", "EER %", "minDCF", "minCllr", "mismatched: EER %", "minDCF", "minCllr")
for variant, systems in results.items():
    show(variant, sum(systems.values()))
for system, scores in results["the recipe"].items():
    show(f"{system} alone", scores)
for system, scores in results["the recipe"].items():
    show(f"without {system}", sum(results["the recipe"].values()) - scores)
