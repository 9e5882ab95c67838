"""A network as a model by itself, and the calibrations of the networks that dellk recognises."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from dellk.backend.cosine import Cosine
from dellk.deploy.calibration import Calibration
from dellk.deploy.subsystem import Subsystem
from dellk.deploy.verifier import Verifier
from dellk.errors import DellkError
from dellk.extractors.network import Network
from dellk.scoring.calibration import Fusion
from dellk.stage import State

CALIBRATIONS = Path(__file__).with_name("calibrations")  # a file for each network, from tools/calibrate_network.py
_SAME_NETWORK = 0.999  # the cosine between two networks' outputs on the probe


def network_verifier(network: Network) -> Verifier:
    """It scores by the plain cosine."""
    if not network.gives_vectors:
        raise DellkError("the network gives frame features, not embeddings; train a system on them, and export that")
    verifier = Verifier.of([Subsystem.of([network, Cosine()])], Fusion([1.0]))
    calibration = built_in_calibration(verifier)
    return replace(verifier, calibration=calibration, familiar=calibration is not None)


def built_in_calibration(verifier: Verifier) -> Calibration | None:
    """For the plain cosine of a known network. One that takes telephone audio gets the stricter calibration for it."""
    kinds = [stage.kind for subsystem in verifier.subsystems for stage in subsystem.stages]
    if not (network := verifier.network) or kinds != ["network", "cosine"] or verifier.fusion != Fusion([1.0]):
        return None
    probe = network.probe.ravel() / np.linalg.norm(network.probe)
    for path in sorted(CALIBRATIONS.glob("*.json")):
        known = json.loads(path.read_text())
        if len(known["probe"]) == len(probe) and probe @ known["probe"] > _SAME_NETWORK:
            return Calibration.from_state(State(known["wideband" if network.check_band else "any_band"]))
    return None
