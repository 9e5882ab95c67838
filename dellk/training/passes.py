"""The passes over the audio. Each is a job array of extract-vectors, which writes a table for every extractor."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from dellk.io.lists.config import parse_boolean, read_config
from dellk.settings.training import TrainSettings
from dellk.training.experiment import Experiment

DURATION = "duration"  # the seconds of speech, which extract-vectors measures as it would extract a vector
NETWORK = "network"

_LENIENT = ("--skip-failed", "--allow-upsample")  # a chunk may fall in a pause


@dataclass(frozen=True)
class Passes:
    experiment: Experiment
    folder: str
    extractors: dict[str, str]  # each name's file
    channel: int | None
    settings: TrainSettings

    def extract(self, name: str, extractors: Sequence[str], data: str, *options: str) -> dict[str, str]:
        """Each extractor's table. A pass that was finished with these inputs and options is not run again."""
        jobs, folder = self.settings.nj, f"{self.folder}/{name}"
        files = [self.extractors.get(extractor, extractor) for extractor in extractors]
        channel = [] if self.channel is None else [f"--channel={self.channel}"]
        words = ["--compress", *channel, *options, *files, data, f"{folder}/{{}}/split{jobs}/JOB.ark"]
        self.experiment.run_array(name, self.settings.cmd, jobs, "extract-vectors", *words)
        tables = {}
        for extractor, file in zip(extractors, files, strict=True):
            stem = f"{folder}/{Path(file).stem}"
            shards = [f"{stem}/split{jobs}/{job}.ark" for job in range(1, jobs + 1)]
            tables[extractor] = shards[0] if jobs == 1 else f"{stem}/all.scp"
            if jobs > 1:
                self.experiment.run("merge", "merge", *shards, tables[extractor])
        return tables

    def of_chunks(self, plan: str) -> dict[str, str]:
        """A network costs the most, so it gets only the chunks that the plan gives it."""
        tables = self.extract("chunks", [DURATION, *self.settings.extractor_names], f"{plan}/all", *_LENIENT)
        return tables | self._embeddings("chunks", f"{plan}/network", _LENIENT)

    def of_evaluation(self, extractors: Sequence[str], data: str, options: Sequence[str]) -> dict[str, str]:
        tables = self.extract("evaluated", [DURATION, *extractors], data, *options)
        return tables | self._embeddings("evaluated", data, options)

    def _embeddings(self, name: str, data: str, options: Sequence[str]) -> dict[str, str]:
        """In a pass of their own, which variants with other extractors need not repeat."""
        if NETWORK not in self.extractors:
            return {}
        return self.extract(f"{name}_{NETWORK}{self.experiment.variant(NETWORK)}", [NETWORK], data, *options)

    def augmented(self, extractors: Sequence[str], data: str, limit: int) -> Iterator[dict[str, str]]:
        """The tables of each augmentation. With a `limit`, only that many utterances are taken."""
        settings = self.settings
        recorded = [f"--{name}={getattr(settings, name)}" for name in ("rooms", "noises") if getattr(settings, name)]
        for name in settings.copies.split():
            config = os.path.join(settings.conf_dir, "copies", f"{name}.conf")
            has_room = any(line.name == "room" and parse_boolean("--room", line.value) for line in read_config(config))
            options = [*_LENIENT, f"--config={config}", f"--limit={limit}", *(recorded if has_room else ())]
            yield self.extract(
                name + "_pilot" * bool(limit) + self.experiment.variant("rooms", "noises"), extractors, data, *options
            )
