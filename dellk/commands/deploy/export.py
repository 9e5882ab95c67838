"""make-manifest, calibrate-folds and export."""

import json
import os
from dataclasses import replace

import click

from dellk.commands.command import arguments, command
from dellk.commands.deploy.evidence import cohort_evidence
from dellk.deploy.files import load_evidence, load_verifier, save_verifier
from dellk.deploy.subsystem import Subsystem
from dellk.deploy.verifier import Verifier
from dellk.errors import DellkError, naming
from dellk.frontend.features import FrontEnd
from dellk.io.lists.parts import has_file
from dellk.io.store import version1
from dellk.io.store.container import is_container
from dellk.io.store.lineage import front_end_settings
from dellk.io.store.manifest import MANIFEST_NAME, Chain, Manifest, read_manifest, write_manifest
from dellk.io.store.records import read_record
from dellk.io.store.references import FileRef, StageRef
from dellk.io.store.stages import open_stage, resolve
from dellk.io.store.trained import load_calibration
from dellk.io.streams import open_file
from dellk.runner.loop import log
from dellk.scoring.calibration import Fusion
from dellk.settings.base import Run
from dellk.stage import AudioStage, Stage

EVIDENCE_NAME = "evidence"  # in EXP


@command("make-manifest", example="dellk make-manifest exp/scores/eslr+gsv.txt exp/system.json")
@arguments("SCORES", "MANIFEST>")
def make_manifest(scores: str, output: str) -> None:
    write_manifest(output, Manifest.of_scores(scores))


@command("export", example="dellk export exp/best voices.dellk")
@arguments("EXP", "MODEL>")
@click.option("--calibration", metavar="FILE", help="From train-calibration. [default: the experiment's own]")
@click.option("--trust-calibration", is_flag=True, help="Take a calibration that does not say which system it is of.")
@click.option("--familiar", is_flag=True, help="State that the model will hear only audio like its training data.")
def export(exp: str, output: str, calibration: str | None, trust_calibration: bool, familiar: bool, run: Run) -> None:
    """EXP is a finished experiment, any score file that dellk made from audio, or an imported network. An experiment that
    has no calibration gets one from its cohort's audio.
    """
    if model := _finished_model(exp):
        verifier = load_verifier(model)
        if calibration:
            verifier = _recalibrated(verifier, calibration, trust_calibration)
        save_verifier(output, replace(verifier, familiar=familiar))
        return
    manifest = _manifest(exp, own_calibration=not calibration)
    if calibration:
        manifest = manifest.with_calibration(calibration, *load_calibration(calibration), trust_calibration)
    verifier = _verifier(exp, manifest)
    if os.path.isdir(exp) and has_file(exp, EVIDENCE_NAME):
        verifier = replace(verifier, evidence=load_evidence(os.path.join(exp, EVIDENCE_NAME), verifier))
    if os.path.isdir(exp) and not (verifier.evidence or verifier.calibrated):
        try:
            verifier = replace(verifier, evidence=cohort_evidence(verifier, os.path.join(exp, "lists"), run))
        except DellkError as error:
            log.warning("could not calibrate on the cohort's audio: %s", error)
    if not (verifier.evidence or verifier.calibrated):
        log.warning("there is no calibration, so scores are not log-likelihood ratios; run dellk adapt on the model")
    elif not familiar:
        log.info("the model will accept once it is adapted (dellk adapt), or with --familiar")
    save_verifier(output, replace(verifier, familiar=familiar))


def _finished_model(source: str) -> str | None:
    """The model file that an experiment or a score file points to, if it was trained whole."""
    path = os.path.join(source, MANIFEST_NAME) if os.path.isdir(source) else source
    if not os.path.isfile(path):
        return None
    if path.endswith(".json"):
        try:
            with open_file(path) as file:
                stored = json.load(file).get("model")
            reference = stored and FileRef.from_json(stored, os.path.dirname(os.path.realpath(path)))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise DellkError(f"{path} is damaged or is no manifest; run the recipe again") from None
    else:
        reference = read_record(path, editable=True).files.get("model") if os.path.isfile(f"{path}.json") else None
    with naming(source):
        return reference.checked_path() if reference else None


def _recalibrated(verifier: Verifier, path: str, trusted: bool) -> Verifier:
    """With a calibration of the model's own fused scores."""
    outer, lineages = load_calibration(path)
    if [lineage.get("model") for lineage in lineages] != [verifier.id] and not (trusted and lineages == [{}]):
        raise DellkError(f"{path} was not trained on this system's scores alone; train it on them")
    scale, inner = outer.weights[0], verifier.fusion
    quality = {name: [scale * weight, low, high] for name, (weight, low, high) in inner.quality.items()}
    for name, (weight, low, high) in outer.quality.items():
        earlier, low, high = quality.get(name, [0.0, low, high])
        quality[name] = [earlier + weight, low, high]
    fusion = Fusion([scale * weight for weight in inner.weights], scale * inner.offset + outer.offset, quality)
    return replace(verifier, fusion=fusion, calibrated=True, evidence=None)


def _verifier(source: str, manifest: Manifest) -> Verifier:
    with naming(source):
        subsystems = [Subsystem.of(_stages(chain)) for chain in manifest.chains]
    return Verifier.of(subsystems, manifest.fusion, manifest.calibrated)


def _manifest(source: str, own_calibration: bool) -> Manifest:
    """Of an experiment, a manifest, a score file or an imported network."""
    if os.path.isdir(source):
        if os.path.isfile(os.path.join(source, version1.SYSTEMS_NAME)):
            return version1.experiment_manifest(source, own_calibration)
        if not os.path.isfile(own := os.path.join(source, MANIFEST_NAME)):
            raise DellkError(f"{source} has no {MANIFEST_NAME}, so it is not a finished experiment; finish its recipe")
        return read_manifest(own)
    with open_file(source) as file:
        is_network = is_container(file)
    if is_network:
        network = open_stage(source, AudioStage)  # type: ignore[type-abstract]
        if not network.stage.gives_vectors:
            raise DellkError(f"{source} gives features, not vectors; train a system on them, and export its scores")
        lineage = {"network": network.identity, "scorer": "cosine", "score normalisation": "none"}
        return Manifest([Chain(lineage, [network.reference, StageRef("cosine")])], Fusion([1.0]))
    return read_manifest(source) if source.endswith(".json") else Manifest.of_scores(source)


def _stages(chain: Chain) -> list[Stage]:
    stages = [resolve(reference) for reference in chain.stages]
    if stages and isinstance(stages[0], AudioStage):
        return stages
    return [FrontEnd(*front_end_settings("it", chain.lineage)), *stages]
