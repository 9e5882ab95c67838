"""A part of a DATA directory as clips, from its audio or from its features."""

import os
from collections.abc import Collection

from dellk.corpus.protocol import Clip
from dellk.io.lists.data_dir import Utterance, pair_lines, read_utterances
from dellk.io.lists.text import read_map, read_rows, unique
from dellk.io.store import ledger


def has_file(folder: str, name: str) -> bool:
    """A file that appears later makes a resumed command run again."""
    ledger.note_input(path := os.path.join(folder, name), by_content=True)
    return os.path.isfile(path)


def optional_map(folder: str, name: str, form: str) -> dict[str, str]:
    return read_map(os.path.join(folder, name), form) if has_file(folder, name) else {}


def read_locations(path: str) -> dict[str, str]:
    return {row.fields[0]: row.fields[1] for row in unique(read_rows(path, "KEY LOCATION", rest=True))}


def read_part(folder: str, features: bool = False) -> list[tuple[Clip, str]]:
    """Each line of utt2spk as a clip and its label. With `features`, a clip's source is its place in feats.scp.

    A recording is one label's part of an audio file, named after its first utterance. utt2recording may group files.
    """
    if features:
        utterances = {key: Utterance(key, place) for key, place in read_locations(f"{folder}/feats.scp").items()}
        segments = (
            read_rows(f"{folder}/segments", "UTT RECORDING REST", rest=True) if has_file(folder, "segments") else []
        )
        groups = {row.fields[0]: row.fields[1] for row in segments}
    else:
        utterances, groups = {one.key: one for one in read_utterances(folder)}, {}
    groups |= optional_map(folder, "utt2recording", "UTT RECORDING")
    sexes = optional_map(folder, "spk2gender", "SPEAKER SEX")
    names: dict[tuple[str, str], str] = {}
    labelled = []
    for key, label in (row.fields for row in read_rows(f"{folder}/utt2spk", "UTT SPEAKER")):
        if one := utterances.get(key):
            recording = names.setdefault((label, groups.get(key, one.source)), key)
            clip = Clip(key, label, recording, one.source, sexes.get(label), one.start, one.end, one.channel)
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
        f"{clip.key} {own[0].key} {clip.start} {clip.end or -1}{'' if clip.channel is None else f' {clip.channel}'}\n"
        for own in by_source.values()
        for clip in own
    )
    sources = pair_lines((own[0].key, source) for source, own in by_source.items())
    return {"wav.scp": sources, "segments": "".join(segments)}
