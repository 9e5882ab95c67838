"""When each speaker of a gallery speaks in a long recording."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from dellk.deploy.audio import FRAMES_PER_SECOND
from dellk.deploy.identification import Identification
from dellk.deploy.system import Embedding
from dellk.deploy.verifier import Verifier
from dellk.errors import DellkError
from dellk.extractors.network.inputs import chunks
from dellk.frontend.features import speech_frames
from dellk.frontend.samples import at_usable_level
from dellk.parallel import ordered_map

Span = tuple[int, int]  # frames

_CHUNK_SECONDS = 60
_WINDOW_FRAMES, _MIN_WINDOW_FRAMES = 150, 100
_MIN_PAUSE_FRAMES, _MAX_PAUSE_FRAMES = 25, 300  # that end a window, and a turn
_MAX_TURN_FRAMES = 2000  # a longer turn is decided in parts
_CHANGE_COST = 3.0  # in log-likelihood


@dataclass(frozen=True)
class Turn:
    start: float  # seconds
    end: float
    name: str | None  # None if the best speaker's score would pass but is in doubt
    score: float
    reason: str = ""  # for that doubt


@dataclass(frozen=True)
class Timeline:
    """Short windows are labelled with their likeliest speakers. Then each run of one label is decided as a file is."""

    verifier: Verifier
    rank: Callable[[Embedding], dict[str, float]]  # the likeliest speakers, with scores that are positive for a match
    identify: Callable[[Embedding], Identification]
    threads: int = 1

    def turns(self, blocks: Iterable[np.ndarray], rate: float) -> Iterator[Turn]:
        last = None
        for turn in self._parts(blocks, rate):
            if last and last.name == turn.name and turn.start - last.end <= _MAX_PAUSE_FRAMES / FRAMES_PER_SECOND:
                last = replace(last, end=turn.end, score=max(last.score, turn.score))
                continue
            if last:
                yield last
            last = turn
        if last:
            yield last

    def _parts(self, blocks: Iterable[np.ndarray], rate: float) -> Iterator[Turn]:
        remaining = chunks(blocks, round(_CHUNK_SECONDS * rate))
        held, offset, chunk = np.zeros(0, np.float32), 0, next(remaining, None)
        while chunk is not None:
            samples, chunk = np.concatenate([held, chunk]), next(remaining, None)
            levelled = at_usable_level(samples)
            is_speech = speech_frames([levelled], rate)
            runs, done = self._runs(levelled, rate, is_speech), len(samples)
            if chunk is not None and runs and runs[-1][1] > len(is_speech) - _MAX_PAUSE_FRAMES:
                done = int(runs.pop()[0] * rate / FRAMES_PER_SECOND)  # that turn may go on in the next chunk
            yield from self._decided(levelled, rate, runs, offset / rate)
            held, offset = samples[done:], offset + done

    def _runs(self, samples: np.ndarray, rate: float, is_speech: np.ndarray) -> list[Span]:
        """Those that seem to be of an enrolled speaker."""
        windows = _windows(is_speech)

        def ranked(window: Span) -> dict[str, float] | DellkError:
            padding = max(_MIN_WINDOW_FRAMES - (window[1] - window[0]), 0) // 2
            try:
                return self.rank(self.verifier.embed_window(_cut(samples, rate, window, padding), rate))
            except DellkError as error:
                return error

        rankings = list(ordered_map(ranked, windows, self.threads))
        if is_speech.sum() > 2 * _WINDOW_FRAMES and all(isinstance(found, DellkError) for found in rankings):
            raise rankings[0]  # type: ignore[misc]
        is_llr = self.verifier.calibration or self.verifier.calibrated
        scores = [found if isinstance(found, dict) else {} for found in rankings]
        runs: list[Span] = []
        previous = None
        for (start, end), label in zip(windows, _smoothed(scores, _CHANGE_COST if is_llr else 0), strict=True):
            goes_on = runs and start - runs[-1][1] <= _MAX_PAUSE_FRAMES and start - runs[-1][0] < _MAX_TURN_FRAMES
            if label is not None:
                runs.append((runs.pop()[0] if label == previous and goes_on else start, end))
            previous = label
        return runs

    def _decided(self, samples: np.ndarray, rate: float, runs: list[Span], offset: float) -> Iterator[Turn]:
        def identified(run: Span) -> Identification | None:
            cut = _cut(samples, rate, run)
            has_speech = speech_frames([cut], rate).sum() >= _MIN_WINDOW_FRAMES
            return self.identify(self.verifier.embed_samples(cut, rate)) if has_speech else None

        for (start, end), found in zip(runs, ordered_map(identified, runs, self.threads), strict=True):
            if found is not None and found.threshold is not None and found.ranking[0][1] >= found.threshold:
                first, last = (round(offset + frame / FRAMES_PER_SECOND, 2) for frame in (start, end))
                yield Turn(first, last, found.name, found.ranking[0][1], found.reason)


def _cut(samples: np.ndarray, rate: float, span: Span, padding: int = 0) -> np.ndarray:
    first, last = (int(max(frame, 0) * rate / FRAMES_PER_SECOND) for frame in (span[0] - padding, span[1] + padding))
    return samples[first:last]


def _windows(is_speech: np.ndarray) -> list[Span]:
    """No window spans a pause, as speakers mostly change in one."""
    edges = np.flatnonzero(np.diff(is_speech, prepend=False, append=False)).reshape(-1, 2)
    stretches: list[list[int]] = []
    for start, end in edges.tolist():
        if stretches and start - stretches[-1][1] < _MIN_PAUSE_FRAMES:
            stretches[-1][1] = end
        else:
            stretches.append([start, end])
    windows: list[Span] = []
    for start, end in stretches:
        cuts = np.linspace(start, end, max(round((end - start) / _WINDOW_FRAMES), 1) + 1, dtype=int).tolist()
        windows += itertools.pairwise(cuts)
    return windows


def _smoothed(scores: list[dict[str, float]], change_cost: float) -> list[str | None]:
    """The best path through the windows' scores, by Viterbi's algorithm. None is anybody else, who scores 0."""
    names = [None, *sorted({name for window in scores for name in window})]
    totals, sources = np.zeros(len(names)), []
    for window in scores:
        unlisted = min([0.0, *window.values()])
        leader = int(totals.argmax())
        sources.append(np.where(totals >= totals[leader] - change_cost, np.arange(len(names)), leader))
        totals = np.maximum(totals, totals[leader] - change_cost)
        totals[1:] += [window.get(str(name), unlisted) for name in names[1:]]
    path = [int(totals.argmax())]
    for source in reversed(sources):
        path.append(source[path[-1]])
    return [names[state] for state in path[-2::-1]]
