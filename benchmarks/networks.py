"""Measure a pretrained network with cosine scoring, through dellk's own commands.

    python benchmarks/networks.py resemblyzer.onnx DATA WORK [options of import-network]

DATA holds test/, trials and maybe enroll/. No training part is read. export_networks.py makes resemblyzer.onnx.
WORK keeps the network, the vectors and scores.txt, and a second run does only what has changed.
"""

import argparse
import subprocess
import sys
from pathlib import Path


def dellk(*arguments):
    if status := subprocess.run([sys.executable, "-m", "dellk", *map(str, arguments)]).returncode:
        sys.exit(status)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source")
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("options", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    data, work = given.data, given.work
    network, trials, scores = work / "network", data / "trials", work / "scores.txt"

    dellk("import-network", "--resume", *given.options, given.source, network)
    models = tests = work / "test.ark"
    dellk("extract-vectors", "--resume", network, data / "test", tests)
    if (data / "enroll").is_dir():
        models = work / "models.ark"
        dellk("extract-vectors", "--resume", network, data / "enroll", work / "enroll.ark")
        dellk("make-models", "--resume", "cosine", work / "enroll.ark", data / "enroll/utt2spk", models)
    dellk("score", "--resume", "--scorer", "cosine", "--trials", trials, models, tests, scores)
    dellk("eval", scores, trials)


if __name__ == "__main__":
    main()
