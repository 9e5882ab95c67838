"""What a file's header and first samples show to be wrong, before any step decodes all of it."""

import os
import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress

import soundfile

from dellk.errors import DellkError, log, naming, some
from dellk.io.audio import open_recording
from dellk.io.audio.suffixes import AUDIO_SUFFIXES
from dellk.io.lists.data_dir import Utterance
from dellk.parallel import ordered_map

_MIN_SECONDS = 0.025  # one frame of the usual length
_OVERSHOOT_SECONDS = 0.5  # that the reader clips from a segment's end
_SAMPLED_FILES = 20
_NOT_FOR_LIBSNDFILE = soundfile.SoundFileError, TypeError  # the second is for a file called .raw
_READERS = {"cat", "ffmpeg", "flac", "sox", "sph2pipe"}
_SHELL_WORDS = {"command", "exec", "time"}
_PLAIN_PIPELINE = re.compile(r"[\w\s./:,=+@%|-]+")  # which the shell neither expands nor runs in another folder


def header_seconds(path: str) -> float | None:
    """None unless libsndfile finds a length in the file."""
    with suppress(*_NOT_FOR_LIBSNDFILE):
        if os.path.isfile(path):
            with soundfile.SoundFile(os.fsencode(path)) as sound:
                return sound.frames / sound.samplerate if sound.frames < 1 << 62 else None
    return None


def absent_from_commands(commands: Iterable[str]) -> set[str]:
    """The programs and audio files that plain pipelines name and that do not exist. No command is run."""
    programs, absent = set(), set()
    for command in commands:
        if _PLAIN_PIPELINE.fullmatch(command) and "||" not in command:
            programs |= {stage.split()[0] for stage in command.split("|") if stage.strip()}
            # Another program may look for its files elsewhere, as ssh does.
            program, *words = command.split("|")[0].split() or [""]
            paths = [word for word in words if os.path.splitext(word)[1].lower() in AUDIO_SUFFIXES and ":" not in word]
            if os.path.basename(program) in _READERS and paths and not os.path.exists(paths[0]):
                absent.add(paths[0])
    return absent | {name for name in programs - _SHELL_WORDS if "=" not in name and not shutil.which(name)}


def check_audio(
    utterances: Iterable[Utterance], channel: int | None, threads: int, report: Callable[[str], None]
) -> None:
    """Open each file that exists. `channel` is the one that extraction will be told to use."""
    by_file: dict[str, list[Utterance]] = {}
    for utterance in dict.fromkeys(utterances):
        if not utterance.source.endswith("|") and os.path.isfile(utterance.source):
            by_file.setdefault(utterance.source, []).append(utterance)
    unchosen = []  # one utterance of each multi-channel file for which no channel is named
    opened = ordered_map(lambda listed: _opened(listed, channel), by_file.values(), threads)
    for listed, (channels, problems) in zip(by_file.values(), opened, strict=True):
        for problem in problems:
            report(problem)
        if channels > 1 and channel is None and not problems:
            unchosen += [utterance for utterance in listed if utterance.channel is None][:1]
    # Where every file has several channels, the corpus is probably meant for a recipe's own channel setting.
    throughout = len(unchosen) == len(by_file)
    checked = unchosen[:_SAMPLED_FILES] if throughout else unchosen
    for problem in filter(None, ordered_map(_channel_problem, checked, threads)):
        if throughout:
            log.warning("extraction will refuse this corpus unless it is told which channel to use: %s", problem)
            break
        report(problem)


def _channel_problem(utterance: Utterance) -> str | None:
    try:
        with open_recording(utterance.source) as recording, naming(utterance.source):
            for _ in recording.stretch(utterance.start, utterance.end):  # the channels may differ anywhere
                pass
    except DellkError as error:
        return str(error)
    return None


def _is_silent(path: str) -> bool:
    """Reading stops at the first sample that is not zero."""
    with suppress(*_NOT_FOR_LIBSNDFILE), soundfile.SoundFile(os.fsencode(path)) as sound:
        frames = 256
        while len(block := sound.read(frames, "float32")):
            if block.any():
                return False
            frames = min(2 * frames, 1 << 16)
        return True
    return False


def _opened(utterances: list[Utterance], default_channel: int | None) -> tuple[int, list[str]]:
    """The number of channels of the utterances' one file, and their problems."""
    source = utterances[0].source
    try:
        with open_recording(source) as recording:
            channels = recording.channels
    except DellkError as error:
        return 0, [str(error)]
    if _is_silent(source):
        return channels, [f"{source} is empty or silent, so it has no speech; remove it"]
    length = None if source.lower().endswith(".mp3") else header_seconds(source)  # an MP3's may be an estimate
    keys: dict[str, list[str]] = {}
    for utterance in utterances:
        channel = default_channel if utterance.channel is None else utterance.channel
        end = utterance.end or length
        if (channel or 0) >= channels:
            problem = f"has {channels} channel(s), counted from 0, so choose another than {channel} for"
        elif length and end and (utterance.start >= length or end > length + _OVERSHOOT_SECONDS):
            problem = f"ends at {length:.2f} s, so correct the times of"
        elif end is not None and end - utterance.start < _MIN_SECONDS:
            problem = "holds less than one frame of audio there, so remove"
        else:
            continue
        keys.setdefault(problem, []).append(utterance.key)
    return channels, [f"{source} {problem} {some(listed)}" for problem, listed in keys.items()]
