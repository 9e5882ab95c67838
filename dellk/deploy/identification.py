"""Which of many speakers a file is of, if any."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from dellk.backend.linear import LinearScorer
from dellk.deploy import decision
from dellk.deploy.calibration import Side
from dellk.deploy.sketches import SketchIndex, sketches_of
from dellk.deploy.system import Embedding
from dellk.deploy.verifier import Speaker, Verifier
from dellk.indexing import slices
from dellk.settings.deploy import SpeechSettings

_SHORTLIST = 128  # speakers who get exact scores
_TIE_LLR, _TIE_SCORE = 1.0, 1e-4


@dataclass(frozen=True)
class Identification:
    """It is true only for an accept."""

    name: str | None  # only for an accept
    decision: str  # accept; reject, for none of them; or undecided
    reason: str
    threshold: float | None  # for the best speaker
    ranking: list[tuple[str, float]]  # names and scores, the best first

    def __bool__(self) -> bool:
        return self.decision == decision.ACCEPT


@dataclass(frozen=True, eq=False)
class SpeakerSummary:
    """The little of a speaker that every search needs."""

    measures: np.ndarray  # (files, columns)
    moments: np.ndarray  # (subsystems, 2): the mean and standard deviation of the model's cohort scores
    sketches: list[np.ndarray]

    @classmethod
    def of(cls, verifier: Verifier, speaker: Speaker) -> SpeakerSummary:
        assert speaker.speech is not None
        _, moments = verifier.moments(speaker)
        scorers = [subsystem.scorer for subsystem in verifier.subsystems]
        return cls(speaker.speech, moments[:, 0], sketches_of(scorers, speaker.models))


class Search:
    """Over one state of a gallery. `read` gives some speakers' models, as a matrix for each subsystem."""

    def __init__(
        self,
        verifier: Verifier,
        names: list[str],
        summaries: list[SpeakerSummary],
        read: Callable[[Sequence[str]], list[np.ndarray]],
    ) -> None:
        self.names, self._verifier = names, verifier
        self._read = lru_cache(maxsize=1)(read)  # so a small gallery's models stay in memory
        self._sides = Side.stacked([verifier.side(summary.measures) for summary in summaries])
        self._moments = np.stack([summary.moments for summary in summaries], axis=1)
        scorers = [subsystem.scorer for subsystem in verifier.subsystems if isinstance(subsystem.scorer, LinearScorer)]
        self._indexes = []
        if len(names) > _SHORTLIST and len(scorers) == len(verifier.subsystems):
            models = read(names[:1])
            for number, scorer in enumerate(scorers):
                sketches = np.stack([summary.sketches[number] for summary in summaries])
                self._indexes.append(SketchIndex(scorer, sketches, models[number][0]))

    def __call__(
        self,
        test: Embedding,
        top: int,
        threshold: float | None,
        speech: SpeechSettings | None,
        false_accepts: float | None,
        without: str | None = None,
    ) -> Identification:
        """`without` names a speaker who is left out."""
        verifier = self._verifier
        tested = verifier.side([test.speech])
        rows, scores = self._scores(test, tested, top)
        if without is not None:
            kept = rows != self.names.index(without)
            rows, scores = rows[kept], scores[kept]
        order = np.argsort(-scores, kind="stable")
        best, *others = scores[order[:2]]
        limit = verifier.require_threshold(threshold, false_accepts, len(self.names))
        enrolled = self._sides[rows[order[0]]]
        answer, reason = verifier.decide(best >= limit, enrolled, tested, test, speech, threshold is not None)
        tie = _TIE_LLR if verifier.calibration or verifier.calibrated else _TIE_SCORE
        if not reason and others and others[0] >= max(limit, best - tie):
            answer, reason = decision.UNDECIDED, decision.TIE
        ranking = [(self.names[rows[place]], float(scores[place])) for place in order[:top]]
        return Identification(ranking[0][0] if answer == decision.ACCEPT else None, answer, reason, limit, ranking)

    def _scores(self, test: Embedding, tested: Side, top: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the likeliest speakers, and their exact scores."""
        verifier = self._verifier
        batches = verifier.batches([test])
        _, by_test = verifier.moments(test)

        def ratios(rows: np.ndarray, raw: list[np.ndarray]) -> np.ndarray:
            sides = self._sides[rows[:, None]], tested
            fused = verifier.fused(raw, self._moments.take(rows, axis=1), by_test, *sides)
            return np.ravel(verifier.as_ratios(fused, *sides))

        rows = np.arange(len(self.names))
        if self._indexes:
            rough = [index.scores(vector)[:, None] for index, vector in zip(self._indexes, test.vectors, strict=True)]
            rows = np.argsort(-ratios(rows, rough))[: max(_SHORTLIST, 4 * top)]
        scores = []
        for block in slices(len(rows), _SHORTLIST):
            models = self._read(tuple(self.names[row] for row in rows[block]))
            scores.append(ratios(rows[block], verifier.raw_scores(models, batches)))
        return rows, np.concatenate(scores)
