"""Who speaks when in a recording of any length: its voices are found first, and each is then named as a file is."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from dellk.deploy.audio import FRAMES_PER_SECOND, excerpt, near_speech, speech_samples
from dellk.deploy.clustering import SAME_VOICE, voices_among
from dellk.deploy.identification import Identification
from dellk.deploy.system import Embedding
from dellk.deploy.verifier import Speaker, Verifier
from dellk.deploy.voices import frame_labels, merged_by_trial, window_vectors
from dellk.errors import DellkError
from dellk.extractors.network.inputs import chunks
from dellk.frontend.features import speech_frames
from dellk.frontend.samples import at_usable_level

_CHUNK_SECONDS = 180  # are clustered at once
_VOICE_SECONDS = 40  # at most, of a voice's speech in a chunk, decide its name
_MAX_PAUSE_SECONDS = 2  # within a turn
_WINDOW_FRAMES, _SHIFT_FRAMES = 150, 75
_MIN_FRAMES = 25  # of a pause, and of a turn
_MIN_WINDOWS = 3  # of a voice


@dataclass(frozen=True)
class Turn:
    start: float  # seconds
    end: float
    name: str | None  # only for an accept
    score: float | None = None  # of the voice against its best speaker
    reason: str = ""  # why the voice is undecided, if it is
    stranger: int = 0  # numbers the voices that have no name, from 1


@dataclass
class Timeline:
    """For one recording."""

    verifier: Verifier
    identify: Callable[..., Identification]  # takes an embedding
    threads: int = 1
    _strangers: dict[int, Speaker] = field(default_factory=dict)  # by their numbers
    _numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def turns(self, blocks: Iterable[np.ndarray], rate: float) -> Iterator[Turn]:
        last = None
        offset = 0.0
        for chunk in chunks(blocks, round(_CHUNK_SECONDS * rate)):
            for turn in self._chunk_turns(at_usable_level(chunk), rate, offset):
                if last:
                    is_same_voice = (last.name, last.stranger) == (turn.name, turn.stranger)
                    if is_same_voice and turn.start - last.end <= _MAX_PAUSE_SECONDS:
                        last = replace(last, end=turn.end)
                        continue
                    yield last
                last = turn
            offset += len(chunk) / rate
        if last:
            yield last

    def _chunk_turns(self, samples: np.ndarray, rate: float, offset: float) -> Iterator[Turn]:
        spans = _windows(speech_frames([samples], rate)) / FRAMES_PER_SECOND
        if not len(spans):
            return
        verifier = self.verifier
        windows = window_vectors(verifier, samples, rate, spans, self.threads)
        groups = voices_among(windows, spans, _MIN_WINDOWS, SAME_VOICE)
        if verifier.calibration and not verifier.network:
            with suppress(DellkError):  # a voice that stays split is still named
                groups = merged_by_trial(verifier, samples, rate, windows, spans, groups)
        labels = frame_labels(windows, spans, groups)

        voices: dict[int, Turn] = {}
        for first, end in itertools.pairwise(np.flatnonzero(np.diff(labels, prepend=-1, append=-1)).tolist()):
            label = labels[first]
            if label >= 0 and end - first >= _MIN_FRAMES:
                if label not in voices:
                    is_own = near_speech(labels == label, _MIN_FRAMES) & np.isin(labels, (-1, label))
                    voices[label] = self._named(speech_samples(samples, rate, is_own), rate)
                start_time, end_time = (round(offset + frame / FRAMES_PER_SECOND, 2) for frame in (first, end))
                yield replace(voices[label], start=start_time, end=end_time)

    def _named(self, speech: np.ndarray, rate: float) -> Turn:
        """What all turns of one voice share."""
        try:
            embedding = self.verifier.embed_samples(excerpt([speech], rate, _VOICE_SECONDS), rate)
        except DellkError as error:  # such as one caller by telephone, who must not cost the others their names
            return Turn(0, 0, None, None, str(error), next(self._numbers))
        found = self.identify(embedding)
        _, score = found.ranking[0]
        return Turn(0, 0, found.name, score, found.reason, 0 if found else self._stranger(embedding, found.threshold))

    def _stranger(self, embedding: Embedding, threshold: float | None) -> int:
        """A stranger is enrolled for the rest of the recording, and so keeps one number."""
        for number, known in self._strangers.items():
            verdict = self.verifier.verify(known, embedding, threshold)
            if verdict.score >= verdict.threshold:  # a number accepts nobody, so a doubt need not stop it
                return number
        number = next(self._numbers)
        with suppress(DellkError):  # there may be too little speech
            self._strangers[number] = self.verifier.enroll([embedding])
        return number


def _windows(is_speech: np.ndarray) -> np.ndarray:
    """(windows, 2): first frames and ends. No window spans a pause, as speakers mostly change in one."""
    stretches: list[list[int]] = []
    for start, end in np.flatnonzero(np.diff(is_speech, prepend=False, append=False)).reshape(-1, 2).tolist():
        if stretches and start - stretches[-1][1] < _MIN_FRAMES:
            start, _ = stretches.pop()
        stretches.append([start, end])
    spans: list[np.ndarray] = []
    for start, end in stretches:
        length = min(_WINDOW_FRAMES, end - start)
        count = 1 + math.ceil((end - start - length) / _SHIFT_FRAMES)
        spans.extend(np.linspace((start, start + length), (end - length, end), count, dtype=int))
    return np.array(spans)
