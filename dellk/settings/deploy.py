"""Settings of a trained system in use."""

from dataclasses import dataclass

from dellk.settings.base import Settings, setting


@dataclass(frozen=True, kw_only=True)
class SpeechSettings(Settings):
    min_speech: float = setting(3.0, "Refuse audio with fewer seconds of speech than this.", low=0.1, high=3600)
