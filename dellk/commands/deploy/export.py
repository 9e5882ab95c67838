"""make-manifest, calibrate-folds and export."""

import os
from dataclasses import replace

import click

from dellk.commands.command import arguments, command
from dellk.commands.deploy.evidence import cohort_evidence
from dellk.deploy.files import load_evidence, save_verifier
from dellk.deploy.subsystem import Subsystem
from dellk.deploy.verifier import Verifier
from dellk.errors import DellkError, naming
from dellk.frontend.features import FrontEnd
from dellk.io.lists.parts import has_file
from dellk.io.store import version1
from dellk.io.store.container import is_container
from dellk.io.store.lineage import front_end_settings
from dellk.io.store.manifest import MANIFEST_NAME, Chain, Manifest, read_manifest, write_manifest
from dellk.io.store.references import StageRef
from dellk.io.store.stages import open_stage, resolve
from dellk.io.store.trained import load_calibration
from dellk.io.streams import open_file
from dellk.runner.loop import log
from dellk.scoring.calibration import Fusion
from dellk.settings.base import Run
from dellk.stage import AudioStage, Stage, State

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


def _verifier(source: str, manifest: Manifest) -> Verifier:
    distinct: dict[tuple[str, str], Stage] = {}  # subsystems share a stage that is the same in both
    subsystems = []
    with naming(source):
        for chain in manifest.chains:
            stages = [distinct.setdefault((one.kind, one.state().fingerprint), one) for one in _stages(chain)]
            subsystems.append(Subsystem.of(stages))
    return Verifier(State({"stages": list(distinct)}).fingerprint, subsystems, manifest.fusion, manifest.calibrated)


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
