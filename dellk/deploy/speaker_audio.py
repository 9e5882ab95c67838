"""Read speakers' audio for a rehearsal."""

import itertools
import os
import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from dellk.corpus.protocol import Clip
from dellk.corpus.sampling import speaker_samples
from dellk.deploy.adaptation import beginning
from dellk.deploy.rehearsal import SIDE_SECONDS, Voice
from dellk.deploy.verifier import Verifier
from dellk.io.lists.corpora import audio_files, folder_clips
from dellk.io.lists.data_dir import Utterance, read_utterances
from dellk.io.lists.parts import has_file, read_part
from dellk.runner.loop import Loop
from dellk.runner.recordings import map_listed
from dellk.settings.augmentation import PerturbSettings


def find_clips(source: str) -> tuple[list[Clip], bool]:
    """Of a data directory, a folder of speakers or a folder of files; and whether their speakers are known."""
    if has_file(source, "wav.scp"):
        clips = [clip for clip, _ in read_part(source)] if has_file(source, "utt2spk") else []
        if any(clip.speaker != clip.key for clip in clips):  # Kaldi's way to say "unknown" is the utterance's own id
            return clips, True
        listed = read_utterances(source)
        return [Clip(u.key, u.key, u.key, u.source, None, u.start, u.end, u.channel) for u in listed], False
    paths, root = audio_files(source), Path(os.path.abspath(source))
    if all(path.parent != root for path in paths) and len({path.relative_to(root).parts[0] for path in paths}) > 1:
        return folder_clips(source, "folders"), True
    return [Clip(str(path), str(path), str(path), str(path)) for path in paths], False


def read_clips(
    clips: Sequence[Clip], verifier: Verifier, channel: int | None, loop: Loop, check: bool = False
) -> Iterator[tuple[Clip, np.ndarray]]:
    """With `check`, a clip that the verifier would refuse fails by name."""

    def read(_: str, blocks: Iterable[np.ndarray], rate: float) -> list[np.ndarray]:
        samples = beginning(blocks, rate, verifier)
        if check:
            verifier.hear((samples, verifier.sample_rate))
        return [samples]

    by_key = {clip.key: clip for clip in clips}
    listed = [Utterance(clip.key, clip.source, clip.start, clip.end, clip.channel) for clip in clips]
    return ((by_key[key], own[0]) for key, own in map_listed(read, listed, channel, PerturbSettings(), loop))


def read_voices(
    clips: Sequence[Clip], most: int, verifier: Verifier, channel: int | None, loop: Loop, check: bool = False
) -> Iterator[Voice]:
    """Of at most that many speakers. Clips of one recording are joined."""
    speakers = speaker_samples(clips, SIDE_SECONDS)
    random.Random(0).shuffle(speakers)
    speakers.sort(key=lambda own: len({clip.recording for clip in own}) < 2)
    chosen = [clip for own in speakers[:most] for clip in own]
    for _, own in itertools.groupby(read_clips(chosen, verifier, channel, loop, check), lambda one: one[0].speaker):
        recordings: dict[str, list[np.ndarray]] = {}
        for clip, samples in own:
            recordings.setdefault(clip.recording, []).append(samples)
        yield Voice([np.concatenate(parts) for parts in recordings.values()], clip.sex)
