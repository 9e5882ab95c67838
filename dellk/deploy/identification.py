"""Which of many speakers a file is of, if any."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter

import numpy as np

from dellk.backend.linear import LinearScorer
from dellk.deploy import decision
from dellk.deploy.calibration import Side
from dellk.deploy.sketches import SketchIndex
from dellk.deploy.system import Embedding
from dellk.deploy.verifier import Verifier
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


class Search:
    """Over one state of a gallery. `read` gives some speakers' models, as a matrix for each subsystem."""

    def __init__(
        self,
        verifier: Verifier,
        names: list[str],
        summaries: Collection[SpeakerSummary],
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
        without: str = "",
    ) -> Identification:
        """`without` names a speaker who is left out."""
        verifier = self._verifier
        tested = verifier.side([test.speech])
        scores = self._scores(test, tested, top)
        scores.pop(without, None)
        ranking = sorted(scores.items(), key=itemgetter(1), reverse=True)
        name, best = ranking[0]
        limit = verifier.require_threshold(threshold, false_accepts, len(self.names))
        enrolled = self._sides[self.names.index(name)]
        answer, reason = verifier.decide(best >= limit, enrolled, tested, test, speech, threshold is not None)
        tie = _TIE_LLR if verifier.calibration or verifier.calibrated else _TIE_SCORE
        if not reason and any(score >= max(limit, best - tie) for _, score in ranking[1:2]):
            answer, reason = decision.UNDECIDED, decision.TIE
        return Identification(name if answer == decision.ACCEPT else None, answer, reason, limit, ranking[:top])

    def _scores(self, test: Embedding, tested: Side, top: int) -> dict[str, float]:
        """The exact scores of the likeliest speakers."""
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
        scores: dict[str, float] = {}
        for block in slices(len(rows), _SHORTLIST):
            names = tuple(self.names[row] for row in rows[block])
            exact = ratios(rows[block], verifier.raw_scores(self._read(names), batches))
            scores.update(zip(names, exact.tolist(), strict=True))
        return scores
