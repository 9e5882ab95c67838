"""A network as a model by itself, and the calibrations of the networks that dellk recognises."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from dellk.backend.cosine import Cosine
from dellk.deploy.calibration import Calibration
from dellk.deploy.subsystem import Subsystem
from dellk.deploy.verifier import Verifier
from dellk.errors import DellkError
from dellk.extractors.network import Network
from dellk.io.store.container import open_container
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
    """For the plain cosine of a known network."""
    kinds = [stage.kind for subsystem in verifier.subsystems for stage in subsystem.stages]
    if not (network := verifier.network) or kinds != ["network", "cosine"] or verifier.fusion != Fusion([1.0]):
        return None
    probe = network.probe.ravel() / np.linalg.norm(network.probe)
    for path in sorted(CALIBRATIONS.glob("*.calibration")):
        with open_container(str(path), "calibration") as stored:
            known = stored.arrays["probe"]
            if len(known) == len(probe) and probe @ known > _SAME_NETWORK:
                return Calibration.from_state(State(stored.header["settings"], stored.arrays))
    return None
