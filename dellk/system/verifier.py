"""A trained experiment in use: enrol speakers from samples, and verify samples against them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dellk.backend.svm import Background, Enrolment, GramSolver
from dellk.backend.linear import score
from dellk.errors import DellkError
from dellk.extractors.supervectors import FeatureMap
from dellk.frontend.features import FrontEnd, features_of_all, mono
from dellk.frontend.finish import speech_frames
from dellk.frontend.resample import resampled
from dellk.gmm.model import Ubm
from dellk.gmm.posteriors import utterance_statistics
from dellk.scoring.calibration import Fusion
from dellk.scoring.curve import bayes_threshold
from dellk.scoring.normalise import t_norm
from dellk.settings.backend import SvmSettings
from dellk.settings.deploy import SpeechSettings
from dellk.settings.extractors import KernelSettings
from dellk.settings.scoring import CostSettings

Audio = tuple[np.ndarray, float]  # mono samples and their rate


@dataclass(frozen=True, eq=False)
class Subsystem:
    """One front end with its UBM, kernel, NAP, background and T-norm cohort."""

    front_end: FrontEnd
    ubm: Ubm
    kernel: KernelSettings
    nap: np.ndarray
    background: np.ndarray | None  # only enrolling needs it
    cohort_models: np.ndarray
    svm: SvmSettings

    @cached_property
    def solver(self) -> GramSolver:
        if self.background is None:
            raise DellkError("this model was loaded for verifying only; load it again to enrol")
        return GramSolver(Background(self.background, self.nap), self.svm)

    def vector(self, frames: np.ndarray) -> np.ndarray:
        statistics = utterance_statistics(self.ubm, [frames], first_order=self.kernel.kernel == "gsv")
        return FeatureMap(self.kernel, self.ubm)(np.stack(statistics))[0]

    def normalised_score(self, model: np.ndarray, vector: np.ndarray) -> np.ndarray:
        return t_norm(score(model[None], vector[None]), score(self.cohort_models, vector[None]))


@dataclass(frozen=True, eq=False)
class Speaker:
    verifier_id: str
    models: list[np.ndarray]  # [w, b] for each subsystem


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

    def enroll(self, recordings: Sequence[Audio], speech: SpeechSettings | None = None) -> Speaker:
        """Each recording is one positive example, as each enrolment utterance is in the recipes."""
        if not recordings:
            raise DellkError("give at least one recording to enrol")
        return self.enroll_vectors([self.vectors(audio, speech) for audio in recordings])

    def enroll_vectors(self, recordings: Sequence[list[np.ndarray]]) -> Speaker:
        pairs = zip(self.subsystems, zip(*recordings, strict=True), strict=True)
        return Speaker(self.id, [subsystem.solver.train([Enrolment(own)])[0] for subsystem, own in pairs])

    def verify(
        self, speaker: Speaker, audio: Audio, threshold: float | None = None, speech: SpeechSettings | None = None
    ) -> Verdict:
        """Unless given, the threshold is the one that costs least at the default operating point."""
        if speaker.verifier_id != self.id:
            raise DellkError("the speaker was enrolled with another model; enrol again with this one")
        if threshold is None and not self.calibrated:
            raise DellkError("the model has no calibration, so give --threshold, or export it with --calibration")
        threshold = bayes_threshold(CostSettings().operating_points[0]) if threshold is None else threshold
        parts = zip(self.subsystems, speaker.models, self.vectors(audio, speech), strict=True)
        fused = self.fusion(subsystem.normalised_score(model, vector) for subsystem, model, vector in parts).item()
        return Verdict(fused, fused >= threshold, threshold)

    def vectors(self, audio: Audio, speech: SpeechSettings | None = None) -> list[np.ndarray]:
        """One for each subsystem. Audio with too little speech is refused."""
        front_ends, needed = (
            [subsystem.front_end for subsystem in self.subsystems],
            (speech or SpeechSettings()).min_speech,
        )
        mfcc = max((front_end.mfcc for front_end in front_ends), key=lambda one: one.settings.sample_frequency)
        blocks = list(resampled([mono(audio[0])], audio[1], rate := mfcc.settings.sample_frequency))
        long_enough = sum(map(len, blocks)) >= mfcc.length
        seconds = speech_frames(mfcc(blocks)[1]) * mfcc.shift / rate if long_enough else 0
        if seconds < needed:
            raise DellkError(f"too little speech: {seconds:.1f} s, where {needed:g} s are needed; record more")
        pairs = zip(self.subsystems, features_of_all(front_ends, blocks, rate), strict=True)
        return [subsystem.vector(frames) for subsystem, frames in pairs]
