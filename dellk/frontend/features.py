"""The whole front end."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Self

import numpy as np

from dellk.errors import DellkError
from dellk.frontend.finish import detect_voice, finish_features
from dellk.frontend.mfcc import Mfcc
from dellk.frontend.resample import resampled
from dellk.settings.frontend import FinishSettings, MfccSettings, VadSettings
from dellk.stage import AudioStage, State


class FrontEnd(AudioStage):
    """Call it on mono samples to get finished features, (voiced frames, dimension). Threads may share one."""

    kind = "mfcc"

    def __init__(
        self, mfcc: MfccSettings | None = None, vad: VadSettings | None = None, finish: FinishSettings | None = None
    ) -> None:
        self.mfcc = Mfcc(mfcc or MfccSettings())
        self.vad = vad or VadSettings()
        self.finish = finish or FinishSettings()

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

    def __call__(self, samples: np.ndarray, rate: float) -> np.ndarray:
        return self.from_blocks([mono(samples)], rate)

    def from_blocks(self, blocks: Iterable[np.ndarray], rate: float, voiced: np.ndarray | None = None) -> np.ndarray:
        """`voiced`, one decision a frame, replaces the energy VAD."""
        cepstra, energies = self.mfcc(resampled(blocks, rate, self.mfcc.settings.sample_frequency))
        return finish_features(cepstra, detect_voice(energies, self.vad) if voiced is None else voiced, self.finish)


def mono(samples: np.ndarray) -> np.ndarray:
    """float32 on a full scale of 1, from floats or signed integers."""
    if samples.ndim != 1:
        raise DellkError(f"the samples have shape {samples.shape}; pass one channel, such as samples[:, 0]")
    return samples.astype(np.float32, copy=False) / (-np.iinfo(samples.dtype).min if samples.dtype.kind == "i" else 1)


def features_of_all(
    front_ends: Sequence[AudioStage], blocks: Iterable[np.ndarray], rate: float
) -> Iterator[np.ndarray]:
    """Each front end's features in turn. The audio is resampled once for each rate that they want."""
    rates = {front_end.sample_rate for front_end in front_ends}
    blocks = blocks if len(rates) == 1 else list(blocks)
    signals = {wanted: list(resampled(blocks, rate, wanted)) for wanted in rates}
    for front_end in front_ends:
        own_rate = front_end.sample_rate
        yield front_end.from_blocks(signals[own_rate], own_rate)
