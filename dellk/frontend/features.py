"""The whole front end."""

from collections.abc import Iterable

import numpy as np

from dellk.errors import DellkError
from dellk.frontend.finish import detect_voice, finish_features
from dellk.frontend.mfcc import Mfcc
from dellk.frontend.resample import resampled
from dellk.settings import FinishSettings, MfccSettings, VadSettings


class FrontEnd:
    """Call it on mono samples to get finished features, (voiced frames, dimension). Threads may share one."""

    def __init__(
        self, mfcc: MfccSettings | None = None, vad: VadSettings | None = None, finish: FinishSettings | None = None
    ) -> None:
        self.mfcc = Mfcc(mfcc or MfccSettings())
        self.vad = vad or VadSettings()
        self.finish = finish or FinishSettings()

    def __call__(self, samples: np.ndarray, rate: float) -> np.ndarray:
        if samples.ndim != 1:
            raise DellkError(f"the samples have shape {samples.shape}; pass one channel, such as samples[:, 0]")
        return self.from_blocks([samples], rate)

    def from_blocks(self, blocks: Iterable[np.ndarray], rate: float, voiced: np.ndarray | None = None) -> np.ndarray:
        """`voiced`, one decision a frame, replaces the energy VAD."""
        cepstra, energies = self.mfcc(resampled(blocks, rate, self.mfcc.settings.sample_frequency))
        return finish_features(cepstra, detect_voice(energies, self.vad) if voiced is None else voiced, self.finish)
