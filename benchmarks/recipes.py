"""Time the paper's recipe and the best recipe, from audio to results, on all cores.

usage: recipes.py DATA WORK [paper|best ...], in the folder that DATA's relative paths start from
       recipes.py --quick

Each recipe first runs on a small synthetic corpus, so that its routines are compiled; --quick does only that, with
small models, and checks the error rates. WORK keeps the experiments.
"""

import json
import os
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from shlex import join, quote

from harness import CORES, HERE, heading, row, timed

START = os.getcwd()
WARM_UP = {"paper": ["--conf", HERE.parent / "conf/demo.conf"], "best": []}
QUICK = {
    "paper": "--kernels eslr --num-gauss 256 --hash-size 8 --shortlist-size 96 --nap-rank 5 --ubm-passes 0".split(),
    "best": ["--extractors=mel_gsv", "--folds=2", "--copies=", "--nap-rank=0"],
}
REPORTED = {"paper": "eslr", "best": "best"}


def run(recipe, data, exp, options=()):
    """The cost of a run from scratch, and its EER."""
    shutil.rmtree(exp, ignore_errors=True)
    from_start = f"cd {quote(START)}; "
    words = [HERE.parent / "recipes" / recipe / "run.sh", *options, data, exp]
    cost = timed(from_start + join(map(str, words)), len(CORES))
    evaluation = ["dellk", "eval", "--json", f"{exp}/scores/{REPORTED[recipe]}.txt", f"{data}/trials"]
    return cost, json.loads(timed(from_start + join(evaluation)).output)["eer"]


def run_on_synthetic_voices(recipes, options):
    timed("dellk synthesize --distinctness 2 --speakers 24 --recordings 4 --seconds 6 audio", len(CORES))
    timed("dellk prepare-data audio data", len(CORES))
    for recipe in recipes:
        eer = run(recipe, Path("data").resolve(), Path(recipe).resolve(), options[recipe])[1]
        print(f"{recipe} on synthetic voices: EER {eer:.1f}%")
        assert eer < 30, "it is little better than chance"


def measure(recipes, data, work):
    heading("recipe", "seconds", "peak MB of a process", "MB on disk", "system", "EER %")
    for recipe in recipes:
        cost, eer = run(recipe, data, work / recipe)
        disk = sum(path.lstat().st_size for path in (work / recipe).rglob("*")) / 2**20
        row(recipe, f"{cost.seconds:.1f}", f"{cost.megabytes:.0f}", f"{disk:.0f}", REPORTED[recipe], f"{eer:.2f}")


def main(arguments):
    is_quick, recipes = arguments == ["--quick"], arguments[2:] or list(QUICK)
    if not is_quick and (len(arguments) < 2 or set(recipes) - QUICK.keys()):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        run_on_synthetic_voices(recipes, QUICK if is_quick else WARM_UP)
        if not is_quick:
            measure(recipes, arguments[0], Path(START, arguments[1]))


if __name__ == "__main__":
    main(sys.argv[1:])
