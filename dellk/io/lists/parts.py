"""One part of a DATA directory: its utterances with their speakers and sessions."""

import math
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from dellk.corpus.protocol import Clip
from dellk.errors import DellkError, naming, refuse
from dellk.io.lists.cells import is_number
from dellk.io.lists.data_dir import SEGMENT_FORM, Utterance, pair_lines, parse_segment, read_utterances
from dellk.io.lists.text import read_map, read_rows, require_one_spelling, unique
from dellk.io.store import ledger

if TYPE_CHECKING:
    import numpy as np

SEXES = {"m": "m", "male": "m", "man": "m", "f": "f", "female": "f", "w": "f", "woman": "f"}


@dataclass(frozen=True, kw_only=True)
class LabelledUtterance(Utterance):
    speaker: str  # in enroll and cohort, a model
    session: str  # from utt2recording, or else the id of the recording
    sex: str | None = None
    seconds: float | None = None  # where segments or utt2dur state it

    def read_audio(self) -> tuple[np.ndarray, int]:
        """Its samples, on a full scale of 1, and their rate. A command in wav.scp is run."""
        import numpy as np

        from dellk.io.audio import open_recording

        if not self.source:
            raise DellkError(f"{self.key} has no audio; list it in wav.scp, or in segments if there is one")
        with open_recording(self.source) as recording, naming(self.source):
            blocks = recording.stretch(self.start, self.end, self.channel)
            return np.concatenate([np.zeros(0, np.float32), *blocks]), recording.rate


def read_data(folder: str | os.PathLike[str], report: Callable[[str], None] = refuse) -> list[LabelledUtterance]:
    """The utterances of a Kaldi data directory, one for each line of its utt2spk. No audio is read yet.

    Every other list is optional. If `report` returns, a list that cannot be read is left out.
    """
    folder = os.fspath(folder)
    labels = [row.fields for row in read_rows(os.path.join(folder, "utt2spk"), "UTT SPEAKER")]
    require_one_spelling({speaker for _, speaker in labels}, os.path.join(folder, "utt2spk"))

    def optional(name: str, read: Callable[[str], dict[str, Any]]) -> dict[str, Any]:
        try:
            return read(os.path.join(folder, name)) if has_file(folder, name) else {}
        except DellkError as error:
            report(str(error))
            return {}

    def without_audio(path: str) -> dict[str, Utterance]:
        return {row.fields[0]: parse_segment(row, {row.fields[1]: ""}) for row in read_rows(path, SEGMENT_FORM)}

    located = optional("wav.scp", lambda _: {utterance.key: utterance for utterance in read_utterances(folder)})
    located = located or optional("segments", without_audio)
    if not labels or (not located and has_file(folder, "wav.scp")):
        report(f"{folder} lists no utterances; check its utt2spk, wav.scp and segments")
    sessions = optional("utt2recording", lambda path: read_map(path, "UTT RECORDING"))
    durations = optional("utt2dur", lambda path: read_map(path, "UTT DURATION"))
    sexes = optional("spk2gender", read_sexes)
    utterances = []
    for key, speaker in labels:
        audio = located.get(key) or Utterance(key, "", recording=key)
        seconds = audio.end - audio.start if audio.end else None
        if not seconds and is_number(stated := durations.get(key, "")) and 0 < float(stated) < math.inf:
            seconds = float(stated)
        session, sex = sessions.get(key, audio.recording), sexes.get(speaker)
        utterances.append(LabelledUtterance(**vars(audio), speaker=speaker, session=session, sex=sex, seconds=seconds))
    return utterances


def has_file(folder: str, name: str) -> bool:
    """A file that appears later makes a resumed command run again."""
    ledger.note_input(path := os.path.join(folder, name), by_content=True)
    return os.path.isfile(path)


def optional_map(folder: str, name: str, form: str) -> dict[str, str]:
    return read_map(os.path.join(folder, name), form) if has_file(folder, name) else {}


def read_sexes(path: str) -> dict[str, str]:
    """m or f, however the file spells them. Any other word is kept, in lower case."""
    words = {speaker: word.lower().rstrip(".") for speaker, word in read_map(path, "SPEAKER SEX").items()}
    return {speaker: SEXES.get(word, word) for speaker, word in words.items()}


def read_locations(path: str) -> dict[str, str]:
    return {row.fields[0]: row.fields[1] for row in unique(read_rows(path, "KEY LOCATION", rest=True))}


def read_part(folder: str, features: bool = False) -> list[tuple[Clip, str]]:
    """Each line of utt2spk as a clip and its label. With `features`, a clip's source is its place in feats.scp.

    A session is one label's part of a file, or of a group in utt2recording. It is named after its first utterance.
    """
    groups: dict[str, str] = {}
    if features:
        utterances = {key: Utterance(key, place) for key, place in read_locations(f"{folder}/feats.scp").items()}
        if has_file(folder, "segments"):
            groups = {row.fields[0]: row.fields[1] for row in read_rows(f"{folder}/segments", SEGMENT_FORM)}
    else:
        utterances = {utterance.key: utterance for utterance in read_utterances(folder)}
    groups |= optional_map(folder, "utt2recording", "UTT RECORDING")
    sexes = read_sexes(f"{folder}/spk2gender") if has_file(folder, "spk2gender") else {}
    sessions: dict[tuple[str, str], str] = {}
    labelled = []
    for key, label in (row.fields for row in read_rows(f"{folder}/utt2spk", "UTT SPEAKER")):
        if audio := utterances.get(key):
            session = sessions.setdefault((label, groups.get(key, audio.source)), key)
            clip = Clip(key, label, session, audio.source, sexes.get(label), audio.start, audio.end, audio.channel)
            labelled.append((clip, label))
    return labelled


def audio_lists(clips: Collection[Clip]) -> dict[str, str]:
    """wav.scp and maybe segments. A recording's segments stand together, so that one job decodes it, once."""
    if not any(clip.start or clip.end or clip.channel is not None for clip in clips):
        return {"wav.scp": pair_lines((clip.key, clip.source) for clip in clips)}
    by_source: dict[str, list[Clip]] = {}
    for clip in clips:
        by_source.setdefault(clip.source, []).append(clip)
    segments = (
        f"{clip.key} {cut[0].key} {clip.start} {clip.end or -1}{'' if clip.channel is None else f' {clip.channel}'}\n"
        for cut in by_source.values()
        for clip in cut
    )
    sources = pair_lines((cut[0].key, source) for source, cut in by_source.items())
    return {"wav.scp": sources, "segments": "".join(segments)}
