"""What a file's header and first samples show to be wrong, before any step decodes all of it."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import numpy as np
import soundfile

from dellk.corpus.grouping import grouped
from dellk.errors import DellkError, log, naming, some
from dellk.io.audio import open_recording
from dellk.io.audio.recording import OVERSHOOT_SECONDS
from dellk.io.copies import sound_print
from dellk.io.lists.data_dir import Report, Utterance
from dellk.io.store import ledger
from dellk.parallel import batched_by_cost, ordered_map

_MIN_SECONDS = 0.025  # one frame of the usual length
_SAMPLED_FILES = 20
_PRINTED_SECONDS = 60
_NOT_FOR_LIBSNDFILE = soundfile.SoundFileError, TypeError  # the second is for a file called .raw


def header_seconds(path: str) -> float:
    """0 unless libsndfile finds a length in the file."""
    ledger.note_input(path)  # libsndfile opens it
    with suppress(*_NOT_FOR_LIBSNDFILE):
        if os.path.isfile(path):
            with soundfile.SoundFile(os.fsencode(path)) as sound:
                return sound.frames / sound.samplerate if sound.frames < 1 << 62 else 0
    return 0


def check_audio(utterances: Iterable[Utterance], channel: int | None, threads: int, report: Report) -> None:
    """Open each file that exists. `channel` is the one that extraction will be told to use."""
    by_source = grouped((cut.source, cut) for cut in utterances if not cut.source.endswith("|"))
    files = [cuts for source, cuts in by_source.items() if os.path.isfile(source)]
    unchosen = []  # one utterance of each multi-channel file for which no channel is named
    for problems, doubtful in ordered_map(partial(_opened, channel), files, threads):
        for problem in problems:
            report(problem)
        unchosen += doubtful
    # Where every file has several channels, the corpus is probably meant for a recipe's own channel setting.
    is_uniform = len(unchosen) == len(files)
    for outcome in ordered_map(try_decoding, unchosen[:_SAMPLED_FILES] if is_uniform else unchosen, threads):
        if not isinstance(outcome, str):
            continue
        if is_uniform:
            log.warning("extraction will refuse this corpus unless it is told which channel to use: %s", outcome)
            break
        report(outcome)


def try_decoding(utterance: Utterance) -> np.ndarray | str:
    """The `sound_print` of its start, or what is wrong. The rest is decoded only if the channels have to be compared.

    The utterance loses its choice of a channel if the file has only one.
    """
    try:
        with open_recording(utterance.source) as recording, naming(utterance.source):
            if recording.channels == 1:
                utterance.channel = None
            blocks = recording.stretch(utterance.start, utterance.end, utterance.channel)
            wanted = _PRINTED_SECONDS * recording.rate
            start = next(batched_by_cost(blocks, len, wanted), None)
            if not start:
                raise DellkError("it holds no samples; remove it")
            if recording.channels > 1 and utterance.channel is None:
                for _ in blocks:
                    pass
            return sound_print(np.concatenate(start)[:wanted], recording.rate)
    except DellkError as error:
        return str(error)


def _is_silent(path: str) -> bool:
    """Reading stops at the first block with a sample that is not zero."""
    with suppress(*_NOT_FOR_LIBSNDFILE), soundfile.SoundFile(os.fsencode(path)) as sound:
        while len(block := sound.read(1024, "float32")):
            if block.any():
                return False
        return True
    return False


def _opened(default_channel: int | None, cuts: list[Utterance]) -> tuple[list[str], list[Utterance]]:
    """The problems of one file's utterances. If they have none, maybe one whose channels have to be compared."""
    source = cuts[0].source
    try:
        with open_recording(source) as recording:
            channels = recording.channels
            length = recording.length and recording.length / recording.rate
    except DellkError as error:
        return [str(error)], []
    if _is_silent(source):
        return [f"{source} is empty or silent, so it has no speech; remove it"], []
    found = {}  # an utterance may be in several parts
    for cut in cuts:
        channel = default_channel if cut.channel is None else cut.channel
        end = cut.end or length
        if channel and channel >= channels:
            found[cut.key] = f"has {channels} channel(s), counted from 0, so choose another than {channel} for"
        elif length and end and (cut.start >= length or end > length + OVERSHOOT_SECONDS):
            found[cut.key] = f"ends at {length:.2f} s, so correct the times of"
        elif end is not None and end - cut.start < _MIN_SECONDS:
            found[cut.key] = "holds less than one frame of audio there, so remove"
    if not found and channels > 1 and default_channel is None:
        return [], [cut for cut in cuts if cut.channel is None][:1]
    by_problem = grouped((problem, key) for key, problem in found.items())
    return [f"{source} {problem} {some(keys)}" for problem, keys in by_problem.items()], []
