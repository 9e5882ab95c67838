"""Settings of UBM training."""

import dataclasses
from dataclasses import dataclass

from dellk.errors import DellkError
from dellk.settings.base import Settings, setting

USUAL_SAMPLE = 1_500_000  # frames


@dataclass(frozen=True, kw_only=True)
class UbmSettings(Settings):
    num_gauss: int = setting(dataclasses.MISSING, "Gaussians, M.", low=1, high=1 << 20)
    covariance: str = setting("tied", "One diagonal covariance for all, or one each.", choices=("tied", "diag"))
    hash_size: int = setting(0, "Gaussians in the hash model; 0 stores no shortlists.", low=0, high=1 << 14)
    shortlist_size: int = setting(0, "Gaussians on each shortlist; 0 means M / 8.", low=0, high=1 << 20)
    em_steps: int = setting(5, "EM steps at each size as the mixture doubles.", low=1, high=1000)
    frames_per_gauss: int = setting(100, "Train on a random sample of this many frames a Gaussian.", low=5, high=1e6)
    min_frames: int = setting(USUAL_SAMPLE, "The sample's least size, if the data has as many.", low=1, high=1e10)
    seed: int = setting(0, "Seed of the sample and the splits.", low=0, high=2**32 - 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shortlist_size and not self.hash_size:
            raise DellkError("--shortlist-size needs --hash-size")
        if self.hash_size >= self.num_gauss:
            raise DellkError(f"--hash-size {self.hash_size} must be less than --num-gauss {self.num_gauss}")

    @property
    def sample_size(self) -> int:
        return max(self.frames_per_gauss * self.num_gauss, self.min_frames)
