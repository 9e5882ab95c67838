"""Kaldi data directories: which stretch of which recording each utterance is."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from dellk.corpus.protocol import Clip, Trial
from dellk.errors import DellkError
from dellk.io.kaldi.specifiers import parse_read
from dellk.io.lists.rows import Row
from dellk.io.lists.text import parse_channel, read_rows, unique
from dellk.io.store import ledger

WAV_FORM, SEGMENT_FORM = "RECORDING PATH", "UTT RECORDING START END [CHANNEL]"


@dataclass(frozen=True)
class Utterance:
    key: str
    source: str  # a path, or a command that ends in a bar
    start: float = 0.0
    end: float | None = None
    channel: int | None = None
    recording: str = field(default="", compare=False)  # its id in wav.scp


def read_utterances(data: str, segments: str | None = None) -> list[Utterance]:
    """`data` is a data directory or a wav.scp. A directory's segments file is used if it has one."""
    wav_scp = os.path.join(data, "wav.scp") if os.path.isdir(data) else parse_read(data).source
    sources = {row.fields[0]: row.fields[1] for row in unique(read_rows(wav_scp, WAV_FORM, rest=True))}
    if os.path.isdir(data) and not segments:
        ledger.note_input(path := os.path.join(data, "segments"), by_content=True)
        segments = path if os.path.exists(path) else None
    if segments:
        if not sources:
            raise DellkError(f"{wav_scp} is empty; it should hold lines of {WAV_FORM}")
        return [parse_segment(row, sources) for row in unique(read_rows(segments, SEGMENT_FORM))]
    return [Utterance(key, source, recording=key) for key, source in sources.items()]


def parse_segment(row: Row, sources: dict[str, str]) -> Utterance:
    key, recording, start_text, end_text, *channel = row.fields
    if recording not in sources:
        raise DellkError(f"{row.where}: the recording {recording} is not in wav.scp")
    try:
        start, end = float(start_text), float(end_text)
        side = parse_channel(channel[0]) if channel else None
    except ValueError:
        raise DellkError(f"{row.where}: expected {SEGMENT_FORM}, with times in seconds such as 1.25") from None
    if not (0 <= start < 1e9 and (end == -1 or start < end < 1e9)):
        raise DellkError(f"{row.where}: the times {start_text} to {end_text} must ascend from 0; -1 means to the end")
    return Utterance(key, sources[recording], start, None if end == -1 else end, side, recording)


def pair_lines(pairs: Iterable[tuple[str, object]]) -> str:
    return "".join(f"{key} {value}\n" for key, value in pairs)


def trial_lines(trials: list[Trial]) -> str:
    return "".join(f"{model} {test} {'target' if same else 'nontarget'}\n" for model, test, same in trials)


def part_files(labelled: list[tuple[Clip, str]]) -> dict[str, str]:
    """The text of each file of a data directory, sorted as Kaldi wants."""
    clips = {clip.key: clip for clip, _ in labelled}.values()
    lines = {"utt2spk": [f"{clip.key} {label}" for clip, label in labelled]}
    if any(clip.session != clip.key for clip in clips):
        lines["utt2recording"] = [f"{clip.key} {clip.session}" for clip in clips]
    if all(clip.sex for clip in clips):
        lines["spk2gender"] = list({f"{label} {clip.sex}" for clip, label in labelled})
    if any(clip.start or clip.end or clip.channel is not None for clip in clips):
        recordings = {clip.source: clip.key for clip in reversed(clips)}
        lines["wav.scp"] = [f"{name} {source}" for source, name in recordings.items()]
        lines["segments"] = [
            f"{clip.key} {recordings[clip.source]} {clip.start} {clip.end or -1}"
            + ("" if clip.channel is None else f" {clip.channel}")
            for clip in clips
        ]
    else:
        lines["wav.scp"] = [f"{clip.key} {clip.source}" for clip in clips]
    return {name: "".join(f"{line}\n" for line in sorted(rows, key=str.encode)) for name, rows in lines.items()}
