"""The whole front end."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, fields
from typing import Any, Self

import numpy as np

from dellk.errors import DellkError
from dellk.frontend.band import BandMeter, bandwidth, require_rate
from dellk.frontend.finish import finish_features
from dellk.frontend.kaldi import KaldiMfcc, energy_vad
from dellk.frontend.mfcc import Mfcc
from dellk.frontend.resample import resampled
from dellk.frontend.spectra import Spectra
from dellk.frontend.vad import find_speech
from dellk.settings.frontend import KALDI_DEFAULTS, FinishSettings, MfccSettings, VadSettings
from dellk.stage import AudioStage, State

__all__ = ["FrontEnd", "bandwidth", "features_of_all", "mono", "speech_in"]

_NEAR_STEPS = 4


class FrontEnd(AudioStage):
    """Call it on mono samples to get finished features, (voiced frames, dimension). Threads may share one."""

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
        return State({"mfcc": asdict(self.mfcc.settings), "vad": asdict(self.vad), "finish": asdict(self.finish)})

    @classmethod
    def from_state(cls, state: State) -> Self:
        stored = state.settings
        mfcc, vad = MfccSettings.from_stored(stored["mfcc"]), VadSettings.from_stored(stored["vad"])
        return cls(mfcc, vad, FinishSettings.from_stored(stored["finish"]))

    @property
    def sample_rate(self) -> float:
        return self.mfcc.settings.sample_frequency

    @property
    def is_kaldis(self) -> bool:
        return self.mfcc.settings.kaldi

    def __call__(self, samples: np.ndarray, rate: float) -> np.ndarray:
        return self.from_blocks([mono(samples)], rate)

    def from_blocks(self, blocks: Iterable[np.ndarray], rate: float, voiced: np.ndarray | None = None) -> np.ndarray:
        """`voiced`, one decision a frame, replaces the VAD."""
        settings, meter = self.mfcc.settings, BandMeter(rate)
        method = self.vad.vad_method if voiced is None else "given"
        # Bare cepstra are Kaldi's whatever the audio holds. Only a rate that is too low is refused, as it is there.
        bare = settings.kaldi and method == "none"
        if self.check_band:
            require_rate(rate, settings.top_frequency)
            blocks = blocks if bare else meter.watching(blocks)
        listener = self.mfcc.spectra.listener() if method == "speech" and self.vad.vad_range else None
        cepstra, energies = self.mfcc(resampled(blocks, rate, self.sample_rate, settings.kaldi), listener)
        if not (bare or energies.max() > 0):
            raise DellkError("the audio is silent, so it has no speech; check the channel and the segment's times")
        if method == "energy":
            voiced = energy_vad(cepstra[:, 0], self.vad)
        if listener:
            voiced = find_speech(listener.cues(), self.vad.vad_range)
            if not voiced.any():
                raise DellkError(
                    "the audio has no speech, only noise or tones; check the channel and any segment's times"
                    " (extract-mfcc --vad-range 0 keeps every frame)"
                )
        if self.check_band:
            meter.require(settings.top_frequency)
        return finish_features(cepstra, voiced, self.finish)


def speech_in(blocks: Iterable[np.ndarray], rate: float) -> tuple[float, np.ndarray]:
    """The seconds of speech that the default front end finds in any audio, and the VAD's powers (bands, steps) from
    just before each stretch of it to just after.
    """
    settings = MfccSettings()
    spectra = Spectra(settings, np.zeros((0, settings.fft_size // 2 + 1)))
    listener = spectra.listener()
    if not sum(1 for _ in spectra(resampled(blocks, rate, settings.sample_frequency), listener)):
        return 0.0, np.zeros((0, 0))
    cues = listener.cues()
    speech = find_speech(cues, VadSettings().vad_range)
    near = np.convolve(speech[:: cues.step], np.ones(2 * _NEAR_STEPS + 1))[_NEAR_STEPS:-_NEAR_STEPS] > 0
    return int(speech.sum()) * settings.frame_shift / 1000, cues.bands[:, near]


def mono(samples: np.ndarray) -> np.ndarray:
    """float32 on a full scale of 1, from floats or signed integers."""
    if samples.ndim != 1:
        raise DellkError(f"the samples have shape {samples.shape}; pass one channel, such as samples[:, 0]")
    return samples.astype(np.float32, copy=False) / (-np.iinfo(samples.dtype).min if samples.dtype.kind == "i" else 1)


def features_of_all(
    front_ends: Sequence[AudioStage], blocks: Iterable[np.ndarray], rate: float
) -> Iterator[np.ndarray]:
    """Each front end's features in turn. dellk's own share one resampling for each rate."""
    blocks = list(blocks) if len(front_ends) > 1 else blocks
    signals: dict[float, list[np.ndarray]] = {}
    for front_end in front_ends:
        wanted = front_end.sample_rate
        if len(front_ends) > 1 and rate > wanted and isinstance(front_end, FrontEnd) and not front_end.is_kaldis:
            if wanted not in signals:
                signals[wanted] = list(resampled(blocks, rate, wanted))
            yield front_end.from_blocks(signals[wanted], wanted)
        else:
            yield front_end.from_blocks(blocks, rate)


def speech_frames(blocks: Iterable[np.ndarray], rate: float) -> np.ndarray:
    """Whether each 10 ms of the audio is speech, as the default front end judges it."""
    settings = MfccSettings(snip_edges=False)
    spectra = Spectra(settings, np.zeros((0, settings.fft_size // 2 + 1)))
    listener = spectra.listener()
    if not sum(1 for _ in spectra(resampled(blocks, rate, settings.sample_frequency), listener)):
        return np.zeros(0, bool)
    return find_speech(listener.cues(), VadSettings().vad_range)
