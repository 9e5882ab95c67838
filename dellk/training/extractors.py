"""Train the candidate extractors, each on its front end. They see no speaker labels."""

import os
import shlex
from collections.abc import Iterable
from dataclasses import asdict

import numpy as np

from dellk.corpus.sampling import seconds
from dellk.errors import DellkError, naming
from dellk.extractors.training import train_extractor
from dellk.frontend.features import FrontEnd, features_of_all
from dellk.gmm.sampling import FrameSample
from dellk.io.lists.config import Assignment, parse_values, parsers_of, read_config, settings_from, split_options
from dellk.io.store import lineage as lineages
from dellk.io.store.ledger import is_file
from dellk.io.store.lineage import FRONT_END_TOPICS
from dellk.io.store.stages import open_stage, save_stage
from dellk.parallel import ordered_map
from dellk.settings.extractors import ExtractorSettings
from dellk.settings.frontend import FinishSettings, MfccSettings, VadSettings
from dellk.settings.training import TrainSettings
from dellk.stage import Stage
from dellk.training.chunks import excerpt
from dellk.training.job import NETWORK, Job
from dellk.training.plan import Plan
from dellk.training.survey import measured

_EXCERPT_SECONDS = 6  # short excerpts of many recordings, so that the mixtures do not learn the held-out speakers
_MAX_FRAMES = 200_000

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


def train_extractors(plan: Plan, job: Job) -> None:
    """Each is stored under its name, with the front end that it was trained on."""
    settings = job.settings
    front_ends = {name: front_end_settings(name, plan.sample_rate, settings) for name in settings.front_end_names}
    frames = dict(zip(front_ends, _sample_frames(plan, front_ends.values(), job), strict=True))

    def train(name: str) -> None:
        front_end, _, kind = name.rpartition("_")
        with naming(f"the extractor {name}"):
            extractor = train_extractor(frames[front_end], _sized(kind, plan, settings))
        lineage = {FRONT_END_TOPICS[type(part)]: asdict(part) for part in front_ends[front_end]}
        save_stage(job.extractor_file(name), extractor, lineage)

    list(ordered_map(train, settings.extractor_names, job.run.threads))


def stages_to_vectors(name: str, job: Job) -> list[Stage]:
    """From audio to the vectors of the stored extractor."""
    stored = open_stage(job.extractor_file(name), Stage)  # type: ignore[type-abstract]
    if name == NETWORK:
        return [stored.stage]
    return [FrontEnd(*lineages.front_end_settings(name, stored.lineage)), stored.stage]


def _sample_frames(plan: Plan, front_ends: Iterable[FrontEndSettings], job: Job) -> list[np.ndarray]:
    """For each front end, frames in random order. The first chunks of the recordings cost the least decoding."""
    settings = job.settings
    earliest = sorted(plan.chunks, key=lambda chunk: chunk.start)[: settings.ubm_utterances]
    excerpts = [excerpt(chunk, _EXCERPT_SECONDS) for chunk in earliest]
    stages = [FrontEnd(*parts, check_band=False) for parts in front_ends]
    samples = [FrameSample(max(_MAX_FRAMES, 200 * settings.num_gauss, 200 * settings.codebook_size), 0) for _ in stages]

    for found in measured(lambda _, *audio: features_of_all(stages, *audio), excerpts, job.channel, job.run):
        for sample, frames in zip(samples, found, strict=True):
            sample.add(frames)
    return [sample.frames() for sample in samples]


def _sized(kind: str, plan: Plan, settings: TrainSettings) -> ExtractorSettings:
    """As many Gaussians as an enrolment has frames to fill, and as the training speech can train."""
    enrolment, training = plan.enrolment_seconds, sum(map(seconds, plan.chunks))
    if kind == "eslr":
        kind = "codebooks"
        size = settings.codebook_size or _power_of_two(min(80 * enrolment, training / 2.5), 64, 1024)
    else:
        size = settings.num_gauss or _power_of_two(min(32 * enrolment, training / 20), 8, 256)
    return ExtractorSettings(
        kind=kind,
        num_gauss=size,
        codebooks=settings.codebooks,
        columns=settings.codebook_columns,
        relevance=settings.relevance,
    )


def _power_of_two(limit: float, low: int, high: int) -> int:
    """The largest one up to the limit, within those bounds."""
    return 2 ** int(np.log2(np.clip(limit, low, high)))
