"""export, enroll and verify."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from dellk.errors import DellkError, naming
from dellk.frontend.features import FrontEnd
from dellk.gmm.model import Ubm
from dellk.io.audio import read_audio
from dellk.io.kaldi.table_reader import open_table
from dellk.io.lists.text import read_rows
from dellk.io.store.atomic import write_text
from dellk.io.store.records import Lineage, Record, common_lineage, front_end_settings
from dellk.io.store.trained import load_calibration, load_nap, load_ubm_with_lineage
from dellk.io.store.verifier_file import load_speaker, load_verifier, save_speaker, save_verifier
from dellk.runner.loop import log
from dellk.runner.values import gather
from dellk.scoring.calibration import Fusion
from dellk.settings.backend import SvmSettings
from dellk.settings.deploy import SpeechSettings
from dellk.settings.extractors import KernelSettings
from dellk.system.verifier import Subsystem, Verifier


def export(exp: str, target: str, calibration: str | None) -> None:
    """EXP/systems.txt, which a recipe writes last, names each subsystem's folder and UBM."""
    if not os.path.isfile(manifest := os.path.join(exp, "systems.txt")):
        raise DellkError(f"{exp} has no systems.txt, so it is not a finished experiment; run its recipe to the end")
    listed = [[os.path.join(exp, name) for name in row.fields] for row in read_rows(manifest, "FOLDER UBM")]
    subsystems, lineages = zip(*(_subsystem(*pair) for pair in listed), strict=True)
    if not calibration and os.path.exists(own := os.path.join(exp, "calibration")):
        calibration = own
    fusion = load_calibration(calibration)[0] if calibration else Fusion([1.0])
    if len(fusion.weights) == 1:  # it applies to the mean of the subsystems
        fusion = Fusion([fusion.weights[0] / len(subsystems)] * len(subsystems), fusion.offset)
    if len(fusion.weights) != len(subsystems):
        raise DellkError(f"{calibration} has {len(fusion.weights)} weights but {exp} has {len(subsystems)} systems")
    if not calibration:
        log.warning(
            "there is no calibration, so scores are T-normed, not log-likelihood ratios; verify needs --threshold"
        )
    identity = hashlib.sha256(json.dumps(lineages, sort_keys=True).encode()).hexdigest()[:16]
    save_verifier(target, Verifier(identity, list(subsystems), fusion, bool(calibration)))


def enroll(model: str, recordings: Sequence[str], target: str, channel: int | None, speech: SpeechSettings) -> None:
    verifier, vectors = load_verifier(model), []
    for path in recordings:
        audio = read_audio(path, channel)
        with naming(path):
            vectors.append(verifier.vectors(audio, speech))
    save_speaker(target, verifier.enroll_vectors(vectors))
    log.info("enrolled %s from %d recordings", target, len(recordings))


def verify(
    model: str,
    speaker_path: str,
    path: str,
    channel: int | None,
    threshold: float | None,
    as_json: bool,
    speech: SpeechSettings,
) -> None:
    verifier, speaker, audio = (
        load_verifier(model, verify_only=True),
        load_speaker(speaker_path),
        read_audio(path, channel),
    )
    with naming(f"{path} against {speaker_path}"):
        verdict = verifier.verify(speaker, audio, threshold, speech)
    plain = f"{verdict.score:.4f} {'accept' if verdict.accepted else 'reject'}"
    write_text("-", (json.dumps(asdict(verdict)) if as_json else plain) + "\n")


def _subsystem(folder: str, ubm_path: str) -> tuple[Subsystem, Lineage]:
    ubm, ubm_lineage = load_ubm_with_lineage(ubm_path)
    nap, nap_lineage = load_nap(nap_path := os.path.join(folder, "nap"))
    background, vectors = _matrix(background_path := os.path.join(folder, "background.ark"), "vectors")
    cohort, models = _matrix(cohort_path := os.path.join(folder, "cohort_models.ark"), "models")
    lineage = common_lineage(
        (ubm_path, ubm_lineage),
        (nap_path, nap_lineage),
        (background_path, vectors.lineage),
        (cohort_path, models.lineage),
    )
    if not (vectors.kind and models.kind) or lineage["kernel"]["kernel"] == "rank":
        raise DellkError(f"{folder} cannot be exported: its tables need their records, and a kernel other than rank")
    front_end = FrontEnd(*front_end_settings(ubm_path, lineage))
    ubm = Ubm(ubm.gmm) if vectors.settings.get("exact") else ubm
    kernel, svm = KernelSettings(**lineage["kernel"]), SvmSettings(**models.settings)
    return Subsystem(front_end, ubm, kernel, nap, background, cohort, svm), lineage


def _matrix(source: str, kind: str) -> tuple[np.ndarray, Record]:
    with open_table(source, kind) as table:
        entries = list(table.entries)
        return gather(((entry.key, entry.load()) for entry in entries), len(entries))[1], table.record
