"""Settings of UBM training."""

from dataclasses import MISSING

from dellk.errors import DellkError
from dellk.settings.base import MAX_SEED, Settings, setting

USUAL_SAMPLE = 1_500_000  # frames


class UbmSettings(Settings):
    num_gauss: int = setting(MISSING, "Gaussians, M.", low=1, high=1 << 20)
    covariance: str = setting("tied", "One diagonal covariance for all, or one each.", choices=("tied", "diag"))
    hash_size: int = setting(0, "Gaussians in the hash model; 0, or M and more, stores no shortlists.", high=1 << 14)
    shortlist_size: int = setting(0, "Gaussians on each shortlist; 0 means M / 8.", high=1 << 20)
    em_steps: int = setting(5, "EM steps at each size as the mixture doubles.", low=1, high=1000)
    frames_per_gauss: int = setting(100, "Train on a random sample of this many frames a Gaussian.", low=5, high=1e6)
    min_frames: int = setting(USUAL_SAMPLE, "The sample's least size, if the data has as many.", low=1, high=1e10)
    seed: int = setting(0, "Seed of the sample and the splits.", high=MAX_SEED)

    def _check_together(self) -> None:
        if self.shortlist_size and not self.hash_size:
            raise DellkError("--shortlist-size needs --hash-size")

    @property
    def has_shortlists(self) -> bool:
        """A hash model of the mixture's own size would save nothing."""
        return 0 < self.hash_size < self.num_gauss

    @property
    def sample_size(self) -> int:
        return max(self.frames_per_gauss * self.num_gauss, self.min_frames)
