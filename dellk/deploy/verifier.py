"""A trained system in use: it checks audio, enrols speakers, and decides trials."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from dellk.deploy import decision, voices
from dellk.deploy.audio import FRAMES_PER_SECOND, Audio, excerpt, name_of, near_speech, opened, speech_samples
from dellk.deploy.calibration import Side
from dellk.deploy.decision import Verdict
from dellk.deploy.measures import ACOUSTICS, CLIPPING, SECONDS, acoustics, clipping, stacked
from dellk.deploy.subsystem import Subsystem
from dellk.deploy.system import Embedding, System
from dellk.errors import DellkError
from dellk.extractors.network import Network
from dellk.frontend.audio import Audio as Blocks
from dellk.frontend.audio import SharedAudio
from dellk.frontend.features import speech_frames
from dellk.scoring.calibration import Fusion
from dellk.settings.deploy import FALSE_ACCEPTS, SpeechSettings
from dellk.stage import Stage, State

MIN_SECONDS, _MIN_UNCALIBRATED_SECONDS = 1.0, 3.0
_MARGIN_FRAMES = 20  # on each side of speech, which count as part of it
_MIN_SPOKEN = 0.8  # of audio that a network takes as it is; short pauses do no harm, and a second pass costs time


@dataclass(frozen=True, eq=False)
class Speaker:
    verifier_id: str
    models: list[np.ndarray]  # one row for each subsystem
    speech: np.ndarray | None = None  # each file's measures; version 1 did not keep them
    whole: Speaker | None = None  # as the recipes enrol the files, if much of them is not speech


def digest(embedding: Embedding) -> bytes:
    """What tells one file from another."""
    vectors = (embedding.whole or embedding).vectors
    return hashlib.sha256(b"".join(vector.astype("<f4").tobytes() for vector in vectors)).digest()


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
            if audio.verifier_id not in ("", self.id):
                raise DellkError("the embedding is another model's; embed the audio with this one")
            return audio
        with opened(audio, self.sample_rate, channel) as (blocks, rate):
            embedding = replace(self.embed_samples(excerpt(blocks, rate), rate, True), source=name_of(audio))
        self.moments(embedding)  # these are costly too
        return embedding

    def embed_all(self, recordings: Sequence[Audio | Embedding]) -> list[Embedding]:
        if not recordings:
            raise DellkError("give a list of one or more files to enrol")
        return [self.embed(audio) for audio in recordings]

    def embed_samples(self, samples: np.ndarray, rate: float, is_file: bool = False) -> Embedding:
        """With every measure that a decision needs. A file is also searched for a second voice, and embedded whole."""
        shared = SharedAudio(Blocks([samples], rate))
        is_speech = speech_frames(shared, rate)
        if not is_speech.any():
            raise DellkError("there is too little speech: none was found; check the channel, or record again")
        seconds = is_speech.sum() / FRAMES_PER_SECOND
        is_near = near_speech(is_speech, _MARGIN_FRAMES)
        is_cut = self.network and is_near.mean() < _MIN_SPOKEN  # a front end leaves out the rest by itself
        embedding = self._embedded([speech_samples(samples, rate, is_near)] if is_cut else shared, rate, seconds)

        full_band = np.concatenate(list(shared.at_rate(self.sample_rate, False)))
        speech = speech_samples(full_band, self.sample_rate, is_speech)
        embedding.speech[CLIPPING] = clipping(speech)
        embedding.speech[ACOUSTICS] = acoustics(full_band, self.sample_rate, is_speech)
        if not is_file:
            return embedding
        whole = self._embedded(shared, rate, seconds) if is_cut else None
        return replace(embedding, several_voices=voices.has_several(self, speech), whole=whole)

    def enroll(
        self, recordings: Sequence[Audio | Embedding], speech: SpeechSettings | None = None, *, trust: bool = False
    ) -> Speaker:
        """Each file is one example, and counts once. With `trust`, the files are not checked to be of one voice."""
        embeddings = list({digest(embedding): embedding for embedding in self.embed_all(recordings)}.values())
        if shortage := self.shortage(sum(embedding.speech[SECONDS] for embedding in embeddings), speech):
            raise DellkError(shortage)
        if not trust:
            voices.require_one(self, embeddings)
        wholes = [embedding.whole or embedding for embedding in embeddings]
        return self._speaker(embeddings, None if wholes == embeddings else self._speaker(wholes))

    def _speaker(self, embeddings: list[Embedding], whole: Speaker | None = None) -> Speaker:
        measures = stacked([embedding.speech for embedding in embeddings])
        return Speaker(self.id, [models[0] for models in self.models([embeddings])], measures, whole)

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
        limit = self.require_threshold(threshold, false_accepts)
        test = self.embed(audio)
        score, system_score, enrolled, tested = self._score(speaker, test)
        if speaker.whole or test.whole:
            _, system_score, _, _ = self._score(speaker.whole or speaker, test.whole or test)
        answer, reason = self.decide(score >= limit, enrolled, tested, test, speech, threshold is not None)
        return Verdict(score, answer == decision.ACCEPT, limit, answer, reason, system_score)

    def _score(self, speaker: Speaker, test: Embedding) -> tuple[float, float, Side, Side]:
        """The score that is decided on, the system's own, and both sides."""
        sides = self.side(np.ones((1, 2)) if speaker.speech is None else speaker.speech), self.side([test.speech])
        raw = self.raw_scores([model[None] for model in speaker.models], self.batches([test]))
        by_model, model_without_self = self.moments(speaker)
        by_test, test_without_self = self.moments(test)
        plain = self.fused(raw, by_model, by_test, *sides)
        fused = plain if speaker.speech is None else self.fused(raw, model_without_self, test_without_self, *sides)
        return self.as_ratios(fused, *sides).item(), self.fusion.floored(plain).item(), *sides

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

    def decide(
        self, passes: bool, enrolled: Side, tested: Side, test: Embedding, speech: SpeechSettings | None, familiar: bool
    ) -> tuple[str, str]:
        """The one rule: the answer, and the reason if it is undecided. `passes` says if the score reaches the
        threshold, and `familiar` if the user has stated for this trial that the model needs no adapting.
        """
        if shortage := self.shortage(test.speech[SECONDS], speech):
            return decision.UNDECIDED, shortage
        if test.several_voices:
            return decision.UNDECIDED, decision.SEVERAL_VOICES
        if not passes:
            return decision.REJECT, ""
        if not (self.familiar or familiar):
            return decision.UNDECIDED, decision.NOT_ADAPTED
        if self.calibration and not self.calibration.is_in_domain(enrolled, tested):
            return decision.UNDECIDED, decision.OUT_OF_DOMAIN
        return decision.ACCEPT, ""

    def shortage(self, seconds: float, speech: SpeechSettings | None) -> str:
        """Why this is too little speech, if it is. Less than the user has asked for is refused."""
        if speech and speech.min_speech:
            if problem := decision.too_little(seconds, speech.min_speech):
                raise DellkError(problem)
            return ""
        return decision.too_little(seconds, MIN_SECONDS if self.calibration else _MIN_UNCALIBRATED_SECONDS)

    def require_threshold(self, threshold: float | None, false_accepts: float | None, speakers: int = 1) -> float:
        """The score from which a trial passes. A stranger has a chance with each of a gallery's `speakers`."""
        decision.check_operating_point(threshold, false_accepts)
        if threshold is not None:
            return threshold
        if self.calibration:
            return decision.threshold_for((false_accepts or FALSE_ACCEPTS) / speakers)
        if false_accepts or not self.calibrated:
            raise DellkError("the model has no calibration of decisions; run dellk adapt, or give --threshold")
        return decision.BAYES_THRESHOLD + math.log(speakers)

    def moments(self, side: Speaker | Embedding) -> np.ndarray:
        """The `cohort_moments` of one side."""
        owner, moments = _cohort_moments.get(side, (None, np.zeros(0)))
        if owner is not self.subsystems:
            rows = [model[None] for model in side.models] if isinstance(side, Speaker) else self.batches([side])
            moments = self.cohort_moments(rows, np.zeros(1, int), are_models=isinstance(side, Speaker))
            _cohort_moments[side] = self.subsystems, moments
        return moments
