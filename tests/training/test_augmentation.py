from pathlib import Path

import numpy as np
import soundfile

import dellk
from dellk.augmentation import perturbed
from dellk.settings.augmentation import PerturbSettings
from dellk.settings.training import TrainSettings
from dellk.training.cross_validation import CrossValidation
from support import refused, write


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


def test_only_a_large_change_of_speed_makes_new_speakers_and_they_are_held_out_with_their_source():
    keys = [f"{speaker}{number}" for speaker in "ab" for number in range(20)]
    write("plan/all/utt2spk", "".join(f"{key} {key[0]}\n" for key in keys))
    write("plan/spk2fold", "a 0\nb 0\n")
    write("plan/cohort/utt2spk", "a0 a\n")
    write("plan/enroll/utt2spk", "a0 model\n")
    write("plan/trials", "model a1 target\nmodel b1 nontarget\n")
    dellk.write_table("vectors.ark", [(key, np.ones(2, "f4")) for key in keys])
    folds = CrossValidation("plan", set(keys))

    slight = folds.training_vectors("vectors.ark", [("vectors.ark", PerturbSettings(speed_change=0.02))])
    assert slight.labels.tolist() == slight.speakers.tolist()
    large = PerturbSettings(speed_change=0.1)
    data = folds.training_vectors("vectors.ark", [("vectors.ark", large)])
    rates = [8000] * len(keys) + [perturbed([], 8000, key, large)[1] for key in keys]
    voices = [(key[0], rate) for key, rate in zip(2 * keys, rates, strict=True)]
    assert len(set(voices)) == len(set(data.labels)) == len(set(zip(voices, data.labels, strict=True))) == 6
    assert data.speakers.tolist() == slight.speakers.tolist()


def test_the_users_rooms_are_tried_whichever_scorer_leads(tmp_path):
    assert [TrainSettings().copy_names(scorer) for scorer in ("cosine", "plda")] == [["both"], ["speakers"]]
    assert TrainSettings(rooms=str(tmp_path)).copy_names("plda") == ["both"]
