"""Settings of GMM-UBM scoring and of i-vectors."""

from dellk.settings.base import MAX_SEED, Settings, setting


class MapSettings(Settings):
    relevance: float = setting(4.0, "Relevance factor of a GMM-UBM model's adapted means.", low=1e-6, high=1e9)
    top_gauss: int = setting(5, "GMM-UBM scores each frame on this many of its best UBM Gaussians.", low=1, high=256)


class IvectorSettings(Settings):
    ivector_dim: int = setting(100, "Dimension of the i-vectors.", low=1, high=2048)
    em_steps: int = setting(5, "EM steps; with 0, write the start for accumulate-ivector.", high=1000)
    seed: int = setting(0, "Seed of the start.", high=MAX_SEED)
