"""Which of many speakers a file is of, if any."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from dellk.backend.linear import LinearScorer
from dellk.deploy import decision
from dellk.deploy.adaptation import MIN_SPEAKERS
from dellk.deploy.calibration import RATES
from dellk.deploy.measures import quality_of, stacked
from dellk.deploy.sketches import SketchIndex, sketches_of
from dellk.deploy.system import Embedding
from dellk.deploy.verifier import Speaker, Verifier
from dellk.indexing import slices
from dellk.scoring.calibration import Quality, quality_measures
from dellk.settings.deploy import FALSE_ACCEPTS, SpeechSettings

_PEERS = 64  # speakers whose exact scores show what impostors score on each file; their models stay in memory
_SHORTLIST = 64
_SMALL_SAMPLE = 8  # widens the spread of n scores by this over n, as Student's t would
_MAX_HIGH_PEERS = 0.25  # the fraction that may score where the calibration expects a twentieth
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

    measures: np.ndarray  # (files, COLUMNS)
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
        self.names, self._verifier, self._read = names, verifier, read
        self._measures = [summary.measures for summary in summaries]
        self._quality = stacked([quality_of(measures) for measures in self._measures])
        self._moments = np.stack([summary.moments for summary in summaries], axis=1)
        self._peers = np.unique(np.linspace(0, len(names) - 1, _PEERS).round().astype(int))
        self._peer_models = read([names[row] for row in self._peers])
        scorers = [subsystem.scorer for subsystem in verifier.subsystems if isinstance(subsystem.scorer, LinearScorer)]
        self._indexes = []
        if len(names) > _PEERS + _SHORTLIST and len(scorers) == len(verifier.subsystems):
            for number, scorer in enumerate(scorers):
                sketches = np.stack([summary.sketches[number] for summary in summaries])
                self._indexes.append(SketchIndex(scorer, sketches, self._peer_models[number][0]))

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
        rows, scores = self.scores(test, top)
        if without is not None:
            kept = rows != self.names.index(without)
            rows, scores = rows[kept], scores[kept]
        order = np.argsort(-scores, kind="stable")
        best, vouched = order[0], threshold is not None
        is_crowd = len(self.names) - (without is not None) >= MIN_SPEAKERS
        if not is_crowd:
            verifier.require_threshold(threshold, false_accepts)
        rate, by_peers = (false_accepts or FALSE_ACCEPTS) / len(self.names), None
        if threshold is None:
            threshold = self._calibrated_threshold(rows[best], test, rate)
            if is_crowd:
                is_peer = np.isin(rows, self._peers) & (rows != rows[best])
                by_peers = _peers_threshold(scores[is_peer], rate)
                if not self._is_as_calibrated(rows[is_peer], scores[is_peer], test):
                    threshold = max(threshold, by_peers)

        enrolled = self._measures[rows[best]]
        doubt = verifier.doubt(scores[best] - threshold, enrolled, test, vouched)
        if by_peers is not None and scores[best] >= by_peers:
            doubt = ""
        tie = _TIE_LLR if verifier.calibration or verifier.calibrated else _TIE_SCORE
        if len(order) > 1 and scores[order[1]] >= max(threshold, scores[best] - tie):
            doubt = decision.TIE
        answer, reason = decision.decide(scores[best], threshold, verifier.fault(enrolled, test, speech), doubt)
        ranking = [(self.names[rows[place]], float(scores[place])) for place in order[:top]]
        return Identification(ranking[0][0] if answer == decision.ACCEPT else None, answer, reason, threshold, ranking)

    def scores(self, test: Embedding, top: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the peers and of the likeliest other speakers, and their exact scores."""
        verifier = self._verifier
        batches = verifier.batches([test])
        _, by_test = verifier.moments(test)

        def calibrated(rows: np.ndarray, raw: list[np.ndarray]) -> np.ndarray:
            sides = self._sides(rows[:, None], test)
            fused = verifier.fused(raw, self._moments.take(rows, axis=1), by_test, quality_measures(*sides))
            return np.ravel(verifier.calibration.llr(fused, *sides) if verifier.calibration else fused)

        rest = np.arange(len(self.names))
        if self._indexes:
            rough = [index.scores(vector)[:, None] for index, vector in zip(self._indexes, test.vectors, strict=True)]
            rest = np.argsort(-calibrated(rest, rough))[: max(_SHORTLIST, 4 * top)]
        rest = np.setdiff1d(rest, self._peers)
        scores = [calibrated(self._peers, verifier.raw_scores(self._peer_models, batches))]
        for part in slices(len(rest), _SHORTLIST):
            block = rest[part]
            models = self._read([self.names[row] for row in block])
            scores.append(calibrated(block, verifier.raw_scores(models, batches)))
        return np.concatenate([self._peers, rest]), np.concatenate(scores)

    def _sides(self, rows: np.ndarray, test: Embedding) -> tuple[Quality, Quality]:
        enrolled = Quality(*(np.asarray(values)[rows] for values in vars(self._quality).values()))
        return enrolled, quality_of(test.speech[None])

    def _calibrated_threshold(self, row: np.ndarray, test: Embedding, rate: float) -> float:
        if calibration := self._verifier.calibration:
            return calibration.threshold(*self._sides(row, test), rate).item()
        return decision.BAYES_THRESHOLD + float(np.log(len(self.names))) if self._verifier.calibrated else -np.inf

    def _is_as_calibrated(self, peers: np.ndarray, scores: np.ndarray, test: Embedding) -> bool:
        """If so, the calibration's threshold is the better one, as it rests on far more trials."""
        calibration = self._verifier.calibration
        if not (calibration and self._verifier.familiar):
            return False
        return bool(np.mean(scores > calibration.impostor_llr(*self._sides(peers, test), RATES[0])) <= _MAX_HIGH_PEERS)


def _peers_threshold(peers: np.ndarray, rate: float) -> float:
    """All speakers but the best are impostors to this very file. Only their upper half shows the upper tail."""
    centre = np.median(peers)
    spread = np.sqrt(2 * np.mean(np.maximum(peers - centre, 0) ** 2)) * (1 + _SMALL_SAMPLE / len(peers))
    return float(centre - spread * NormalDist().inv_cdf(rate))
