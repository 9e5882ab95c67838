"""Which of many speakers a recording is of, if any."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dellk.backend.linear import LinearScorer
from dellk.deploy import decision
from dellk.deploy.adaptation import FEWEST_SPEAKERS
from dellk.deploy.screening import Screen, sketches_of
from dellk.deploy.sound import Sound
from dellk.deploy.verifier import Heard, Speaker, Verifier
from dellk.scoring.normalise import CohortMoments
from dellk.scoring.trial_calibration import tail_point
from dellk.settings.deploy import FALSE_ACCEPTS, SpeechSettings

_PEERS = 64  # speakers whose exact scores show what impostors score here; their models stay in memory
_SHORTLIST = 64
_USUAL_TAIL = [1.8, 0.55]  # a little heavier than a Gaussian's
_NOTICED_SHIFT = 0.5  # deviations
_DOUBT = 5  # widens the spread of n scores by this over n, as Student's t would
_ALONE = np.zeros(1, int)


@dataclass(frozen=True)
class Identification:
    name: str | None  # only for an accept
    decision: str  # accept; reject, for none of them; or undecided
    reason: str
    threshold: float | None  # for the best speaker
    ranking: list[tuple[str, float]]  # names and scores, the best first


@dataclass(frozen=True, eq=False)
class Entry:
    """The little of a speaker that is needed for every search."""

    speech: np.ndarray  # (files, 3)
    moments: np.ndarray  # (subsystems, 2): the mean and deviation of the model's cohort scores
    sketches: list[np.ndarray]

    @classmethod
    def of(cls, verifier: Verifier, speaker: Speaker) -> "Entry":
        assert speaker.speech is not None
        pairs = zip(verifier.subsystems, speaker.models, strict=True)
        found = (subsystem.of_models(model[None], _ALONE) for subsystem, model in pairs)
        moments = np.array([(one.means[0], one.deviations[0]) if one else (0.0, 1.0) for one in found])
        scorers = [subsystem.scorer for subsystem in verifier.subsystems]
        return cls(speaker.speech, moments, sketches_of(scorers, speaker.models))


class Search:
    """Over one state of a gallery. `read` gives some speakers' models, as a matrix for each subsystem."""

    def __init__(
        self,
        verifier: Verifier,
        names: list[str],
        entries: list[Entry],
        read: Callable[[Sequence[str]], list[np.ndarray]],
    ) -> None:
        self._verifier, self._names, self._read = verifier, names, read
        self._speech = [entry.speech for entry in entries]
        self._sizes = np.array([decision.sizes_of(speech, np.zeros(3)) for speech in self._speech])
        self._moments = np.array([entry.moments for entry in entries])
        self._sound = Sound.of(np.concatenate(self._speech))
        self._peers = np.unique(np.linspace(0, len(names) - 1, _PEERS).round().astype(int))
        self._peer_models = read([names[row] for row in self._peers])
        scorers = [one.scorer for one in verifier.subsystems if isinstance(one.scorer, LinearScorer)]
        self._screens = []
        if len(names) > _PEERS + _SHORTLIST and len(scorers) == len(verifier.subsystems):
            self._screens = [
                Screen(scorer, np.stack([entry.sketches[number] for entry in entries]), self._peer_models[number][0])
                for number, scorer in enumerate(scorers)
            ]

    def __call__(
        self, test: Heard, top: int, threshold: float | None, speech: SpeechSettings | None, false_accepts: float | None
    ) -> Identification:
        verifier, evidence = self._verifier, self._verifier.evidence
        is_crowd = len(self._names) >= FEWEST_SPEAKERS
        if not is_crowd:
            verifier.require_threshold(threshold, false_accepts)
        sizes = self._sizes.copy()
        sizes[:, 2] = test.speech[0]
        rows, fused = self._candidates(test, sizes, top)
        scores = evidence.calibration.llr(fused, sizes[rows]) if evidence else fused
        order = np.argsort(-scores, kind="stable")[:top]
        best = rows[order[0]]
        doubt = "" if verifier.familiar or is_crowd or threshold is not None else decision.UNKNOWN_PLACE
        sounds = [evidence.sound] if evidence else []
        sounds += [self._sound] if is_crowd and threshold is None else []
        is_known = verifier.familiar and bool(evidence and evidence.sound.fits(self._speech[best], test.speech))
        if sounds and not any(sound.fits(self._speech[best], test.speech) for sound in sounds):
            doubt = decision.STRANGE_SOUND
        if threshold is None:
            threshold = self._calibrated_threshold(sizes[best], false_accepts)
            if is_crowd:
                others = np.flatnonzero(self._peers != best)  # the peers come first
                rate = (false_accepts or FALSE_ACCEPTS) / len(self._names)
                by_peers = self._peers_threshold(fused[others], sizes[rows[others]], sizes[best], rate, is_known)
                threshold = max(threshold, by_peers)
        shortage = verifier.shortage(test.speech[0], speech)
        answer, reason = decision.decide(scores[order[0]], threshold, shortage, doubt)
        ranking = [(self._names[rows[place]], float(scores[place])) for place in order]
        return Identification(ranking[0][0] if answer == decision.ACCEPT else None, answer, reason, threshold, ranking)

    def _candidates(self, test: Heard, sizes: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
        """The peers and the likeliest of the others, with their exact fused scores."""
        subsystems, evidence = self._verifier.subsystems, self._verifier.evidence
        batches = [one.batch([vector]) for one, vector in zip(subsystems, test.vectors, strict=True)]
        by_test = [one.of_tests(batch, _ALONE) for one, batch in zip(subsystems, batches, strict=True)]

        def fused(rows: np.ndarray, raw: list[np.ndarray]) -> np.ndarray:
            parts = []
            for number, one in enumerate(subsystems):
                has_impostors = one.normaliser and one.normaliser.impostors is not None
                by_model = CohortMoments(*self._moments[rows, number].T) if has_impostors else None
                parts.append(one.normalised(raw[number].reshape(-1, 1), by_model, by_test[number])[:, 0])
            return self._verifier.fusion(parts)

        def exact(rows: np.ndarray, models: list[np.ndarray]) -> np.ndarray:
            return fused(rows, [one.scorer.score(*own) for one, *own in zip(subsystems, models, batches, strict=True)])

        rest = np.arange(len(self._names))
        if self._screens:
            rough = fused(rest, [screen.scores(own) for screen, own in zip(self._screens, test.vectors, strict=True)])
            rough = evidence.calibration.llr(rough, sizes) if evidence else rough
            rest = np.argsort(-rough)[: max(_SHORTLIST, 4 * top)]
        rest = np.setdiff1d(rest, self._peers)
        blocks = [rest[start : start + _SHORTLIST] for start in range(0, len(rest), _SHORTLIST)]
        scores = [exact(block, self._read([self._names[row] for row in block])) for block in blocks]
        return np.concatenate([self._peers, rest]), np.concatenate([exact(self._peers, self._peer_models), *scores])

    def _calibrated_threshold(self, sizes: np.ndarray, false_accepts: float | None) -> float:
        if evidence := self._verifier.evidence:
            return evidence.threshold(sizes, false_accepts, len(self._names)).item()
        return decision.BAYES_THRESHOLD + float(np.log(len(self._names))) if self._verifier.calibrated else -np.inf

    def _peers_threshold(
        self, scores: np.ndarray, sizes: np.ndarray, best_sizes: np.ndarray, rate: float, is_known: bool
    ) -> float:
        """All speakers but the best are impostors to this recording, in this very place."""
        calibration = self._verifier.evidence.calibration if self._verifier.evidence else None
        values = calibration.standardised(scores, sizes) if calibration else scores
        centre = np.median(values)
        spread = np.sqrt(2 * np.mean(np.maximum(values - centre, 0) ** 2))  # low scores say nothing of the high ones
        if is_known and centre + spread < 1 + _NOTICED_SHIFT:  # then the calibration rests on far more trials
            return -np.inf
        point = float(centre + spread * (1 + _DOUBT / len(values)) * tail_point(_USUAL_TAIL, rate))
        return calibration.llr_of_standardised(point, best_sizes).item() if calibration else point
