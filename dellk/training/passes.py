"""The passes over the audio. Each is a job array of extract-vectors, which writes a table for every extractor."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dellk.errors import naming
from dellk.io.lists.config import read_config, settings_from
from dellk.settings.augmentation import PerturbSettings
from dellk.settings.training import TrainSettings
from dellk.training.experiment import Experiment

DURATION = "duration"  # the seconds of speech, which extract-vectors measures as it would extract a vector
NETWORK = "network"

Augmented = tuple[str, PerturbSettings]  # a table, and what was done to its audio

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

    def augmented(self, name: str, extractors: Sequence[str], data: str) -> dict[str, Augmented]:
        """Each extractor's table for the augmentation of that name."""
        settings, config = self.settings, self.settings.copy_config(name)
        perturbation = read_perturbation(config)
        options = [*_LENIENT, f"--config={config}"]
        if perturbation.room:
            options += [f"--{kind}={folder}" for kind in ("rooms", "noises") if (folder := getattr(settings, kind))]
        tables = self.extract(name + self.experiment.variant("rooms", "noises"), extractors, data, *options)
        return {extractor: (table, perturbation) for extractor, table in tables.items()}


def read_perturbation(config: str) -> PerturbSettings:
    assignments = read_config(config)
    with naming(config):
        return settings_from(PerturbSettings, assignments)
