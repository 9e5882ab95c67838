"""A system as the stages that made a score file. `export` packs what a manifest points to, and nothing else."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from dellk.errors import DellkError, naming
from dellk.io.store.lineage import Lineage, completed, flattened, fused_lineage, require_same_system, stored_fusion
from dellk.io.store.records import check_version, read_record, write_json
from dellk.io.store.references import FileRef, StageRef, as_json
from dellk.io.streams import open_input
from dellk.scoring.calibration import Fusion

MANIFEST_NAME = "system.json"  # in EXP


@dataclass(frozen=True)
class Chain:
    lineage: Lineage
    stages: list[StageRef]  # the front end is in the lineage, unless it is a network


@dataclass(frozen=True)
class Manifest:
    chains: list[Chain]
    fusion: Fusion
    calibrated: bool = False

    @classmethod
    def of_scores(cls, path: str) -> Manifest:
        """From the record of a score file and, if it is fused, from those of its parts."""
        record = read_record(path, editable=True)
        if record.kind == "scores" and record.stages:
            return cls([Chain(record.lineage, record.stages)], Fusion([1.0]))
        if not record.files or "weights" not in record.settings:
            raise DellkError(f"{path} has no record of the stages that made it; make it again with dellk score or fuse")
        with naming(path):
            parts = [cls.of_scores(file.checked_path()) for file in record.files.values()]
            fusion = flattened(stored_fusion(record.settings), [part.fusion for part in parts])
        return cls([chain for part in parts for chain in part.chains], fusion, record.settings["calibrated"])

    def with_calibration(self, name: str, fusion: Fusion, lineages: list[Lineage], trusted: bool) -> Manifest:
        """The calibration must be of these subsystems in this order, each alone or already fused."""
        if lineages == [{}] and not self.calibrated:  # all that it can be of is the whole system
            lineages = [fused_lineage(self.fusion, [{} for _ in self.chains])]
        whole = fused_lineage(fusion, lineages)["fusion"]
        members = whole["systems"]
        if len(members) != len(self.chains):
            raise DellkError(
                f"{name} calibrates {len(members)} subsystems but there are {len(self.chains)}; train it on theirs"
            )
        for number, (member, chain) in enumerate(zip(members, self.chains, strict=True), 1):
            if not (member or trusted):
                raise DellkError(
                    f"{name} was trained on scores without a record, so it may be another system's; train it on files "
                    "from dellk score, fuse or merge --folds, or pass --trust-calibration"
                )
            require_same_system(f"system {number} of {name}", member, f"subsystem {number}", chain.lineage)
        return replace(self, fusion=stored_fusion(whole), calibrated=True)


def write_manifest(path: str, manifest: Manifest) -> None:
    folder = os.path.dirname(os.path.realpath(path))
    body = {"subsystems": manifest.chains, "fusion": manifest.fusion, "calibrated": manifest.calibrated}
    write_json(path, "manifest", as_json(body, folder))


def read_manifest(path: str) -> Manifest:
    with _parsing(path) as (body, folder):
        chains = [
            Chain(completed(chain["lineage"]), [StageRef.from_json(stage, folder) for stage in chain["stages"]])
            for chain in body["subsystems"]
        ]
        return Manifest(chains, stored_fusion(body["fusion"]), body["calibrated"])


def manifest_model(path: str) -> FileRef | None:
    """The manifest of an experiment that `train` made names a finished model, in place of stages."""
    with _parsing(path) as (body, folder):
        return FileRef.from_json(body["model"], folder) if "model" in body else None


@contextmanager
def _parsing(path: str) -> Iterator[tuple[dict[str, Any], str]]:
    """Its JSON, and the folder that its paths start from."""
    try:
        with open_input(path, by_content=True) as file:
            body = json.load(file)
        check_version(path, body["version"])
        yield body, os.path.dirname(os.path.realpath(path))
    except ValueError, KeyError, TypeError, AttributeError:
        raise DellkError(f"{path} is damaged or is no manifest; run the recipe again") from None
