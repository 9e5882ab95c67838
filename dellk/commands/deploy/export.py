"""export and make-manifest."""

import os
from dataclasses import replace

import click

from dellk.commands.command import arguments, command
from dellk.deploy.calibration_trials import read_trials, with_calibration
from dellk.deploy.files import load_verifier, save_verifier
from dellk.deploy.subsystem import Subsystem
from dellk.deploy.verifier import Verifier
from dellk.errors import DellkError, log, naming
from dellk.extractors.network import Network
from dellk.frontend.features import FrontEnd
from dellk.io.lists.data_dir import has_file, read_part
from dellk.io.store import ledger, version1
from dellk.io.store.container import is_container, open_container
from dellk.io.store.lineage import flattened, front_end_settings
from dellk.io.store.manifest import MANIFEST_NAME, Chain, Manifest, manifest_model, read_manifest, write_manifest
from dellk.io.store.records import read_record
from dellk.io.store.references import StageRef
from dellk.io.store.stages import open_stage, resolve
from dellk.io.store.trained import load_calibration
from dellk.io.streams import open_file
from dellk.scoring.calibration import Fusion
from dellk.settings.base import Run
from dellk.stage import AudioStage, Stage

_COHORT_SPEAKERS = 60


@command("make-manifest", writes="manifest", example="dellk make-manifest exp/scores/eslr+gsv.txt exp/system.json")
@arguments("SCORES", "MANIFEST>")
def make_manifest(scores: str, output: str) -> None:
    write_manifest(output, Manifest.of_scores(scores))


@command("export", writes="model", example="dellk export exp/best voices.dellk")
@arguments("EXP", "MODEL>")
@click.option("--calibration", metavar="FILE", help="From train-calibration. [default: the experiment's own]")
@click.option("--trust-calibration", is_flag=True, help="Take a calibration that does not say which system it is of.")
@click.option("--familiar", is_flag=True, help="State that the model will get only audio like its training data.")
def export(
    exp: str, output: str, calibration: str | None, trust_calibration: bool, familiar: bool, overwrite: bool, run: Run
) -> None:
    """EXP is a finished experiment, any score file that dellk made from audio, or an imported network. An experiment
    that has no calibration gets one from its cohort's audio.
    """
    if not overwrite and _is_adapted(output):
        raise DellkError(
            f"{output} is an adapted model, and an export would lose its calibration; give the output another name, "
            "or pass --overwrite"
        )
    model = exp if _is_container(exp) and not calibration else _whole_model(exp)
    if model:
        verifier = load_verifier(model)
        if calibration:
            verifier = _recalibrated(verifier, calibration, trust_calibration)
    else:
        verifier = _assembled(exp, calibration, trust_calibration, run)
    is_ready = familiar or bool(verifier.familiar and verifier.calibration)
    save_verifier(output, replace(verifier, familiar=is_ready))
    if not (verifier.calibration or verifier.calibrated):
        log.warning("there is no calibration, so scores are not log-likelihood ratios; run dellk adapt on the model")
    elif not is_ready:
        log.info("the model gives no accept until you have run dellk adapt on it, or give --familiar")


def _is_container(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open_file(path) as file:
        return is_container(file)


def _is_adapted(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with ledger.untraced(), open_container(path, "model") as container:
            header = container.header
    except DellkError:
        return False
    # Version 2 did not tell an adapted model from one that was exported with --familiar.
    return bool((header.get("calibration") or {}).get("adapted") or (header.get("evidence") and header.get("familiar")))


def _whole_model(source: str) -> str | None:
    """The model file that the best recipe's experiment or score file points to."""
    path = os.path.join(source, MANIFEST_NAME) if os.path.isdir(source) else source
    if not ledger.is_file(path) or _is_container(path):
        return None
    reference = manifest_model(path) if path.endswith(".json") else read_record(path, editable=True).files.get("model")
    with naming(source):
        return reference.checked_path() if reference else None


def _recalibrated(verifier: Verifier, path: str, trusted: bool) -> Verifier:
    """With a calibration of the model's own fused scores."""
    fusion, lineages = load_calibration(path)
    is_its_own = [lineage.get("model") for lineage in lineages] == [verifier.id]
    if not (is_its_own or (trusted and lineages == [{}])):
        raise DellkError(f"{path} was not trained on this system's scores alone; train it on them")
    floor = None if verifier.fusion.floor is None else fusion.weights[0] * verifier.fusion.floor + fusion.offset
    whole = replace(flattened(fusion, [verifier.fusion]), floor=floor)
    return replace(verifier, fusion=whole, calibrated=True, calibration=None)


def _assembled(source: str, calibration: str | None, trusted: bool, run: Run) -> Verifier:
    """From the stages that made an experiment's or a score file's scores."""
    manifest = _manifest(source, own_calibration=not calibration)
    if calibration:
        manifest = manifest.with_calibration(calibration, *load_calibration(calibration), trusted)
    with naming(source):
        subsystems = [Subsystem.of(_stages(chain)) for chain in manifest.chains]
    verifier = Verifier.of(subsystems, manifest.fusion, manifest.calibrated)
    if verifier.calibrated or not os.path.isdir(source):
        return verifier
    try:
        return _calibrated_on_cohort(verifier, os.path.join(source, "lists"), run)
    except DellkError as error:
        log.warning("the model is exported without a calibration, as its cohort's audio gave none: %s", error)
        return verifier


def _calibrated_on_cohort(verifier: Verifier, lists: str, run: Run) -> Verifier:
    """The cohort's speakers are not among the SVMs' negatives, and each is left out of its own normalisation."""
    if not all(has_file(f"{lists}/{part}", "wav.scp") for part in ("train", "cohort")):
        raise DellkError(f"{lists} lists no audio")
    train, cohort = (read_part(f"{lists}/{part}") for part in ("train", "cohort"))
    sources = {clip.source for clip in cohort}
    speakers = {clip.speaker for clip in train if clip.source in sources}
    clips = [clip for clip in train if clip.speaker in speakers] or cohort
    return with_calibration(verifier, [read_trials(verifier, clips, _COHORT_SPEAKERS, None, run)])


def _manifest(source: str, own_calibration: bool) -> Manifest:
    if _is_container(source):
        network = open_stage(source, Network)
        lineage = {"network": network.identity, "scorer": "cosine", "score normalisation": "none"}
        return Manifest([Chain(lineage, [network.reference, StageRef("cosine")])], Fusion([1.0]))
    if not os.path.isdir(source):
        return read_manifest(source) if source.endswith(".json") else Manifest.of_scores(source)
    if has_file(source, version1.SYSTEMS_NAME):
        return version1.experiment_manifest(source, own_calibration)
    if not has_file(source, MANIFEST_NAME):
        raise DellkError(f"{source} has no {MANIFEST_NAME}, so it is not a finished experiment; finish its recipe")
    return read_manifest(os.path.join(source, MANIFEST_NAME))


def _stages(chain: Chain) -> list[Stage]:
    stages = [resolve(reference) for reference in chain.stages]
    if stages and isinstance(stages[0], AudioStage):
        return stages
    return [FrontEnd(*front_end_settings("it", chain.lineage)), *stages]
