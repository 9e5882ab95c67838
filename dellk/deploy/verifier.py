"""A trained experiment in use: enrol speakers from samples, and verify samples against them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dellk.deploy import decision
from dellk.deploy.decision import Evidence, Verdict
from dellk.deploy.sound import measure_speech
from dellk.deploy.subsystem import Subsystem
from dellk.errors import DellkError
from dellk.frontend.features import features_of_all, mono
from dellk.frontend.resample import resampled
from dellk.scoring.calibration import Fusion, Quality, quality_measures
from dellk.settings.deploy import SpeechSettings
from dellk.stage import Stage, State

Audio = tuple[np.ndarray, float]  # mono samples and their rate

_UNCALIBRATED_SECONDS = 3.0


def quality_of(speech: np.ndarray) -> Quality:
    return Quality(speech[:, 0].sum(), len(speech), speech[:, 3].mean() if speech.shape[1] > 3 else 1.0)


@dataclass(frozen=True, eq=False)
class Heard:
    """All that a verifier needs of one recording."""

    vectors: list[np.ndarray]  # one for each subsystem
    speech: np.ndarray  # (3,), from `measure_speech`


@dataclass(frozen=True, eq=False)
class Speaker:
    verifier_id: str
    models: list[np.ndarray]  # one row for each subsystem
    speech: np.ndarray | None = None  # (files, 3); version 1 did not keep it


@dataclass(frozen=True, eq=False)
class Verifier:
    id: str  # of its stages, so speakers and galleries outlive an adaptation
    subsystems: list[Subsystem]
    fusion: Fusion
    calibrated: bool  # whether the fusion by itself gives log-likelihood ratios
    evidence: Evidence | None = None
    familiar: bool = False  # it was adapted, or the user says that the audio is like the training data

    @classmethod
    def of(cls, subsystems: Sequence[Subsystem], fusion: Fusion, calibrated: bool = False) -> "Verifier":
        """With its id. A stage that is the same in several subsystems is run and stored once."""
        distinct: dict[tuple[str, str], Stage] = {}
        shared = [
            Subsystem.of([distinct.setdefault((stage.kind, stage.state().fingerprint), stage) for stage in each.stages])
            for each in subsystems
        ]
        return cls(State({"stages": list(distinct)}).fingerprint, shared, fusion, calibrated)

    @property
    def sample_rate(self) -> float:
        return max(subsystem.audio.sample_rate for subsystem in self.subsystems)

    def hear(self, audio: Audio) -> Heard:
        """Audio with no speech is refused."""
        rate = min(self.sample_rate, audio[1])
        blocks = list(resampled([mono(audio[0])], audio[1], rate))
        if not (speech := measure_speech(blocks, rate))[0]:
            raise DellkError("too little speech: none was found; check the channel, or record again")
        stages = list(dict.fromkeys(subsystem.audio for subsystem in self.subsystems))
        heard = dict(zip(stages, features_of_all(stages, blocks, rate), strict=True))
        norms = [np.linalg.norm(heard[stage]) for stage in stages if stage.kind == "network" and stage.gives_vectors]
        speech = np.append(speech, norms[0] if norms else 1.0)
        return Heard([subsystem.represent([heard[subsystem.audio]])[0] for subsystem in self.subsystems], speech)

    def enroll(self, recordings: Sequence[Audio | Heard], speech: SpeechSettings | None = None) -> Speaker:
        """Each recording is one positive example, as each enrolment utterance is in the recipes."""
        if not recordings:
            raise DellkError("give at least one recording to enrol")
        heard = [self.heard(one) for one in recordings]
        measured = np.array([one.speech for one in heard])
        if shortage := self.shortage(measured[:, 0].sum(), speech, enrolling=True):
            raise DellkError(shortage)
        return Speaker(self.id, [models[0] for models in self.models([heard])], measured)

    def verify(
        self,
        speaker: Speaker,
        audio: Audio | Heard,
        threshold: float | None = None,
        speech: SpeechSettings | None = None,
        *,
        false_accepts: float | None = None,
    ) -> Verdict:
        """A `threshold` also states that the audio is familiar. `false_accepts` is a share of impostors."""
        self.check_speaker(speaker)
        decision.check_operating_point(threshold, false_accepts)
        self.require_threshold(threshold, false_accepts)
        test, models = self.heard(audio), [model[None] for model in speaker.models]
        parts = zip(self.subsystems, models, test.vectors, strict=True)
        plain, own = zip(*(subsystem.trial(model, vector) for subsystem, model, vector in parts), strict=True)
        enrolled = np.ones((1, 4)) if speaker.speech is None else speaker.speech
        measures = quality_measures(quality_of(enrolled), quality_of(test.speech[None]))
        system_score = self.fusion(plain, measures)
        fused = system_score if speaker.speech is None else self.fusion(own, measures)
        [(score, threshold, answer, reason)] = self.decisions(
            fused[0], [enrolled], [test.speech], threshold, speech, false_accepts
        )
        return Verdict(score, answer == decision.ACCEPT, threshold, answer, reason, system_score.item())

    def decisions(
        self,
        fused: np.ndarray,
        enrolled: Sequence[np.ndarray],
        tested: Sequence[np.ndarray],
        threshold: float | None = None,
        speech: SpeechSettings | None = None,
        false_accepts: float | None = None,
    ) -> list[tuple[float, float, str, str]]:
        """The score, threshold, decision and reason of each trial, from its fused score and both sides' speech."""
        scores, thresholds = fused, np.full(len(fused), decision.BAYES_THRESHOLD if threshold is None else threshold)
        if evidence := self.evidence:
            sizes = np.array(list(map(decision.sizes_of, enrolled, tested)))
            scores = evidence.calibration.llr(fused, sizes)
            thresholds = evidence.threshold(sizes, false_accepts) if threshold is None else thresholds
        found = []
        for score, own, enrolment, test in zip(scores.tolist(), thresholds.tolist(), enrolled, tested, strict=True):
            doubt = "" if self.familiar or threshold is not None else decision.UNKNOWN_PLACE
            if evidence and score >= own and not evidence.sound.fits(enrolment, test):
                doubt = decision.STRANGE_SOUND
            found.append((score, own, *decision.decide(score, own, self.shortage(test[0], speech), doubt)))
        return found

    def heard(self, audio: Audio | Heard) -> Heard:
        return audio if isinstance(audio, Heard) else self.hear(audio)

    def models(self, enrolments: Sequence[Sequence[Heard]]) -> list[np.ndarray]:
        """(enrolments, width) for each subsystem."""
        return [
            subsystem.enroll([[one.vectors[number] for one in own] for own in enrolments])
            for number, subsystem in enumerate(self.subsystems)
        ]

    def scores(
        self,
        models: list[np.ndarray],
        tests: Sequence[Heard],
        owners: tuple[np.ndarray, np.ndarray] | None = None,
        measures: dict[str, np.ndarray] | None = None,
    ) -> np.ndarray:
        """Fused (models, tests) scores. `owners` numbers the speakers of both, if some share one."""
        of_models, of_tests = owners or (np.arange(len(models[0])), np.arange(len(tests)))

        def normalised(number: int, one: Subsystem) -> np.ndarray:
            batch = one.batch([test.vectors[number] for test in tests])
            raw = one.scorer.score(models[number], batch)
            return one.normalised(raw, one.of_models(models[number], of_models), one.of_tests(batch, of_tests))

        return self.fusion((normalised(*numbered) for numbered in enumerate(self.subsystems)), measures)

    def shortage(self, seconds: float, speech: SpeechSettings | None, enrolling: bool = False) -> str:
        """Why this is too little speech, if it is. Less than the user has asked for is refused."""
        if speech and speech.min_speech:
            if problem := decision.too_little(seconds, speech.min_speech):
                raise DellkError(problem)
            return ""
        needed = self.evidence.calibration.least[0 if enrolling else 2] if self.evidence else _UNCALIBRATED_SECONDS
        return decision.too_little(seconds, needed)

    def check_speaker(self, speaker: Speaker) -> None:
        if speaker.verifier_id != self.id or len(speaker.models) != len(self.subsystems):
            raise DellkError("the speaker was enrolled with another model; enrol again with this one")
        if self.evidence and speaker.speech is None:
            raise DellkError("the speaker's file is too old to say how much speech it is of; enrol again")

    def require_threshold(self, threshold: float | None, false_accepts: float | None) -> None:
        if not self.evidence and false_accepts:
            raise DellkError("the model does not know its impostors' scores; run dellk adapt, or give --threshold")
        if threshold is None and not (self.evidence or self.calibrated):
            raise DellkError("the model has no calibration; run dellk adapt, or give --threshold")
