"""The whole front end."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields
from typing import Any, Self

import numpy as np

from dellk.errors import DellkError
from dellk.frontend.audio import Audio, SharedAudio
from dellk.frontend.band import is_wideband, require_rate
from dellk.frontend.finish import finish_features
from dellk.frontend.kaldi import KaldiMfcc, dithered, energy_vad
from dellk.frontend.mfcc import Mfcc
from dellk.settings.frontend import KALDI_DEFAULTS, FinishSettings, MfccSettings, VadSettings
from dellk.stage import AudioStage, State


class FrontEnd(AudioStage):
    """Call it on mono samples to get post-processed features, (voiced frames, dimension). Threads may share one."""

    kind = "mfcc"

    def __init__(
        self,
        mfcc: MfccSettings | None = None,
        vad: VadSettings | None = None,
        finish: FinishSettings | None = None,
        *,
        check_band: bool = True,
    ) -> None:
        """`check_band` changes no features, so it is no setting and is not stored."""
        mfcc = mfcc or MfccSettings()
        self.mfcc = KaldiMfcc(mfcc) if mfcc.kaldi else Mfcc(mfcc)
        self.vad = vad or VadSettings()
        self.finish = finish or FinishSettings()
        self.check_band = check_band
        if self.vad.vad_method == "energy" and not mfcc.kaldi:
            raise DellkError("Kaldi's energy VAD works on Kaldi's cepstra; add --kaldi")

    @classmethod
    def like_kaldi(cls, **options: Any) -> Self:
        """The front end of `extract-mfcc --kaldi`, with any settings changed by name."""
        chosen: dict[str, Any] = KALDI_DEFAULTS | {"kaldi": True} | options
        parts: list[Any] = [
            kind(**{field.name: chosen.pop(field.name) for field in fields(kind) if field.name in chosen})
            for kind in (MfccSettings, VadSettings, FinishSettings)
        ]
        return cls(*parts, **chosen)

    def state(self) -> State:
        mfcc = asdict(self.mfcc.settings)
        if not mfcc["dither"]:  # so that older models keep their fingerprints, and their galleries stay valid
            del mfcc["dither"]
        return State({"mfcc": mfcc, "vad": asdict(self.vad), "finish": asdict(self.finish)})

    @classmethod
    def from_state(cls, state: State) -> Self:
        stored = state.settings
        mfcc, vad = MfccSettings.from_stored(stored["mfcc"]), VadSettings.from_stored(stored["vad"])
        return cls(mfcc, vad, FinishSettings.from_stored(stored["finish"]))

    @property
    def sample_rate(self) -> float:
        return self.mfcc.settings.sample_frequency

    def __call__(self, samples: np.ndarray, rate: float) -> np.ndarray:
        return self.from_blocks([mono(samples)], rate)

    def from_blocks(self, blocks: Iterable[np.ndarray], rate: float, voiced: np.ndarray | None = None) -> np.ndarray:
        """`voiced` has a decision for each frame, and replaces the VAD."""
        settings = self.mfcc.settings
        audio = Audio.of(blocks, rate)
        method = self.vad.vad_method if voiced is None else "given"
        # Bare cepstra are Kaldi's whatever the audio holds. Only a rate that is too low is refused, as it is there.
        bare = settings.kaldi and method == "none"
        if self.check_band:
            require_rate(rate, settings.top_frequency)
        measures_band = self.check_band and not bare and is_wideband(settings.top_frequency)
        detects = method == "speech" and self.vad.vad_range
        if measures_band or detects:
            meter = audio.watch()

        blocks = audio.at_rate(self.sample_rate, settings.kaldi)
        if settings.dither:
            blocks = dithered(blocks, settings.dither, audio.key)
        cepstra, energies = self.mfcc(blocks)
        if not (bare or energies.max() > 0):
            raise DellkError("the audio is silent, so it has no speech; check the channel and the segment's times")
        if method == "energy":
            voiced = energy_vad(cepstra[:, 0], self.vad)
        if detects:
            voiced = meter.speech_at(*self.mfcc.centres, energies, self.vad.vad_range)
            if not voiced.any():
                raise DellkError(
                    "the audio has no speech, only noise, music or tones; check the channel and the segment's times"
                )
        if measures_band:
            meter.require(settings.top_frequency)
        return finish_features(cepstra, voiced, self.finish)


def mono(samples: np.ndarray) -> np.ndarray:
    """float32 on a full scale of 1, from floats or signed integers."""
    if samples.ndim != 1:
        raise DellkError(f"the samples have shape {samples.shape}; pass one channel, such as samples[:, 0]")
    full_scale = -np.iinfo(samples.dtype).min if samples.dtype.kind == "i" else 1
    return samples.astype(np.float32, copy=False) / full_scale


def features_of_all(front_ends: Sequence[AudioStage], blocks: Iterable[np.ndarray], rate: float) -> list[np.ndarray]:
    """Each front end's features. They share the search for speech, the band check and any resampling."""
    if len(front_ends) > 1 and not isinstance(blocks, SharedAudio):
        blocks = SharedAudio(Audio.of(blocks, rate))
    return [front_end.from_blocks(blocks, rate) for front_end in front_ends]


def speech_frames(blocks: Iterable[np.ndarray], rate: float) -> np.ndarray:
    """Whether each 10 ms of the audio is speech, as the default front end judges it."""
    audio = Audio.of(blocks, rate)
    detector = audio.watch()
    deque(audio, maxlen=0)
    return detector.speech_frames(VadSettings.vad_range)
