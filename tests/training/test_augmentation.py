from pathlib import Path

import numpy as np
import soundfile

from dellk.runner.augmentation import perturbed
from dellk.settings.augmentation import PerturbSettings
from support import refused


def test_recorded_rooms_and_noises_take_the_place_of_simulated_ones(tmp_path):
    """The room is one echo after 0.25 s, behind 0.1 s of travel. The noise is a tone of 1 kHz, at another rate."""
    for folder in ("rooms", "noises"):
        Path(folder).mkdir()
    response, click = np.zeros(4000), np.zeros(8000, np.float32)
    response[[800, 2800]], click[100] = [0.8, 0.4], 1
    soundfile.write("rooms/echo.wav", response, 8000)
    soundfile.write("noises/tone.wav", 0.5 * np.sin(2 * np.pi * np.arange(16000) / 16), 16000)
    settings = PerturbSettings(rooms=str(tmp_path / "rooms"), noises=str(tmp_path / "noises"))
    results = [np.concatenate(list(perturbed([click], 8000, f"key{n}", settings)[0])) for n in range(40)]
    assert all(np.abs(samples).argmax() < 140 for samples in results)
    assert 15 < sum(np.abs(samples[2100:2140]).max() > 0.2 for samples in results) < 33
    noisy = [samples[4000:] for samples in results if samples[4000:].std() > 1e-5]
    assert len(noisy) > 15 and all(np.abs(np.fft.rfft(samples)).argmax() == 500 for samples in noisy)


def test_a_missing_folder_is_refused(corpus):
    assert "--rooms is 'nowhere', which is no folder" in refused("train", "--rooms", "nowhere", corpus / "data", "exp")
