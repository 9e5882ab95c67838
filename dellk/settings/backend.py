"""Settings of transforms and scorers."""

from dataclasses import MISSING

from dellk.settings.base import Settings, setting


class NapSettings(Settings):
    rank: int = setting(MISSING, "Nuisance directions to remove.", high=10_000)


class SvmSettings(Settings):
    cost: float = setting(100.0, "C of eq. 17, on vectors centred and scaled to unit mean square.", low=1e-6, high=1e9)
    solver: str = setting(
        "auto", "auto takes the Gram matrix while it is small.", choices=("auto", "gram", "liblinear", "working-sets")
    )
