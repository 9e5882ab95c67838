"""Score the real trials with the finished verifiers."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from dellk.deploy.files import load_verifier
from dellk.io.kaldi.table_reader import open_table
from dellk.io.lists.enrolments import read_enrolments
from dellk.io.lists.text import read_map
from dellk.io.lists.trial_files import read_key, write_scores
from dellk.io.store.records import Record
from dellk.io.store.references import FileRef
from dellk.scoring.trials import match_names
from dellk.training.back_ends import Fitted
from dellk.training.passes import DURATION, NETWORK
from dellk.training.vectors import TrialSides, read_norms, stacked


def score_trials(
    model: str, members: Sequence[dict[str, str]], tables: dict[str, str], lists: str, output: str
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
    write_scores(output, key.models[kept], key.tests[kept], scores, record)
