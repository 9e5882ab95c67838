"""A trained system in use: it checks audio, enrols speakers, and decides trials."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from dellk.deploy import decision, voices
from dellk.deploy.audio import FRAMES_PER_SECOND, Audio, excerpt, name_of, opened, speech_samples
from dellk.deploy.decision import Verdict
from dellk.deploy.measures import SECONDS, acoustics, bare_measures, clipping, is_clipped, quality_of
from dellk.deploy.subsystem import Subsystem
from dellk.deploy.system import Embedding, System
from dellk.errors import DellkError
from dellk.extractors.network import Network
from dellk.frontend.audio import Audio as Blocks
from dellk.frontend.audio import SharedAudio
from dellk.frontend.features import speech_frames
from dellk.scoring.calibration import Fusion, quality_measures
from dellk.settings.deploy import FALSE_ACCEPTS, SpeechSettings
from dellk.stage import Stage, State

_MIN_SECONDS, _MIN_UNCALIBRATED_SECONDS = 1.0, 3.0


@dataclass(frozen=True, eq=False)
class Speaker:
    verifier_id: str
    models: list[np.ndarray]  # one row for each subsystem
    speech: np.ndarray | None = None  # (files, COLUMNS); version 1 did not keep it


# Scoring a side against the cohorts costs far more than the trial, so it is done once for as long as the side lives.
_cohort_moments: WeakKeyDictionary[Speaker | Embedding, tuple[list[Subsystem], np.ndarray]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Verifier(System):
    familiar: bool = False  # it was adapted or needs no adapting, or the user says that the audio is in-domain

    @classmethod
    def of(cls, subsystems: Sequence[Subsystem], fusion: Fusion, calibrated: bool = False) -> Verifier:
        """With its id. A stage that is the same in several subsystems is run and stored once."""
        distinct: dict[tuple[str, str], Stage] = {}

        def shared(stage: Stage) -> Stage:
            fingerprint = stage.fingerprint if isinstance(stage, Network) else stage.state().fingerprint
            return distinct.setdefault((stage.kind, fingerprint), stage)

        chains = [Subsystem.of([shared(stage) for stage in subsystem.stages]) for subsystem in subsystems]
        return cls(State({"stages": list(distinct)}).fingerprint, chains, fusion, calibrated)

    def embed(self, audio: Audio | Embedding, channel: int | None = None) -> Embedding:
        """The costly part, whose result stands for the audio in every other call. Audio with no speech is refused."""
        if isinstance(audio, Embedding):
            return audio
        with opened(audio, self.sample_rate, channel) as (blocks, rate):
            embedding = replace(self.embed_samples(excerpt(blocks, rate), rate, True), source=name_of(audio))
        self.moments(embedding)  # these are costly too
        return embedding

    def embed_all(self, recordings: Sequence[Audio | Embedding]) -> list[Embedding]:
        if isinstance(recordings, str | bytes | os.PathLike) or not len(recordings):
            raise DellkError("give a list of one or more files to enrol")
        return [self.embed(audio) for audio in recordings]

    def embed_samples(self, samples: np.ndarray, rate: float, count_voices: bool = False) -> Embedding:
        shared = SharedAudio(Blocks([samples], rate))
        is_speech = speech_frames(shared, rate)
        if not is_speech.any():
            raise DellkError("there is too little speech: none was found; check the channel, or record again")
        vectors, norm = self._vectors(shared, rate)
        full_band = np.concatenate(list(shared.at_rate(self.sample_rate, False)))
        speech = speech_samples(full_band, self.sample_rate, is_speech)
        seconds = is_speech.sum() / FRAMES_PER_SECOND
        measures = np.append([seconds, norm, clipping(speech)], acoustics(full_band, self.sample_rate, is_speech))
        return Embedding(vectors, measures, count_voices and voices.has_several(self, speech))

    def enroll(
        self, recordings: Sequence[Audio | Embedding], speech: SpeechSettings | None = None, *, trust: bool = False
    ) -> Speaker:
        """Each file is one example, as in the recipes. With `trust`, the files are not checked to be of one voice."""
        embeddings = self.embed_all(recordings)
        measures = np.array([embedding.speech for embedding in embeddings])
        if shortage := self.shortage(measures[:, SECONDS].sum(), speech):
            raise DellkError(shortage)
        if not trust:
            voices.require_one(self, embeddings)
        return Speaker(self.id, [models[0] for models in self.models([embeddings])], measures)

    def verify(
        self,
        speaker: Speaker,
        audio: Audio | Embedding,
        threshold: float | None = None,
        speech: SpeechSettings | None = None,
        *,
        false_accepts: float | None = None,
    ) -> Verdict:
        """A `threshold` also states that the audio is in-domain. `false_accepts` is a rate, such as 0.01."""
        if speaker.verifier_id != self.id or len(speaker.models) != len(self.subsystems):
            raise DellkError("the speaker was enrolled with another model; enrol again with this one")
        if speaker.speech is None and (self.calibration or self.fusion.quality):
            raise DellkError("the speaker's file is too old to say how much speech it was made from; enrol again")
        self.require_threshold(threshold, false_accepts)
        test = self.embed(audio)
        enrolled = bare_measures(1.0)[None] if speaker.speech is None else speaker.speech
        sides = quality_of(enrolled), quality_of(test.speech[None])

        raw = self.raw_scores([model[None] for model in speaker.models], self.batches([test]))
        by_model, model_without_self = self.moments(speaker)
        by_test, test_without_self = self.moments(test)
        measures = quality_measures(*sides)
        plain = self.fused(raw, by_model, by_test, measures)
        without_self = self.fused(raw, model_without_self, test_without_self, measures)
        system_score = self.fusion.floored(plain)
        score = plain if speaker.speech is None else without_self
        limit = decision.BAYES_THRESHOLD
        if self.calibration:
            score = self.calibration.llr(score, *sides)
            limit = self.calibration.threshold(*sides, false_accepts or FALSE_ACCEPTS).item()
        limit = limit if threshold is None else threshold
        doubt = self.doubt(score.item() - limit, enrolled, test, threshold is not None)
        answer, reason = decision.decide(score.item(), limit, self.fault(enrolled, test, speech), doubt)
        return Verdict(score.item(), answer == decision.ACCEPT, limit, answer, reason, system_score.item())

    def compare(
        self,
        first: Audio | Embedding,
        second: Audio | Embedding,
        threshold: float | None = None,
        speech: SpeechSettings | None = None,
        *,
        false_accepts: float | None = None,
    ) -> Verdict:
        """Enrol the first, and verify the second."""
        return self.verify(self.enroll([first], speech), second, threshold, speech, false_accepts=false_accepts)

    def fault(self, enrolled: np.ndarray, test: Embedding, speech: SpeechSettings | None) -> str:
        """Why no decision can rest on this audio, if there is a reason."""
        if shortage := self.shortage(test.speech[SECONDS], speech):
            return shortage
        for side, measures in (("the audio", test.speech[None]), ("the enrolment", enrolled)):
            if is_clipped(measures):
                return f"{side} {decision.CLIPPED}"
        return decision.SEVERAL_VOICES if test.several_voices else ""

    def doubt(self, lead: float, enrolled: np.ndarray, test: Embedding, vouched: bool) -> str:
        """Why a score that is `lead` above the threshold might be an impostor's, if there is a reason."""
        if not (self.familiar or vouched):
            return decision.NOT_ADAPTED
        is_close = self.calibration and 0 <= lead < self.calibration.margin(enrolled, test.speech[None])
        return decision.OUT_OF_DOMAIN if is_close else ""

    def shortage(self, seconds: float, speech: SpeechSettings | None) -> str:
        """Why this is too little speech, if it is. Less than the user has asked for is refused."""
        if speech and speech.min_speech:
            if problem := decision.too_little(seconds, speech.min_speech):
                raise DellkError(problem)
            return ""
        return decision.too_little(seconds, _MIN_SECONDS if self.calibration else _MIN_UNCALIBRATED_SECONDS)

    def require_threshold(self, threshold: float | None, false_accepts: float | None) -> None:
        decision.check_operating_point(threshold, false_accepts)
        if not self.calibration and false_accepts:
            raise DellkError("the model does not know its impostors' scores; run dellk adapt, or give --threshold")
        if threshold is None and not (self.calibration or self.calibrated):
            raise DellkError("the model has no calibration; run dellk adapt, or give --threshold")

    def moments(self, side: Speaker | Embedding) -> np.ndarray:
        """The `cohort_moments` of one side."""
        owner, moments = _cohort_moments.get(side, (None, np.zeros(0)))
        if owner is not self.subsystems:
            rows = [model[None] for model in side.models] if isinstance(side, Speaker) else self.batches([side])
            moments = self.cohort_moments(rows, np.zeros(1, int), are_models=isinstance(side, Speaker))
            _cohort_moments[side] = self.subsystems, moments
        return moments
