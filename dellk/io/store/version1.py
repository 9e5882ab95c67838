"""Read what version 1 stored: models whose stages were fixed, and experiments that `systems.txt` describes."""

import os
from typing import Any

import numpy as np

from dellk.errors import DellkError, refuse
from dellk.io.lists.text import required_rows
from dellk.io.store import ledger
from dellk.io.store.container import Container, prefixed
from dellk.io.store.lineage import common_lineage
from dellk.io.store.manifest import Chain, Manifest
from dellk.io.store.records import read_record
from dellk.io.store.references import StageRef
from dellk.io.store.stages import lineage_after_nap, open_stage
from dellk.io.store.trained import load_calibration, load_ubm_with_lineage
from dellk.io.streams import is_stream
from dellk.scoring.calibration import Fusion

SYSTEMS_NAME = "systems.txt"


def upgraded_model(model: Container) -> Container:
    """Each subsystem was a front end, supervectors, an SVM with NAP, and T-norm."""
    stages: list[dict[str, Any]] = []
    arrays: dict[str, np.ndarray] = {}
    for index, settings in enumerate(model.header["subsystems"]):
        stored = model.part(f"{index}/")
        svm = {"directions": stored.pop("nap")}
        if "background" in stored:
            svm["background"] = stored.pop("background")
        cohort = {"cohort": stored.pop("cohort_models")}
        for kind, stage_settings, stage_arrays in (
            ("mfcc", {name: settings[name] for name in ("mfcc", "vad", "finish")}, {}),
            ("supervector", {"kernel": settings["kernel"], "exact": False}, stored),
            ("svm", settings["svm"], svm),
            ("normaliser", {}, cohort),
        ):
            arrays |= prefixed(f"{len(stages)}/", stage_arrays)
            stages.append({"kind": kind, "settings": stage_settings})
    subsystems = np.arange(len(stages)).reshape(-1, 4).tolist()
    return Container(model.kind, model.header | {"stages": stages, "subsystems": subsystems}, arrays)


def experiment_manifest(exp: str, own_calibration: bool) -> Manifest:
    """`systems.txt` has a line for each subsystem: its folder, whose files have fixed names, and its UBM."""
    listed = [row.fields for row in required_rows(os.path.join(exp, SYSTEMS_NAME), "FOLDER UBM", refuse)]
    chains = [_chain(os.path.join(exp, folder), os.path.join(exp, ubm)) for folder, ubm in listed]
    manifest = Manifest(chains, Fusion([1 / len(chains)] * len(chains)))
    calibration = os.path.join(exp, "calibration")
    if not (own_calibration and ledger.is_file(calibration)):
        return manifest
    # The best recipe's calibration names no systems, but the held-out scores that it came from do.
    is_trusted = all(ledger.is_file(f"{exp}/dev/{folder}.txt") for folder, _ in listed)
    return manifest.with_calibration(calibration, *load_calibration(calibration), trusted=is_trusted)


def _chain(folder: str, ubm: str) -> Chain:
    from dellk.backend.nap import Nap

    nap, background, cohort = f"{folder}/nap", f"{folder}/background.ark", f"{folder}/cohort_models.ark"
    if is_stream(ubm):
        raise DellkError(f"{SYSTEMS_NAME} names {ubm}, which is no file; run the recipe again")
    vectors, models = read_record(background), read_record(cohort)
    lineage = common_lineage(
        (ubm, load_ubm_with_lineage(ubm)[1]),
        (nap, lineage_after_nap(open_stage(nap, Nap))),
        (background, vectors.lineage),
        (cohort, models.lineage),
    )
    if not (vectors.kind and models.kind) or lineage["kernel"]["kernel"] == "rank":
        raise DellkError(f"{folder} cannot be exported: its tables need their records, and a kernel other than rank")
    stages = [
        StageRef.of("supervector", {"kernel": lineage["kernel"], "exact": vectors.settings.get("exact")}, ubm=ubm),
        StageRef.of("svm", models.settings, background=background, nap=nap),
        StageRef.of("normaliser", {}, cohort=cohort),
    ]
    return Chain(lineage, stages)
