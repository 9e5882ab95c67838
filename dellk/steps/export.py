"""make-manifest and export."""

import os

from dellk.errors import DellkError, naming
from dellk.frontend.features import FrontEnd
from dellk.io.store import version1
from dellk.io.store.container import is_container
from dellk.io.store.lineage import front_end_settings
from dellk.io.store.manifest import MANIFEST_NAME, Chain, Manifest, read_manifest, write_manifest
from dellk.io.store.references import StageRef
from dellk.io.store.stages import open_stage, resolve
from dellk.io.store.trained import load_calibration
from dellk.io.store.verifier_file import save_verifier
from dellk.io.streams import open_file
from dellk.runner.loop import log
from dellk.scoring.calibration import Fusion
from dellk.stage import AudioStage, Stage, State
from dellk.system.subsystem import Subsystem
from dellk.system.verifier import Verifier


def make_manifest(scores: str, target: str) -> None:
    write_manifest(target, Manifest.of_scores(scores))


def export(source: str, target: str, calibration: str | None, trust_calibration: bool) -> None:
    manifest = _manifest(source, own_calibration=not calibration)
    if calibration:
        manifest = manifest.with_calibration(calibration, *load_calibration(calibration), trust_calibration)
    distinct: dict[tuple[str, str], Stage] = {}  # subsystems share a stage that is the same in both
    subsystems = []
    with naming(source):
        for chain in manifest.chains:
            stages = [distinct.setdefault((one.kind, one.state().fingerprint), one) for one in _stages(chain)]
            subsystems.append(Subsystem.of(stages))
    if not manifest.calibrated:
        log.warning("there is no calibration, so scores are not log-likelihood ratios; verify needs --threshold")
    identity = State({"stages": list(distinct)}).fingerprint
    save_verifier(target, Verifier(identity, subsystems, manifest.fusion, manifest.calibrated))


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
        lineage = {"network": network.identity, "scorer": "cosine", "score normalisation": "none"}
        return Manifest([Chain(lineage, [network.reference, StageRef("cosine")])], Fusion([1.0]))
    return read_manifest(source) if source.endswith(".json") else Manifest.of_scores(source)


def _stages(chain: Chain) -> list[Stage]:
    stages = [resolve(reference) for reference in chain.stages]
    if stages and isinstance(stages[0], AudioStage):
        return stages
    return [FrontEnd(*front_end_settings("it", chain.lineage)), *stages]
