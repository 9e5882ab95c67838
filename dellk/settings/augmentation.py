"""Settings of augmentation."""

import os
from dataclasses import dataclass

from dellk.errors import DellkError
from dellk.settings.base import Settings, setting


@dataclass(frozen=True, kw_only=True)
class RecordedConditions(Settings):
    rooms: str = setting("", "A folder of impulse responses to augment with, in place of simulated reverberation.")
    noises: str = setting("", "A folder of noise recordings to augment with, in place of simulated noise.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for flag, folder in (("--rooms", self.rooms), ("--noises", self.noises)):
            if folder and not os.path.isdir(folder):
                raise DellkError(f"{flag} is {folder!r}, which is no folder; give a folder of audio files")


@dataclass(frozen=True, kw_only=True)
class PerturbSettings(RecordedConditions):
    speed_change: float = setting(0.0, "Play each utterance faster or slower by this fraction.", low=0, high=0.5)
    room: bool = setting(False, "Augment with random reverberation, filtering and noise.")
    perturb_seed: int = setting(
        0, "Seed of the augmentation, together with each utterance's id.", low=0, high=2**32 - 1
    )

    @property
    def changes_audio(self) -> bool:
        return bool(self.speed_change or self.room or self.rooms or self.noises)
