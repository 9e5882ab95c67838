"""A trained experiment in use: enrol speakers from samples, and verify samples against them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dellk.errors import DellkError
from dellk.frontend.features import features_of_all, mono, speech_seconds
from dellk.frontend.resample import resampled
from dellk.scoring.calibration import Fusion
from dellk.scoring.curve import bayes_threshold
from dellk.settings.deploy import SpeechSettings
from dellk.settings.scoring import CostSettings
from dellk.system.subsystem import Subsystem

Audio = tuple[np.ndarray, float]  # mono samples and their rate


@dataclass(frozen=True, eq=False)
class Speaker:
    verifier_id: str
    models: list[np.ndarray]  # one row for each subsystem


@dataclass(frozen=True)
class Verdict:
    score: float  # a natural log-likelihood ratio, if the verifier is calibrated
    accepted: bool
    threshold: float


@dataclass(frozen=True, eq=False)
class Verifier:
    id: str
    subsystems: list[Subsystem]
    fusion: Fusion
    calibrated: bool

    @property
    def sample_rate(self) -> float:
        return max(subsystem.audio.sample_rate for subsystem in self.subsystems)

    def enroll(self, recordings: Sequence[Audio], speech: SpeechSettings | None = None) -> Speaker:
        """Each recording is one positive example, as each enrolment utterance is in the recipes."""
        if not recordings:
            raise DellkError("give at least one recording to enrol")
        return self.enroll_vectors([self.vectors(audio, speech) for audio in recordings])

    def enroll_vectors(self, recordings: Sequence[list[np.ndarray]]) -> Speaker:
        pairs = zip(self.subsystems, zip(*recordings, strict=True), strict=True)
        return Speaker(self.id, [subsystem.scorer.enroll([own])[0] for subsystem, own in pairs])

    def verify(
        self, speaker: Speaker, audio: Audio, threshold: float | None = None, speech: SpeechSettings | None = None
    ) -> Verdict:
        """Unless given, the threshold is the one that costs least at the default operating point."""
        if speaker.verifier_id != self.id or len(speaker.models) != len(self.subsystems):
            raise DellkError("the speaker was enrolled with another model; enrol again with this one")
        if threshold is None and not self.calibrated:
            raise DellkError("the model has no calibration, so give --threshold, or export it with --calibration")
        threshold = bayes_threshold(CostSettings().operating_points[0]) if threshold is None else threshold
        parts = zip(self.subsystems, speaker.models, self.vectors(audio, speech), strict=True)
        fused = self.fusion(subsystem.score(model[None], test[None]) for subsystem, model, test in parts).item()
        return Verdict(fused, fused >= threshold, threshold)

    def vectors(self, audio: Audio, speech: SpeechSettings | None = None) -> list[np.ndarray]:
        """One for each subsystem. Audio with too little speech is refused."""
        rate = min(self.sample_rate, audio[1])
        blocks = list(resampled([mono(audio[0])], audio[1], rate))
        seconds, needed = speech_seconds(blocks, rate), (speech or SpeechSettings()).min_speech
        if seconds < needed:
            raise DellkError(f"too little speech: {seconds:.1f} s, where {needed:g} s are needed; record more")
        stages = list(dict.fromkeys(subsystem.audio for subsystem in self.subsystems))
        heard = dict(zip(stages, features_of_all(stages, blocks, rate), strict=True))
        return [subsystem.represent([heard[subsystem.audio]])[0] for subsystem in self.subsystems]
