"""Settings of what turns an utterance into a vector."""

from dataclasses import MISSING

from dellk.errors import DellkError
from dellk.settings.base import MAX_SEED, Settings, setting

UBM_TAU = 0.01


class KernelSettings(Settings):
    kernel: str = setting(MISSING, "The feature map.", choices=("el", "elr", "eslr", "rank", "gsv"))
    tau: float | None = setting(
        None, f"Weight of the prior in eq. 2. Unless given, {UBM_TAU} for a UBM and 0 for a vocabulary.", high=1e9
    )
    relevance: float = setting(4.0, "Relevance factor of GSV's adapted means.", low=1e-6, high=1e9)


class VocabularySettings(Settings):
    order: int = setting(3, "The longest n-gram.", low=1, high=32)
    min_order: int = setting(1, "The shortest n-gram.", low=1, high=32)
    unit: str = setting("token", "Symbols are the words of a line, or its characters.", choices=("token", "char"))
    min_count: int = setting(2, "Leave out n-grams seen fewer times than this.", low=1, high=1e12)
    max_size: int = setting(1_000_000, "Keep at most this many of the commonest n-grams.", low=1, high=1e8)

    def _check_together(self) -> None:
        if self.min_order > self.order:
            raise DellkError(f"--min-order {self.min_order} must not exceed --order {self.order}")


class ExtractorSettings(Settings):
    kind: str = setting(MISSING, "What to make of an utterance.", choices=("codebooks", "gsv", "pooled"))
    num_gauss: int = setting(256, "Gaussians in each codebook, or in GSV's UBM.", low=1, high=1 << 16)
    codebooks: int = setting(8, "Codebooks.", low=1, high=1024)
    columns: int = setting(20, "Feature columns that each codebook sees.", low=1, high=4096)
    relevance: float = setting(4.0, "Relevance factor of GSV's adapted means.", low=1e-6, high=1e9)
    seed: int = setting(0, "Seed of the sample and of the columns.", high=MAX_SEED)
