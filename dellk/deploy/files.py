"""Store and load models and enrolled speakers."""

import os
from dataclasses import asdict, replace

import numpy as np

from dellk.deploy import migration
from dellk.deploy.calibration import Calibration
from dellk.deploy.measures import NORM, SECONDS
from dellk.deploy.networks import built_in_calibration, network_verifier
from dellk.deploy.subsystem import Subsystem
from dellk.deploy.verifier import Speaker, Verifier
from dellk.errors import DellkError
from dellk.extractors.network import Network
from dellk.io.store.container import Container, open_container, prefixed, write_container
from dellk.io.store.version1 import upgraded_model
from dellk.registry import build_stage
from dellk.scoring.calibration import Fusion
from dellk.stage import State

_MIN_HALVED_SIZE = 1 << 17


def save_verifier(path: str | os.PathLike[str], verifier: Verifier) -> None:
    """The stages are numbered, and each subsystem lists its own, so a stage that they share is stored once."""
    stages = list(dict.fromkeys(stage for subsystem in verifier.subsystems for stage in subsystem.stages))
    calibration = verifier.calibration.state() if verifier.calibration else State()
    described, arrays = [], prefixed("calibration/", calibration.arrays)
    for number, stage in enumerate(stages):
        state = stage.state()
        described.append({"kind": stage.kind, "settings": state.settings})
        halved = {name: _halved(array) for name, array in state.arrays.items() if name in stage.coarse_arrays()}
        arrays |= prefixed(f"{number}/", state.arrays | halved)
    header = {
        "id": verifier.id,
        "stages": described,
        "subsystems": [[stages.index(stage) for stage in subsystem.stages] for subsystem in verifier.subsystems],
        "fusion": asdict(verifier.fusion),
        "calibrated": verifier.calibrated,
        "calibration": calibration.settings or None,
        "familiar": verifier.familiar,
    }
    write_container(os.fspath(path), Container("model", header, arrays))


def _halved(array: np.ndarray) -> np.ndarray:
    """In float16, if it is large and its values suit that type's narrow range."""
    suits = array.size > _MIN_HALVED_SIZE and 1e-3 < np.abs(array).max() < 1e4
    return array.astype(np.float16) if suits else array


def load_verifier(path: str | os.PathLike[str], verify_only: bool = False, familiar: bool = False) -> Verifier:
    """From a model or an imported network. `verify_only` leaves out the SVMs' backgrounds, which only enrolling needs.
    `familiar` states that the audio will be like the training data.
    """
    leave_out = "/background" if verify_only else None
    with open_container(os.fspath(path), "model", "network", leave_out=leave_out) as stored:
        if stored.kind == "network":
            verifier = network_verifier(Network.from_state(State(stored.header["settings"], stored.arrays)))
        else:
            verifier = _stored_verifier(upgraded_model(stored) if stored.header["version"] == 1 else stored)
    return replace(verifier, familiar=True) if familiar else verifier


def _stored_verifier(container: Container) -> Verifier:
    header = container.header
    stages = {
        number: build_stage(stage["kind"], State(stage["settings"], container.part(f"{number}/")))
        for number, stage in enumerate(header["stages"])
    }
    subsystems = [Subsystem.of([stages[number] for number in numbers]) for numbers in header["subsystems"]]
    fusion = Fusion(**header["fusion"])
    if len(fusion.weights) != len(subsystems):
        raise DellkError("its fusion does not fit its subsystems; copy or export it again")
    verifier = Verifier(header["id"], subsystems, fusion, header["calibrated"], None, header.get("familiar") is True)
    stored = header.get("calibration") or {}
    if stored and header["version"] > 3:
        return replace(verifier, calibration=Calibration.from_state(State(stored, container.part("calibration/"))))
    calibration = migration.upgraded_calibration(header, container.part("calibration/"))
    return replace(verifier, calibration=calibration and (built_in_calibration(verifier) or calibration))


def save_speaker(path: str | os.PathLike[str], speaker: Speaker) -> None:
    """Only its owner may read a new file, as it holds biometric data."""
    arrays = _arrays_of(speaker) | (prefixed("whole/", _arrays_of(speaker.whole)) if speaker.whole else {})
    write_container(os.fspath(path), Container("speaker", {"model_id": speaker.verifier_id}, arrays), private=True)


def _arrays_of(speaker: Speaker) -> dict[str, np.ndarray]:
    arrays = {str(index): model for index, model in enumerate(speaker.models)}
    return arrays if speaker.speech is None else arrays | {"speech": speaker.speech}


def load_speaker(path: str | os.PathLike[str]) -> Speaker:
    with open_container(os.fspath(path), "speaker") as container:
        model_id, whole = container.header["model_id"], container.part("whole/")
        return _speaker_of(model_id, container.arrays, _speaker_of(model_id, whole) if whole else None)


def _speaker_of(model_id: str, arrays: dict[str, np.ndarray], whole: Speaker | None = None) -> Speaker:
    state, measures = State({}, arrays), None
    if "speech" in arrays:
        measures = migration.upgraded_measures(state.array("speech", None, None, dtype=float))
        if not (len(measures) and measures.shape[1] > NORM and measures[:, [SECONDS, NORM]].min() > 0):
            raise DellkError("the measures of its speech are damaged; copy the file or enrol again")
    models = [state.array(str(number), None) for number in range(sum(map(str.isdigit, arrays)))]
    return Speaker(model_id, models, measures, whole)
