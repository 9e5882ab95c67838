"""Stages in files. A stage's own file is a container of its kind, with the lineage of its training data."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from dellk.errors import DellkError, naming
from dellk.io.kaldi.table_reader import read_table
from dellk.io.store import old_marks
from dellk.io.store.container import Container, is_container, parsing, write_container
from dellk.io.store.lineage import Lineage, completed
from dellk.io.store.references import StageRef
from dellk.io.store.trained import load_ubm
from dellk.io.streams import seekable_input
from dellk.registry import STAGES, UNTRAINED, build_stage
from dellk.scoring.normalise import id_numbers
from dellk.sparse import dense
from dellk.stage import Stage, State, stored_utterances


@dataclass(frozen=True)
class StoredStage[Role: Stage]:
    stage: Role
    lineage: Lineage  # what its input must agree with
    reference: StageRef

    @property
    def identity(self) -> str:
        """For the lineage of what the stage makes: `KIND ENDS+WHOLE`. Format version 2 stored only `KIND ENDS`."""
        file = self.reference.files.get("stage")
        if not file:
            return self.stage.kind
        if not file.path:  # it came through a pipe
            return f"{self.stage.kind} {State({'stage': {}}, self.stage.state().arrays).fingerprint}"
        ends = State({"stage": old_marks.ends(file.path)}).fingerprint
        # A stage may have a fingerprint that leaves out settings which do not change its results.
        whole = getattr(self.stage, "fingerprint", file.content["xxh3"][:16])
        return f"{self.stage.kind} {ends}+{whole}"


def lineage_after_nap(stored: StoredStage[Any]) -> Lineage:
    """That of SVMs which have this NAP's directions folded in."""
    return stored.lineage | {"NAP": old_marks.short_sha256(stored.stage.directions.tobytes())}


def save_stage(path: str | os.PathLike[str], stage: Stage, lineage: Lineage | None = None) -> None:
    state = stage.state()
    header = {"lineage": lineage or {}, "settings": state.settings}
    write_container(os.fspath(path), Container(stage.kind, header, state.arrays))


def load_stage(path: str | os.PathLike[str]) -> Stage:
    """A stage from its file, or from Kaldi's PLDA, transform or mean."""
    return open_stage(os.fspath(path), Stage).stage  # type: ignore[type-abstract]


def open_stage[Role: Stage](source: str, role: type[Role]) -> StoredStage[Role]:
    """`source` is a file, or a kind that needs no training. `role` is the class that the caller needs."""
    stored: StoredStage[Any]
    if source in UNTRAINED:
        stored = StoredStage(build_stage(source, State()), {}, StageRef(source))
    else:
        kind, stage, lineage = read_stage(source)
        stored = StoredStage[Any](stage, lineage, StageRef.of(kind, {}, stage=source))
    if not isinstance(stored.stage, role):
        raise DellkError(
            f"{source}: this is a {stored.reference.kind} file, not a {role.__name__.lower()}; "
            "check the order of the arguments"
        )
    return stored


def read_stage(source: str) -> tuple[str, Stage | None, Lineage]:
    """A file's kind, its stage if that is a kind of stage, and its lineage."""
    with seekable_input(source, by_content=True) as file:
        if not is_container(file):
            from dellk.io.kaldi.plda import read_kaldi_stage

            with naming(source):
                stage = read_kaldi_stage(file)
            return stage.kind, stage, {}
        with parsing(file, source) as container:
            if container.kind not in STAGES:
                return container.kind, None, {}
            state = State(container.header.get("settings") or {}, container.arrays)
            return container.kind, build_stage(container.kind, state), completed(container.header["lineage"])


def resolve(reference: StageRef) -> Stage:
    """The stage that was run, from the files that it was run with. They must not have changed."""
    arrays: dict[str, np.ndarray] = {}
    for role, file in reference.files.items():
        path = file.checked_path()
        if role == "stage":
            return load_stage(path)
        if role == "ubm":
            arrays |= load_ubm(path).arrays()
        elif role == "nap":
            arrays["directions"] = load_stage(path).state().arrays["directions"]
        else:
            arrays |= _table_arrays(role, f"{'scp' if file.is_scp else 'ark'}:{path}")
    return build_stage(reference.kind, State(reference.settings, arrays))


def _table_arrays(name: str, specifier: str) -> dict[str, np.ndarray]:
    table = {key: dense(value) for key, value in read_table(specifier)}
    values = [value[0] if value.shape[:-1] == (1,) and name != "counts" else value for value in table.values()]
    is_features = name == "impostors" and values[0].ndim == 2
    return stored_utterances(name, values if is_features else np.stack(values)) | {f"{name}_ids": id_numbers(table)}
