"""Kaldi data directories: which stretch of which recording each utterance is, and who speaks in it.

Each problem goes to `report`. If that returns, reading goes on without the line, or without the list.
"""

import math
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dellk.corpus.grouping import grouped
from dellk.errors import DellkError, naming, refuse
from dellk.io.audio.pipes import inspect_pipe
from dellk.io.audio.suffixes import take_name
from dellk.io.kaldi.specifiers import parse_read
from dellk.io.lists.cells import is_number
from dellk.io.lists.text import catching, parse_channel, read_map, require_one_spelling, required_rows, unique
from dellk.io.store import ledger

if TYPE_CHECKING:
    import numpy as np

Report = Callable[[str], None]

SEXES = {"m": "m", "male": "m", "man": "m", "f": "f", "female": "f", "w": "f", "woman": "f"}
_SEGMENT_FORM = "UTT RECORDING START END [CHANNEL]"


@dataclass(slots=True, unsafe_hash=True)  # not frozen, which is several times slower to make
class Utterance:
    key: str
    source: str  # a path, or a command that ends in a bar; empty if no audio is listed
    speaker: str = ""  # in enroll and cohort, a model
    session: str = ""  # from utt2recording, or else the id of the recording; a copy in utt2uniq has its original's
    sex: str | None = None
    start: float = 0.0
    end: float | None = None
    channel: int | None = None
    seconds: float | None = None  # from read_data, where segments or utt2dur state it

    def read_audio(self) -> tuple[np.ndarray, int]:
        """Its samples, on a full scale of 1, and their rate. A command in wav.scp is run."""
        from dellk.io.audio import open_recording

        if not self.source:
            raise DellkError(f"{self.key} has no audio; list it in wav.scp, or in segments if there is one")
        with open_recording(self.source) as recording, naming(self.source):
            return recording.samples(self.start, self.end, self.channel), recording.rate


class DataDirectory:
    """The lists of one part. Only utt2spk is required, and wav.scp if there is to be `audio`."""

    def __init__(self, folder: str, audio: bool = True, report: Report = refuse) -> None:
        self.folder = folder
        wav_scp = f"{folder}/wav.scp" if audio else None
        self.located = _located(wav_scp, _segments_of(folder), report)
        self.labels = required_rows(f"{folder}/utt2spk", "UTT SPEAKER", report)
        self.speakers = {row.fields[1] for row in self.labels}
        self.sessions = optional_map(folder, "utt2recording", "UTT RECORDING", report)
        self.originals = optional_map(folder, "utt2uniq", "UTT ORIGINAL", report)
        self.sexes = read_sexes(f"{folder}/spk2gender", report) if has_file(folder, "spk2gender") else {}
        with catching(report):
            require_one_spelling(self.speakers, f"{folder}/utt2spk")

    def __iter__(self) -> Iterator[Utterance]:
        """A new utterance for each line of utt2spk."""
        for row in self.labels:
            key, speaker = row.fields
            audio = self.located.get(key) or Utterance(key, "", session=key)
            session = self.sessions.get(key, audio.session)
            sex = self.sexes.get(speaker)
            yield Utterance(key, audio.source, speaker, session, sex, audio.start, audio.end, audio.channel)


def read_utterances(data: str, segments: str | None = None) -> list[Utterance]:
    """Without labels, so each is its own speaker. `data` is a wav.scp, or a directory and maybe its segments."""
    if os.path.isdir(data):
        wav_scp = os.path.join(data, "wav.scp")
        segments = segments or _segments_of(data)
    else:
        wav_scp = parse_read(data).source
    return list(_located(wav_scp, segments, refuse).values())


def read_data(folder: str, report: Report = refuse) -> list[Utterance]:
    """The utterances of a Kaldi data directory, one for each line of its utt2spk. No audio is read yet.

    Every other list is optional. If `report` returns, what cannot be read is left out.
    """
    directory = DataDirectory(folder, has_file(folder, "wav.scp"), report)
    utterances = list(directory)
    durations = optional_map(folder, "utt2dur", "UTT DURATION", report)
    for utterance in utterances:
        stated = durations.get(utterance.key, "")
        if utterance.end:
            utterance.seconds = utterance.end - utterance.start
        elif is_number(stated) and 0 < float(stated) < math.inf:
            utterance.seconds = float(stated)
    return _with_copies_joined(utterances, directory.originals)


def read_part(folder: str, index: str | None = "wav.scp") -> list[Utterance]:
    """The labelled utterances that have a source in `index`, which is wav.scp or feats.scp. With None, all of them.

    Here a session is one speaker's part of a take, or of a group in utt2recording, named after its first utterance.
    """
    directory = DataDirectory(folder, index == "wav.scp")
    places = read_locations(f"{folder}/feats.scp") if index == "feats.scp" else {}
    utterances = []
    for utterance in directory:
        if utterance.source and utterance.key not in directory.sessions:
            utterance.session = _take_of(utterance.source)
        utterance.source = places.get(utterance.key, utterance.source)
        if utterance.source or not index:
            utterances.append(utterance)
    names: dict[tuple[str, str], str] = {}
    for utterance in _with_copies_joined(utterances, directory.originals):
        utterance.session = names.setdefault((utterance.speaker, utterance.session), utterance.key)
    return utterances


def common_index(folders: Collection[str]) -> str | None:
    """The list from which all these parts are to be read. They may have none, for vectors from another toolkit."""
    if any(has_file(folder, "feats.scp") and not has_file(folder, "wav.scp") for folder in folders):
        return "feats.scp"
    return "wav.scp" if any(has_file(folder, "wav.scp") for folder in folders) else None


def _take_of(source: str) -> str:
    """The same for a file, for a conversion beside it, and for a command that converts either."""
    if source.endswith("|"):
        _, file, channel = inspect_pipe(source)
        if channel is None:
            return source
        source = file
    return take_name(os.path.abspath(source))


def _with_copies_joined(utterances: list[Utterance], originals: dict[str, str]) -> list[Utterance]:
    """Kaldi's utt2uniq names the original of each augmented copy. The copies take its session, or the first one's."""
    if originals:
        sessions = {utterance.key: utterance.session for utterance in utterances}
        for utterance in utterances:
            utterance.session = sessions.setdefault(originals.get(utterance.key, utterance.key), utterance.session)
    return utterances


def has_file(folder: str, name: str) -> bool:
    return ledger.is_file(os.path.join(folder, name))


def optional_map(folder: str, name: str, form: str, report: Report = refuse) -> dict[str, str]:
    return read_map(f"{folder}/{name}", form, report) if has_file(folder, name) else {}


def read_sexes(path: str, report: Report = refuse) -> dict[str, str]:
    """m or f, however spk2gender spells them. Any other word is kept, in lower case."""
    sexes = read_map(path, "SPEAKER SEX", report)
    for speaker, spelling in sexes.items():
        word = spelling.lower().rstrip(".")
        sexes[speaker] = SEXES.get(word, word)
    return sexes


def read_locations(path: str, report: Report = refuse) -> dict[str, str]:
    return read_map(path, "UTT ARCHIVE:OFFSET", report, rest=True)


def _segments_of(folder: str) -> str | None:
    return os.path.join(folder, "segments") if has_file(folder, "segments") else None


def _located(wav_scp: str | None, segments: str | None, report: Report) -> dict[str, Utterance]:
    """By id. An utterance whose line of segments is bad has no source."""
    sources = read_map(wav_scp, "RECORDING PATH", report, rest=True) if wav_scp else {}
    if not segments:
        return {key: Utterance(key, source, key, key) for key, source in sources.items()}
    located = {}
    for row in unique(required_rows(segments, _SEGMENT_FORM, report), report):
        key, recording, *stretch = row.fields
        try:
            if sources and recording not in sources:
                raise DellkError(f"the recording {recording} is not in wav.scp")
            located[key] = Utterance(key, sources.get(recording, ""), key, recording, None, *_stretch(*stretch))
        except DellkError as error:
            report(f"{row.where}: {error}")
            located[key] = Utterance(key, "", key, key)
    return located


def _stretch(start_text: str, end_text: str, channel_text: str = "-1") -> tuple[float, float | None, int | None]:
    with suppress(ValueError):
        start, end = float(start_text), float(end_text)
        if 0 <= start < 1e9 and (end == -1 or start < end < 1e9):
            return start, None if end == -1 else end, parse_channel(channel_text)
    raise DellkError(
        f"expected {_SEGMENT_FORM}, with times in seconds such as 1.25, which must ascend from 0; -1 means to the end"
    )


def pair_lines(pairs: Iterable[tuple[str, object]]) -> str:
    return "".join(f"{key} {value}\n" for key, value in pairs)


def trial_lines(trials: list[tuple[str, str, bool]]) -> str:
    return "".join(f"{model} {test} {'target' if same else 'nontarget'}\n" for model, test, same in trials)


def audio_lists(utterances: Iterable[Utterance], order: Callable[..., list[tuple[str, str]]] = list) -> dict[str, str]:
    """The text of wav.scp and maybe segments, with each id once.

    Unless `order` sorts the lines, a recording's segments stand together, so that one job decodes it, once.
    """
    distinct = {utterance.key: utterance for utterance in utterances}.values()
    if not any(utterance.start or utterance.end or utterance.channel is not None for utterance in distinct):
        return {"wav.scp": pair_lines(order((utterance.key, utterance.source) for utterance in distinct))}
    recordings, segments = [], []
    for source, cuts in grouped((utterance.source, utterance) for utterance in distinct).items():
        recording = cuts[0].key
        recordings.append((recording, source))
        for cut in cuts:
            channel = "" if cut.channel is None else f" {cut.channel}"
            segments.append((cut.key, f"{recording} {cut.start} {cut.end or -1}{channel}"))
    return {"wav.scp": pair_lines(order(recordings)), "segments": pair_lines(order(segments))}


def part_files(utterances: Collection[Utterance], audio: bool = True) -> dict[str, str]:
    """The text of each file of a data directory, sorted as Kaldi wants."""
    files = audio_lists(utterances, sorted) if audio else {}
    files["utt2spk"] = pair_lines(sorted((utterance.key, utterance.speaker) for utterance in utterances))
    if any(utterance.session != utterance.key for utterance in utterances):
        sessions = {utterance.key: utterance.session for utterance in utterances}
        files["utt2recording"] = pair_lines(sorted(sessions.items()))
    if all(utterance.sex for utterance in utterances):
        files["spk2gender"] = pair_lines(sorted({(utterance.speaker, utterance.sex) for utterance in utterances}))
    return files
