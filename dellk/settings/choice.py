"""Settings of the search among back ends and subsystems."""

import re
from dataclasses import dataclass

from dellk.errors import DellkError
from dellk.settings.base import Settings, setting
from dellk.settings.plda import LONGEST


@dataclass(frozen=True, kw_only=True)
class TryoutSettings(Settings):
    nap_rank: str = setting("0 20 40 80", "The NAP ranks to try before cosine scoring.")
    pca_dim: int = setting(300, "PCA's dimension before PLDA; 0 tries no PLDA.", low=0, high=LONGEST)
    plda_longest: int = setting(6000, "Try no PLDA on longer vectors, of which PCA keeps too little.", low=0, high=1e9)
    norm_top: int = setting(100, "Highest cohort scores in adaptive S-norm.", low=2, high=1e9)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"[ ,]*(\d{1,4}([ ,]+|$))+", self.nap_rank, re.ASCII):
            raise DellkError(f"--nap-rank is {self.nap_rank!r}; give whole numbers below 10000, such as '0 20 40'")

    @property
    def ranks(self) -> list[int]:
        return sorted({int(rank) for rank in re.findall(r"\d+", self.nap_rank)})


@dataclass(frozen=True, kw_only=True)
class ChoiceSettings(Settings):
    most_megabytes: float = setting(
        49.0, "Most that the exported model may take, not counting a network.", low=0, high=1e6
    )
