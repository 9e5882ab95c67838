"""Train the candidate extractors, each on its front end. They see no speaker labels."""

import os
import random
import shlex
from collections.abc import Iterable
from dataclasses import asdict, replace

import numpy as np

from dellk.errors import DellkError, naming
from dellk.extractors.training import train_extractor
from dellk.frontend.features import FrontEnd, features_of_all
from dellk.gmm.sampling import FrameSample
from dellk.io.lists.config import Assignment, parse_values, parsers_of, read_config, settings_from, split_options
from dellk.io.lists.data_dir import read_utterances
from dellk.io.store.ledger import is_file
from dellk.io.store.lineage import FRONT_END_TOPICS
from dellk.io.store.stages import save_stage
from dellk.parallel import ordered_map
from dellk.runner.loop import Loop
from dellk.runner.recordings import map_listed
from dellk.settings.augmentation import PerturbSettings
from dellk.settings.base import Run
from dellk.settings.extractors import ExtractorSettings
from dellk.settings.frontend import FinishSettings, MfccSettings, VadSettings
from dellk.settings.training import TrainSettings
from dellk.training.plan import Facts

_EXCERPT_SECONDS = 6  # short excerpts of many recordings, so that the mixtures do not learn the held-out speakers
_MAX_FRAMES = 200_000
_KINDS = {"gsv": "gsv", "eslr": "codebooks", "pooled": "pooled"}

FrontEndSettings = tuple[MfccSettings, VadSettings, FinishSettings]


def front_end_settings(name: str, rate: int, settings: TrainSettings) -> FrontEndSettings:
    """From NAME.conf, then NAME.wide.conf above 8 kHz, and then --mfcc-opts."""
    stem = os.path.join(settings.conf_dir, "front_ends", name)
    assignments = [*read_config(f"{stem}.conf"), Assignment("--sample-frequency", str(rate))]
    if rate > 8000 and is_file(f"{stem}.wide.conf"):
        assignments += read_config(f"{stem}.wide.conf")
    parsers = parsers_of(*FRONT_END_TOPICS)
    options, others = split_options(shlex.split(settings.mfcc_opts), parsers)
    if others:
        raise DellkError(f"--mfcc-opts: a front end has no option {others[0]}; see dellk extract-mfcc --help")
    assignments += options
    parse_values(assignments, parsers)  # refuses a line that belongs to none of the three
    return (
        settings_from(MfccSettings, assignments),
        settings_from(VadSettings, assignments),
        settings_from(FinishSettings, assignments),
    )


def train_extractors(
    chunks: str, facts: Facts, folder: str, channel: int | None, settings: TrainSettings, run: Run
) -> None:
    """Each goes into `folder` under its name, with the front end that it was trained on."""
    names = settings.extractor_names
    front_ends = {
        name: front_end_settings(name, facts.sample_rate, settings)
        for name in dict.fromkeys(name.rpartition("_")[0] for name in names)
    }
    frames = dict(
        zip(front_ends, _sample_frames(chunks, list(front_ends.values()), channel, settings, run), strict=True)
    )

    def train(name: str) -> None:
        front_end, _, kind = name.rpartition("_")
        with naming(f"the extractor {name}"):
            extractor = train_extractor(frames[front_end], _sized(_KINDS[kind], facts, settings))
        lineage = {FRONT_END_TOPICS[type(part)]: asdict(part) for part in front_ends[front_end]}
        save_stage(f"{folder}/{name}", extractor, lineage)

    for _ in ordered_map(train, sorted(names, key=lambda name: not name.endswith("eslr")), run.threads):
        pass


def _sample_frames(
    chunks: str, front_ends: list[FrontEndSettings], channel: int | None, settings: TrainSettings, run: Run
) -> list[np.ndarray]:
    """For each front end, frames in random order. The first chunk of each recording costs the least decoding."""
    utterances = sorted(read_utterances(f"{chunks}/all"), key=lambda utterance: utterance.start)
    earliest = list({utterance.source: utterance for utterance in reversed(utterances)}.values())
    random.Random(0).shuffle(earliest)
    chosen = list(dict.fromkeys(earliest + utterances))[: settings.ubm_utterances]
    excerpts = [replace(u, end=min(u.end or np.inf, u.start + _EXCERPT_SECONDS)) for u in chosen]
    excerpts.sort(key=lambda utterance: utterance.source)
    stages = [FrontEnd(*parts, check_band=False) for parts in front_ends]
    samples = [FrameSample(max(_MAX_FRAMES, 200 * max(settings.num_gauss, settings.codebook_size)), 0) for _ in stages]

    def features(_: str, blocks: Iterable[np.ndarray], rate: float) -> list[np.ndarray]:
        return list(features_of_all(stages, blocks, rate))

    with Loop(replace(run, skip_failed=True), "excerpts") as loop:
        for _, found in map_listed(features, excerpts, channel, PerturbSettings(), loop, fork=True):
            for sample, frames in zip(samples, found, strict=True):
                sample.add(frames)
    return [sample.frames() for sample in samples]


def _sized(kind: str, facts: Facts, settings: TrainSettings) -> ExtractorSettings:
    """As many Gaussians as an enrolment has frames to fill, and as the training speech can train."""
    if kind == "codebooks":
        size = settings.codebook_size or _power_of_two(
            min(80 * facts.enrolment_seconds, facts.train_seconds / 2.5), 64, 1024
        )
    else:
        size = settings.num_gauss or _power_of_two(min(32 * facts.enrolment_seconds, facts.train_seconds / 20), 8, 256)
    return ExtractorSettings(
        kind=kind,
        num_gauss=size,
        codebooks=settings.codebooks,
        columns=settings.codebook_columns,
        relevance=settings.relevance,
    )


def _power_of_two(limit: float, low: int, high: int) -> int:
    """The largest one up to the limit, within those bounds."""
    return int(np.clip(2 ** np.floor(np.log2(max(limit, 1))), low, high))
