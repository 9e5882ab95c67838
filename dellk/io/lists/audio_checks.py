"""What a file's header and first samples show to be wrong, before any step decodes all of it."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import soundfile

from dellk.corpus.grouping import grouped
from dellk.errors import DellkError, log, naming, some
from dellk.io.audio import open_recording
from dellk.io.lists.data_dir import Report, Utterance
from dellk.parallel import ordered_map

_MIN_SECONDS = 0.025  # one frame of the usual length
_OVERSHOOT_SECONDS = 0.5  # that the reader clips from a segment's end
_SAMPLED_FILES = 20
_NOT_FOR_LIBSNDFILE = soundfile.SoundFileError, TypeError  # the second is for a file called .raw


def header_seconds(path: str) -> float | None:
    """None unless libsndfile finds a length in the file."""
    with suppress(*_NOT_FOR_LIBSNDFILE):
        if os.path.isfile(path):
            with soundfile.SoundFile(os.fsencode(path)) as sound:
                return sound.frames / sound.samplerate if sound.frames < 1 << 62 else None
    return None


def check_audio(utterances: Iterable[Utterance], channel: int | None, threads: int, report: Report) -> None:
    """Open each file that exists. `channel` is the one that extraction will be told to use."""
    by_source = grouped((cut.source, cut) for cut in utterances if not cut.source.endswith("|"))
    files = [cuts for source, cuts in by_source.items() if os.path.isfile(source)]
    unchosen = []  # one utterance of each multi-channel file for which no channel is named
    for cuts, channels, problems in ordered_map(partial(_opened, channel), files, threads):
        for problem in problems:
            report(problem)
        if channels > 1 and channel is None and not problems:
            unchosen += [cut for cut in cuts if cut.channel is None][:1]
    if len(unchosen) < len(files):
        for problem in filter(None, ordered_map(try_decoding, unchosen, threads)):
            report(problem)
    # Where every file has several channels, the corpus is probably meant for a recipe's own channel setting.
    elif first := next(filter(None, map(try_decoding, unchosen[:_SAMPLED_FILES])), None):
        log.warning("extraction will refuse this corpus unless it is told which channel to use: %s", first)


def try_decoding(utterance: Utterance) -> str | None:
    """What is wrong, if anything. Only the start is decoded, unless the channels have to be compared.

    The utterance loses its choice of a channel if the file has only one.
    """
    try:
        with open_recording(utterance.source) as recording, naming(utterance.source):
            if recording.channels == 1:
                utterance.channel = None
            blocks = recording.stretch(utterance.start, utterance.end, utterance.channel)
            if next(blocks, None) is None:
                raise DellkError("it holds no samples; remove it")
            if recording.channels > 1 and utterance.channel is None:
                for _ in blocks:
                    pass
    except DellkError as error:
        return str(error)
    return None


def _is_silent(path: str) -> bool:
    """Reading stops at the first block with a sample that is not zero."""
    with suppress(*_NOT_FOR_LIBSNDFILE), soundfile.SoundFile(os.fsencode(path)) as sound:
        while len(block := sound.read(1024, "float32")):
            if block.any():
                return False
        return True
    return False


def _opened(default_channel: int | None, cuts: list[Utterance]) -> tuple[list[Utterance], int, list[str]]:
    """The utterances of one file, its number of channels, and their problems."""
    source = cuts[0].source
    try:
        with open_recording(source) as recording:
            channels = recording.channels
            length = recording.length and recording.length / recording.rate
    except DellkError as error:
        return cuts, 0, [str(error)]
    if _is_silent(source):
        return cuts, 0, [f"{source} is empty or silent, so it has no speech; remove it"]
    found = {}  # an utterance may be in several parts
    for cut in cuts:
        channel = default_channel if cut.channel is None else cut.channel
        end = cut.end or length
        if channel and channel >= channels:
            found[cut.key] = f"has {channels} channel(s), counted from 0, so choose another than {channel} for"
        elif length and end and (cut.start >= length or end > length + _OVERSHOOT_SECONDS):
            found[cut.key] = f"ends at {length:.2f} s, so correct the times of"
        elif end is not None and end - cut.start < _MIN_SECONDS:
            found[cut.key] = "holds less than one frame of audio there, so remove"
    by_problem = grouped((problem, key) for key, problem in found.items())
    return cuts, channels, [f"{source} {problem} {some(keys)}" for problem, keys in by_problem.items()]
