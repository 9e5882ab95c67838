"""One pass over the audio that writes a table for each of several trained stages."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dellk.errors import DellkError
from dellk.frontend.audio import Audio
from dellk.frontend.duration import SpeechDuration
from dellk.frontend.features import FrontEnd, features_of_all
from dellk.io.kaldi.table_writer import table_writer
from dellk.io.store.lineage import Lineage, front_end_settings
from dellk.io.store.records import Record
from dellk.runner.loop import Loop
from dellk.runner.recordings import map_utterances
from dellk.settings.augmentation import PerturbSettings
from dellk.settings.base import Run
from dellk.settings.frontend import AudioSettings, checks_band
from dellk.stage import AudioStage


@dataclass(frozen=True)
class Output:
    source: str  # the trained stage's file
    audio: AudioStage | Lineage  # a network, or the lineage that describes a front end
    finish: Callable[[list[np.ndarray]], Iterable[np.ndarray]]  # from a batch of the audio stage's results to entries
    record: Record


def write_tables(
    outputs: Sequence[Output],
    data: str,
    pattern: str,
    channel: int | None,
    audio: AudioSettings,
    perturb: PerturbSettings,
    run: Run,
    compress: bool = False,
) -> None:
    """In `pattern`, {} stands for the name of each output's source without its extension."""
    targets = [pattern.replace("{}", Path(output.source).stem) for output in outputs]
    if len(set(targets)) < len(targets):
        raise DellkError("each input needs an output of its own: put {} in the output, and give them different names")
    check_band = checks_band(audio, perturb)
    front_ends: dict[object, AudioStage] = {}  # outputs with the same one share its features
    columns = []  # each output's place among them
    for output in outputs:
        if isinstance(output.audio, AudioStage):
            identity: object = output.source
            front_ends[identity] = output.audio
            output.audio.check_band &= check_band
        else:
            identity = settings = tuple(front_end_settings(output.source, output.audio))
            front_ends[identity] = FrontEnd(*settings, check_band=check_band)
        columns.append(list(front_ends).index(identity))
    stages = list(front_ends.values())
    fork = all(isinstance(stage, FrontEnd | SpeechDuration) for stage in stages)

    def compute(key: str, blocks: Iterable[np.ndarray], rate: float) -> list[np.ndarray]:
        return features_of_all(stages, Audio(blocks, rate, key), rate)

    def finish(batch: list[list[np.ndarray]]) -> list[list[np.ndarray]]:
        tables = [
            output.finish([features[column] for features in batch])
            for output, column in zip(outputs, columns, strict=True)
        ]
        return list(map(list, zip(*tables, strict=True)))

    loop = Loop(run)
    with ExitStack() as stack:
        writers = []
        for output, target in zip(outputs, targets, strict=True):
            output.record.job = run.job
            output.record.failed = loop.failed  # filled in before the record is written
            writers.append(stack.enter_context(table_writer(target, output.record, compress)))
        stack.enter_context(loop)
        for key, results in map_utterances(compute, data, channel, audio, perturb, loop, finish=finish, fork=fork):
            for write, result in zip(writers, results, strict=True):
                write(key, result)
