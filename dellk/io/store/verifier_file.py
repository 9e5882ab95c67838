"""Store and load exported models and enrolled speakers."""

import os
from dataclasses import asdict

import numpy as np

from dellk.errors import DellkError
from dellk.io.store.container import Container, open_container, prefixed, write_container
from dellk.io.store.version1 import upgraded_model
from dellk.scoring.calibration import Fusion
from dellk.stage import State
from dellk.system.registry import build_stage
from dellk.system.subsystem import Subsystem
from dellk.system.verifier import Speaker, Verifier

_LEAST_HALVED = 1 << 17


def save_verifier(path: str | os.PathLike[str], verifier: Verifier) -> None:
    """The stages are numbered, and each subsystem lists its own, so one that they share is stored once."""
    stages = list(dict.fromkeys(stage for subsystem in verifier.subsystems for stage in subsystem.stages))
    described = []
    arrays: dict[str, np.ndarray] = {}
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
    }
    write_container(os.fspath(path), Container("model", header, arrays))


def _halved(array: np.ndarray) -> np.ndarray:
    """In float16, if it is large and its values suit that type's narrow range."""
    suits = array.size > _LEAST_HALVED and 1e-3 < np.abs(array).max() < 1e4
    return array.astype(np.float16) if suits else array


def load_verifier(path: str | os.PathLike[str], verify_only: bool = False) -> Verifier:
    """`verify_only` leaves out the SVMs' backgrounds, which only enrolling needs."""
    with open_container(os.fspath(path), "model", leave_out="/background" if verify_only else None) as stored:
        container = upgraded_model(stored) if stored.header["version"] == 1 else stored
        header = container.header
        stages = [
            build_stage(stage["kind"], State(stage["settings"], container.part(f"{number}/")))
            for number, stage in enumerate(header["stages"])
        ]
        numbered = dict(enumerate(stages))
        subsystems = [Subsystem.of([numbered[number] for number in own]) for own in header["subsystems"]]
        fusion = Fusion(**header["fusion"])
        if len(fusion.weights) != len(subsystems):
            raise DellkError("its fusion does not fit its subsystems; copy or export it again")
        return Verifier(header["id"], subsystems, fusion, header["calibrated"])


def save_speaker(path: str | os.PathLike[str], speaker: Speaker) -> None:
    arrays = {str(index): model for index, model in enumerate(speaker.models)}
    write_container(os.fspath(path), Container("speaker", {"model_id": speaker.verifier_id}, arrays))


def load_speaker(path: str | os.PathLike[str]) -> Speaker:
    with open_container(os.fspath(path), "speaker") as container:
        state = State({}, container.arrays)
        return Speaker(container.header["model_id"], [state.array(str(i), None) for i in range(len(state.arrays))])
