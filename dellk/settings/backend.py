"""Settings of transforms and scorers."""

import dataclasses
from dataclasses import dataclass

from dellk.settings.base import Settings, setting


@dataclass(frozen=True, kw_only=True)
class NapSettings(Settings):
    rank: int = setting(dataclasses.MISSING, "Nuisance directions to remove.", low=0, high=10_000)


@dataclass(frozen=True, kw_only=True)
class SvmSettings(Settings):
    cost: float = setting(100.0, "C of eq. 17, on vectors centred and scaled to unit mean square.", low=1e-6, high=1e9)
    solver: str = setting(
        "auto", "auto takes the Gram matrix while it is small.", choices=("auto", "gram", "liblinear", "working-sets")
    )
