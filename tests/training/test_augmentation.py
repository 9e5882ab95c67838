from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

import dellk
from dellk.augmentation import perturbed
from dellk.backend.cosine import Cosine
from dellk.extractors.pooling import Pooling
from dellk.frontend.features import FrontEnd
from dellk.io.lists.data_dir import Utterance
from dellk.settings.augmentation import PerturbSettings
from dellk.training import cross_validation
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


@pytest.mark.parametrize(("change", "voices"), [(0.02, 2), (0.1, 6)])
def test_only_a_large_change_of_speed_makes_new_speakers_who_are_held_out_with_their_source(
    change, voices, monkeypatch
):
    chunks = [Utterance(f"{speaker}{number}", "", speaker) for speaker in "abc" for number in range(20)]
    dellk.write_table("vectors.ark", [(chunk.key, np.ones(2, "f4")) for chunk in chunks])
    plan = SimpleNamespace(chunks=chunks, fold_of={"a": 0, "b": 0, "c": 1})
    faster_or_slower, seen = PerturbSettings(speed_change=change), []
    monkeypatch.setattr(cross_validation, "train_pca_plda", lambda _, speakers: seen.extend(speakers) or [Cosine()])
    versions = [("vectors.ark", PerturbSettings()), ("vectors.ark", faster_or_slower)]
    cross_validation.Design("name", "PLDA", [FrontEnd(), Pooling()], versions).trained(plan, held_out=1)
    rates = [8000] * 40 + [perturbed([], 8000, chunk.key, faster_or_slower)[1] for chunk in chunks[:40]]
    heard = [(chunk.speaker, rate) for chunk, rate in zip(2 * chunks[:40], rates, strict=True)]
    assert len(set(seen)) == voices and len(set(zip(heard, seen, strict=True))) == 6
