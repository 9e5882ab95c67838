"""Settings of augmentation."""

import os

from dellk.errors import DellkError
from dellk.settings.base import MAX_SEED, Settings, setting


class RecordedConditions(Settings):
    rooms: str = setting("", "A folder of impulse responses to augment with, in place of simulated reverberation.")
    noises: str = setting("", "A folder of noise recordings to augment with, in place of simulated noise.")

    def _check_together(self) -> None:
        for flag, folder in (("--rooms", self.rooms), ("--noises", self.noises)):
            if folder and not os.path.isdir(folder):
                raise DellkError(f"{flag} is {folder!r}, which is no folder; give a folder of audio files")


class PerturbSettings(RecordedConditions):
    speed_change: float = setting(0.0, "Play each utterance faster or slower by this fraction.", high=0.5)
    room: bool = setting(False, "Augment with random reverberation, filtering and noise.")
    perturb_seed: int = setting(0, "Seed of the augmentation, together with each utterance's id.", high=MAX_SEED)

    @property
    def changes_audio(self) -> bool:
        return bool(self.speed_change or self.room or self.rooms or self.noises)
