"""Settings of a trained system in use."""

import math

from dellk.settings.base import Settings, setting

FALSE_ACCEPTS = 0.005


class SpeechSettings(Settings):
    min_speech: float | None = setting(
        None, "Refuse a test, or a whole enrolment, with fewer seconds of speech.", low=0.1, high=3600
    )


class DecisionSettings(Settings):
    false_accepts: float | None = setting(
        None, f"The rate of impostors that the threshold aims at. [default: {FALSE_ACCEPTS}]", low=-math.inf
    )
    threshold: float | None = setting(None, "Accept from this score up. It implies --familiar.", low=-math.inf)
    familiar: bool = setting(False, "State that the audio is like the training data, so the model needs no adapting.")
    exit_status: bool = setting(False, "Exit with 0 only for accept, with 3 for reject, and with 4 for undecided.")
