"""Read a little audio of each speaker, for calibration."""

import itertools
import os
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dellk.corpus.sampling import speaker_samples
from dellk.deploy.audio import excerpt
from dellk.deploy.verifier import Verifier
from dellk.frontend.resample import resampled
from dellk.io.lists.corpora import audio_files, folder_clips
from dellk.io.lists.data_dir import Utterance, has_file, read_part, read_utterances
from dellk.runner.loop import Loop
from dellk.runner.recordings import map_listed
from dellk.settings.augmentation import PerturbSettings
from dellk.settings.base import Run

SIDE_SECONDS = 40  # at most so much of each side of a speaker's target trials is used to adapt


@dataclass(frozen=True, eq=False)
class SpeakerAudio:
    sessions: list[np.ndarray]  # samples at the verifier's rate
    sex: str | None = None


def find_clips(source: str) -> tuple[list[Utterance], bool]:
    """Of a data directory, a folder of speakers or a folder of files; and whether their speakers are known."""
    if has_file(source, "wav.scp"):
        clips = read_part(source) if has_file(source, "utt2spk") else []
        if any(clip.speaker != clip.key for clip in clips):  # Kaldi's way to say "unknown" is the utterance's own id
            return clips, True
        return read_utterances(source), False
    paths, root = audio_files(source), Path(os.path.abspath(source))
    if all(path.parent != root for path in paths) and len({path.relative_to(root).parts[0] for path in paths}) > 1:
        return folder_clips(source, "folders"), True
    return [Utterance(path, path, path, path) for path in map(str, paths)], False


def session_samples(verifier: Verifier, blocks: Iterable[np.ndarray], rate: float, check: bool) -> np.ndarray:
    """As much of a file as calibration can use, at the verifier's rate. With `check`, unusable audio is refused."""
    samples = excerpt(resampled(blocks, rate, verifier.sample_rate), verifier.sample_rate, 2 * SIDE_SECONDS)
    if check:
        verifier.embed_samples(samples, verifier.sample_rate)
    return samples


def read_clips(
    clips: list[Utterance], verifier: Verifier, channel: int | None, run: Run, check: bool = False
) -> Iterator[tuple[Utterance, np.ndarray]]:
    def read(_: str, blocks: Iterable[np.ndarray], rate: float) -> list[np.ndarray]:
        return [session_samples(verifier, blocks, rate, check)]

    by_key = {clip.key: clip for clip in clips}
    with Loop(run, "files") as loop:
        for key, [samples] in map_listed(read, clips, channel, PerturbSettings(), loop):
            yield by_key[key], samples


def chosen_clips(clips: Sequence[Utterance], max_speakers: int, side_seconds: float) -> list[Utterance]:
    """Speaker after speaker. Those with several sessions are preferred."""
    speakers = speaker_samples(clips, side_seconds)
    random.Random(0).shuffle(speakers)
    speakers.sort(key=lambda spoken: len({clip.session for clip in spoken}) < 2)
    return [clip for spoken in speakers[:max_speakers] for clip in spoken]


def by_speaker(read: Iterable[tuple[Utterance, np.ndarray]]) -> Iterator[SpeakerAudio]:
    """From clips that come speaker after speaker. The clips of one session are joined."""
    for _, spoken in itertools.groupby(read, lambda item: item[0].speaker):
        sessions: dict[str, list[np.ndarray]] = {}
        for clip, samples in spoken:
            sessions.setdefault(clip.session, []).append(samples)
        yield SpeakerAudio([np.concatenate(parts) for parts in sessions.values()], clip.sex and clip.sex[0].lower())
