"""Score the real trials with the finished verifiers, and write the table, the plot and the report."""

import glob
import os
import time
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import numpy as np

from dellk.deploy.files import load_verifier
from dellk.errors import log
from dellk.io.kaldi.table_reader import open_table
from dellk.io.lists.enrolments import read_enrolments
from dellk.io.lists.text import read_map
from dellk.io.lists.trial_files import read_key, write_scores
from dellk.io.store.records import Record
from dellk.io.store.references import FileRef
from dellk.scoring.trials import match_names
from dellk.training.back_ends import Fitted
from dellk.training.experiment import Experiment
from dellk.training.passes import DURATION, NETWORK
from dellk.training.vectors import TrialSides, read_norms, stacked


def score_trials(
    model: str, members: Sequence[dict[str, str]], tables: dict[str, str], lists: str, outputs: Sequence[str]
) -> None:
    """`members` names each subsystem's extractor, whose vectors are in `tables`. Trials that lack one are left out."""
    verifier, seconds = load_verifier(model), read_norms(tables[DURATION])
    norms = read_norms(tables[NETWORK]) if NETWORK in tables else {}
    usable = seconds.keys() & (norms or seconds).keys()
    key, _ = read_key(f"{lists}/trials")
    listed, test_keys = read_enrolments(f"{lists}/enroll/utt2spk"), list(read_map(f"{lists}/test/utt2spk"))
    models = list(listed.values())
    enrolments = [models[place] for place in match_names(key.models.names, list(listed))]
    tests = [test_keys[place] for place in match_names(key.tests.names, test_keys)]
    sides, kept = TrialSides.of(key, enrolments, tests, usable)

    def subsystem_scores(number: int) -> np.ndarray:
        subsystem = verifier.subsystems[number]
        with open_table(tables[members[number]["extractor"]], "vectors") as table:
            entries = table.by_key()
            back_end = Fitted(subsystem.transforms, subsystem.scorer, subsystem.normaliser)
            return sides.scores(lambda keys: stacked([entries[name] for name in keys]), back_end)

    measures = sides.measures(seconds, norms)
    scores = verifier.fusion.floored(verifier.fusion(map(subsystem_scores, range(len(members))), measures))
    lineage = {"model": verifier.id, "fusion": asdict(verifier.fusion) | {"systems": list(members)}}
    record = Record("scores", lineage, {"calibrated": verifier.calibrated}, files={"model": FileRef.to(model)})
    with open_table(tables[DURATION]) as table:
        record.failed = table.record.failed
    for output in outputs:
        write_scores(output, key.models[kept], key.tests[kept], scores, record)


def set_aside_variants_of_other_lists(exp: str) -> None:
    """Their scores cannot be compared with this run's."""
    paths = [f"{exp}/lists/trials", *sorted(glob.glob(f"{glob.escape(exp)}/lists/*/utt2spk"))]
    mark = " ".join(str(zlib.crc32(Path(path).read_bytes())) for path in paths)
    if (marked := Path(exp, "variants/.lists")).is_file() and marked.read_text() != mark:
        os.rename(f"{exp}/variants", f"{exp}/variants.before_{time.strftime('%F_%H%M%S')}")
        Path(exp, "variants.txt").unlink(missing_ok=True)
    marked.parent.mkdir(exist_ok=True)
    marked.write_text(mark)


def write_results(experiment: Experiment, data: str, systems: Sequence[str], skip_failed: bool) -> None:
    exp, trials = experiment.folder, f"{data}/trials"
    files = [f"{exp}/scores/{name}.txt" for name in systems]
    options = ["--missing=reject"] * skip_failed
    by_sex = [f"--spk2gender={sexes}"] if os.path.isfile(sexes := f"{exp}/lists/enroll/spk2gender") else []
    steps = [
        [
            "report",
            "report",
            *options,
            *by_sex,
            "--bootstrap=500",
            f"--exp={exp}",
            f"--data={data}",
            *files,
            trials,
            f"{exp}/report.html",
        ],
        ["results", "eval", *options, f"--det={exp}/det.png", f"--output={exp}/results.txt", *files, trials],
    ]
    if len(variants := sorted(glob.glob(f"{glob.escape(exp)}/variants/*.txt"))) > len(files):
        steps.append(["variants", "eval", "--missing=reject", f"--output={exp}/variants.txt", *variants, trials])
        log.info("%s/variants.txt compares all %d variants", exp, len(variants))
    with ThreadPoolExecutor(2) as pool:
        for _ in pool.map(lambda words: experiment.run(*words), steps):
            pass
