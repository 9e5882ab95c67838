"""Store and load exported models and enrolled speakers."""

import os
from dataclasses import asdict

import numpy as np

from dellk.deploy.decision import Evidence
from dellk.deploy.subsystem import Subsystem
from dellk.deploy.verifier import Speaker, Verifier
from dellk.errors import DellkError
from dellk.io.store.container import Container, open_container, prefixed, write_container
from dellk.io.store.version1 import upgraded_model
from dellk.registry import build_stage
from dellk.scoring.calibration import Fusion
from dellk.stage import State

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
        "evidence": verifier.evidence and verifier.evidence.to_json(),
        "familiar": verifier.familiar,
    }
    write_container(os.fspath(path), Container("model", header, arrays))


def _halved(array: np.ndarray) -> np.ndarray:
    """In float16, if it is large and its values suit that type's narrow range."""
    suits = array.size > _LEAST_HALVED and 1e-3 < np.abs(array).max() < 1e4
    return array.astype(np.float16) if suits else array


def load_verifier(path: str | os.PathLike[str], verify_only: bool = False, familiar: bool = False) -> Verifier:
    """`verify_only` leaves out the SVMs' backgrounds, which only enrolling needs. `familiar` states that the audio
    will be like the training data.
    """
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
        evidence = Evidence.from_json(header["evidence"]) if header.get("evidence") else None
        familiar = familiar or header.get("familiar") is True
        return Verifier(header["id"], subsystems, fusion, header["calibrated"], evidence, familiar)


def save_evidence(path: str, verifier: Verifier) -> None:
    """Apart from its verifier, for a later export."""
    assert verifier.evidence
    header = {"model_id": verifier.id, "fusion": asdict(verifier.fusion), "evidence": verifier.evidence.to_json()}
    write_container(path, Container("evidence", header, {}))


def load_evidence(path: str, verifier: Verifier) -> Evidence | None:
    """None if it is of another system."""
    with open_container(path, "evidence") as container:
        header = container.header
        is_own = header["model_id"] == verifier.id and Fusion(**header["fusion"]) == verifier.fusion
        return Evidence.from_json(header["evidence"]) if is_own else None


def save_speaker(path: str | os.PathLike[str], speaker: Speaker) -> None:
    arrays = {str(index): model for index, model in enumerate(speaker.models)}
    arrays |= {} if speaker.speech is None else {"speech": speaker.speech}
    write_container(os.fspath(path), Container("speaker", {"model_id": speaker.verifier_id}, arrays))


def load_speaker(path: str | os.PathLike[str]) -> Speaker:
    with open_container(os.fspath(path), "speaker") as container:
        state = State({}, container.arrays)
        speech = state.array("speech", None, None, dtype=float) if "speech" in state.arrays else None
        if speech is not None and not (len(speech) and speech[:, 0].min() > 0):
            raise DellkError("it says that it has no speech; copy the file or enrol again")
        models = [state.array(str(i), None) for i in range(len(state.arrays) - (speech is not None))]
        return Speaker(container.header["model_id"], models, speech)
