"""The recipes of this checkout beside those of release 0.1.0, from audio to results, on all cores.

usage: recipes.py DATA WORK [paper|best ...], in the folder that DATA's relative paths start from.
Each version first runs its demo, so that its routines are compiled. WORK keeps each run's results.txt,
and this checkout's experiments.
"""

import compileall
import os
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from shlex import join, quote

from harness import CORES, HERE, heading, row, timed

RELEASE, START = "7adc6da", os.getcwd()


def run(root, recipe, *arguments):
    words = [root / "recipes" / recipe / "run.sh", *arguments]
    script = f"cd {quote(START)}; PYTHONPATH={quote(str(root))} {join(map(str, words))}"
    return timed(script, len(CORES))


def compare(data, work, recipes, scratch):
    (released := scratch / "released").mkdir()
    timed(f"git -C {quote(str(HERE.parent))} archive {RELEASE} | tar -x -C {quote(str(released))}")
    versions = {"0.1.0": released, "now": HERE.parent}
    for root in versions.values():
        compileall.compile_dir(root / "dellk", quiet=1)  # as installing does
        run(root, "demo", scratch / "demo")
        shutil.rmtree(scratch / "demo")
    heading("recipe", "version", "seconds", "share of 0.1.0's", "peak MB of a process", "MB on disk")
    for recipe in recipes:
        costs = {}
        for version, root in versions.items():
            shutil.rmtree(exp := work / recipe, ignore_errors=True)
            costs[version] = cost = run(root, recipe, data, exp)
            disk = int(timed(f"du -sm {quote(str(exp))}").output.split()[0])
            share = cost.seconds / costs["0.1.0"].seconds
            row(recipe, version, f"{cost.seconds:.1f}", f"{share:.2f}", f"{cost.megabytes:.0f}", disk)
            shutil.copy(exp / "results.txt", work / f"{recipe}.{version}.txt")
            if version != "now":
                shutil.rmtree(exp)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    (folder := Path(sys.argv[2]).resolve()).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as temporary, chdir(temporary):
        compare(sys.argv[1], folder, sys.argv[3:] or ["paper", "best"], Path(temporary))
