"""A stage in a file of its own: a container of its kind, with the lineage of the data that it was trained on."""

import os
from dataclasses import dataclass
from typing import Generic, TypeVar

from dellk.errors import DellkError
from dellk.io.store.container import Container, open_container, write_container
from dellk.io.store.records import Lineage, completed
from dellk.io.store.references import FileRef, StageRef
from dellk.stage import Stage, State
from dellk.system.registry import STAGES, build_stage

Role = TypeVar("Role", bound=Stage)


@dataclass(frozen=True)
class StoredStage(Generic[Role]):
    stage: Role
    lineage: Lineage  # what its input must agree with
    reference: StageRef

    @property
    def identity(self) -> str:
        """For the lineage of what the stage makes."""
        return f"{self.stage.kind} {self.stage.state().fingerprint}"


def save_stage(path: str | os.PathLike[str], stage: Stage, lineage: Lineage | None = None) -> None:
    state = stage.state()
    header = {"lineage": lineage or {}, "settings": state.settings}
    write_container(os.fspath(path), Container(stage.kind, header, state.arrays))


def open_stage(source: str, role: type[Role]) -> StoredStage[Role]:
    """`role` is the class that the caller needs, such as `Transform` or `Plda`."""
    with open_container(source) as container:
        state = State(container.header.get("settings") or {}, container.arrays)
        stage = build_stage(container.kind, state) if container.kind in STAGES else None
        if not isinstance(stage, role):
            wanted = role.__name__.lower()
            raise DellkError(f"this is a {container.kind} file, not a {wanted}; check the order of the arguments")
        reference = StageRef(stage.kind, state.settings, {"stage": FileRef.to(source)})
        return StoredStage(stage, completed(container.header["lineage"]), reference)
