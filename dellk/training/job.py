"""One run of the best recipe: its inputs and settings, and the folders that they lead to."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import asdict

from dellk.runner.resume import resumable
from dellk.settings.base import Run
from dellk.settings.training import TrainSettings
from dellk.training.experiment import Experiment

DURATION = "duration"  # the seconds of speech, which extract-vectors measures as it would extract a vector
NETWORK = "network"

Tables = dict[str, str]  # of vectors, by the extractor's name

_PLAN_SETTINGS = ("folds", "pieces", "channel")
EXTRACTOR_SETTINGS = (
    "num_gauss codebook_size codebooks codebook_columns relevance ubm_utterances mfcc_opts extractors systems".split()
)
MODEL_SETTINGS = (NETWORK, "copies", "nap_rank", "rooms", "noises")


class Job:
    def __init__(
        self, data: str, exp: str, network: str, settings: TrainSettings, channel: int | None, run: Run
    ) -> None:
        """`network` is its fingerprint, or empty."""
        self.data, self.settings, self.channel, self.run = data, settings, channel, run
        chosen = asdict(settings) | {"channel": -1 if channel is None else channel, NETWORK: network}
        varying = {name: chosen[name] for name in (*_PLAN_SETTINGS, *EXTRACTOR_SETTINGS, *MODEL_SETTINGS)}
        self.experiment = experiment = Experiment(exp, varying, run.threads)
        self.extractors = [*settings.extractor_names, NETWORK] if network else settings.extractor_names
        self.lists = f"{exp}/lists"
        self.plan_folder = f"{exp}/chunks{experiment.variant(*_PLAN_SETTINGS)}"
        self.vectors = f"{self.plan_folder}/vectors{experiment.variant(*EXTRACTOR_SETTINGS)}"
        self.models = f"{self.vectors}/models{experiment.variant(*MODEL_SETTINGS)}"

    def extractor_file(self, name: str) -> str:
        variant = self.experiment.variant(NETWORK) if name == NETWORK else ""
        return f"{self.vectors}/extractors{variant}/{name}"

    def step(self, name: str, output: str, action: Callable[[], None], settings: Sequence[str], given: object) -> None:
        """Skipped while those settings, the files that it reads and the values that it is `given` stay the same."""
        parameters = {setting: self.experiment.settings[setting] for setting in settings}
        resumable(f"train ({name})", parameters | {"given": zlib.crc32(repr(given).encode())}, output, action)

    def extract(self, name: str, extractors: Sequence[str], data: str, *options: str) -> Tables:
        """One pass over the audio, as a job array. It is skipped if it was finished with these inputs and options."""
        jobs, folder = self.settings.nj, f"{self.vectors}/{name}"
        files = [extractor if extractor == DURATION else self.extractor_file(extractor) for extractor in extractors]
        channel = [] if self.channel is None else [f"--channel={self.channel}"]
        # The sample rate suits all but a few recordings, and those few are taken as they are.
        words = ["extract-vectors", "--compress", "--allow-upsample", *channel, *options, *files, data]
        output = f"{folder}/{{}}/split{jobs}/JOB.ark"
        self.experiment.run_array(name, self.settings.cmd, jobs, words, output)
        tables = {}
        for extractor in extractors:
            shards = [f"{folder}/{extractor}/split{jobs}/{job}.ark" for job in range(1, jobs + 1)]
            tables[extractor] = shards[0]
            if jobs > 1:
                tables[extractor] = f"{folder}/{extractor}/all.scp"
                self.experiment.run("merge", "merge", *shards, tables[extractor])
        return tables
