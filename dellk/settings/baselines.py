"""Settings of GMM-UBM scoring and of i-vectors."""

from dataclasses import dataclass

from dellk.settings.base import Settings, setting


@dataclass(frozen=True, kw_only=True)
class MapSettings(Settings):
    relevance: float = setting(4.0, "Relevance factor of a GMM-UBM model's adapted means.", low=1e-6, high=1e9)
    top_gauss: int = setting(5, "GMM-UBM scores each frame on this many of its best UBM Gaussians.", low=1, high=256)


@dataclass(frozen=True, kw_only=True)
class IvectorSettings(Settings):
    ivector_dim: int = setting(100, "Dimension of the i-vectors.", low=1, high=2048)
    em_steps: int = setting(5, "EM steps; with 0, write the start for accumulate-ivector.", low=0, high=1000)
    seed: int = setting(0, "Seed of the start.", low=0, high=2**32 - 1)
