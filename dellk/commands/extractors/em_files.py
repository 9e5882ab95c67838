"""The files that EM training keeps between steps and between jobs, for UBMs and i-vector extractors alike."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dellk.errors import DellkError, log
from dellk.io.store import ledger
from dellk.io.store.atomic import is_output_stream
from dellk.io.store.container import Container, open_container, write_container
from dellk.io.store.lineage import Lineage, common_lineage
from dellk.runner.loop import check_shards, shard_span


class Checkpoint:
    """The model after the last finished step, beside the output. It serves only a run of the same `identity`."""

    def __init__(self, output: str, kind: str, identity: dict[str, Any]) -> None:
        self.path = None if is_output_stream(output) else f"{output}.checkpoint"
        self.kind, self.identity = kind, identity

    def read(self) -> tuple[int, dict[str, np.ndarray]] | None:
        """The number of steps done, and the model's arrays."""
        if not self.path:
            return None
        with ledger.untraced(), contextlib.suppress(DellkError), open_container(self.path, self.kind) as container:
            if container.header["identity"] == self.identity:
                log.info("going on after step %d, from %s", container.header["steps_done"], self.path)
                return container.header["steps_done"], container.arrays
        return None

    def write(self, steps_done: int, arrays: dict[str, np.ndarray]) -> None:
        if self.path:
            header = {"identity": self.identity, "steps_done": steps_done}
            with ledger.untraced():
                write_container(self.path, Container(self.kind, header, arrays))

    def remove(self) -> None:
        if self.path:
            Path(self.path).unlink(missing_ok=True)


@dataclass(frozen=True)
class AccumulatorFiles[Sums]:
    """`sums_type` is a dataclass of arrays and numbers that can be added."""

    kind: str
    sums_type: type[Sums]
    numbers: dict[str, str]  # the header's key for each field that is a number

    def save(self, path: str, sums: Sums, lineage: Lineage, job: Sequence[int] | None) -> None:
        arrays = dict(vars(sums))
        header = {"lineage": lineage, "job": job} | {key: arrays.pop(name) for name, key in self.numbers.items()}
        write_container(path, Container(self.kind, header, arrays))

    def summed(self, paths: Sequence[str], job: tuple[int, int] | None = None) -> tuple[Sums, Lineage]:
        """Of all, or of a job's share. All headers are checked first; two accumulators at most are in memory."""
        if len(set(map(os.path.realpath, paths))) < len(paths):
            raise DellkError("an accumulator is listed twice; list each once")
        jobs, lineages = {}, {}
        for path in paths:
            with open_container(path, self.kind, leave_out="") as container:  # every array
                jobs[path] = container.header["job"]
                lineages[path] = container.header["lineage"]
        lineage = common_lineage(*lineages.items())
        if job and job[1] > len(paths):
            raise DellkError(f"{len(paths)} accumulators cannot be shared among {job[1]} jobs; use fewer jobs")
        first, *others = check_shards(jobs)[shard_span(len(paths), job)]
        total: Any = self._load(first)
        for path in others:
            total += self._load(path)
        return total, lineage

    def _load(self, path: str) -> Sums:
        with open_container(path, self.kind) as container:
            numbers = {name: container.header[key] for name, key in self.numbers.items()}
            return self.sums_type(**container.arrays, **numbers)
