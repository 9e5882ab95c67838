"""A small system on synthetic voices."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import dellk as api
from dellk.corpus.voices import RATE, Voice


@cache
def _take(speaker, number, seconds):
    voice = Voice.draw(np.random.default_rng(speaker), 2.0)
    return voice.speak(seconds, np.random.default_rng([speaker, number])).astype("f4"), RATE


@pytest.fixture(scope="session")
def take():
    """Speakers below 100 train the systems, and those below 200 adapt them."""
    return lambda speaker, number, seconds=12: _take(speaker, number, seconds)


@pytest.fixture(scope="session")
def systems(take):
    """Uncalibrated verifiers, by their scorer. Each training speaker's first recording is in the cohort."""
    front_end, speakers = api.FrontEnd(finish=api.FinishSettings(rasta_pole=0, delta_order=1)), np.arange(160) // 4
    features = [front_end(*take(speaker, number % 4)) for number, speaker in enumerate(speakers)]
    ubm = api.train_ubm(np.vstack(features), api.UbmSettings(num_gauss=64, min_frames=20_000))
    extractor = api.Supervectors(ubm, api.KernelSettings(kernel="gsv"))
    vectors, names = extractor.extract(features), speakers.astype(str)
    nap = api.Nap(api.train_nap(vectors, names, 10), vectors.mean(axis=0))
    projection = api.train_projection(vectors, names, api.ProjectionSettings(pca_dim=40))
    cohort = nap(vectors[::4])
    back_ends = {
        "cosine": [extractor, nap, api.Cosine(), api.Normaliser(cohort, cohort)],
        "svm": [extractor, api.Svm(vectors[::4], nap.directions)],
        "plda": [extractor, projection, api.train_plda(projection(vectors), names)],
        "gmm-ubm": [api.GmmUbm(ubm)],
    }
    return {
        name: api.Verifier(name, [api.Subsystem.of([front_end, *stages])], api.Fusion([1.0]), False)
        for name, stages in back_ends.items()
    }


@pytest.fixture(scope="session")
def adapted(systems, take):
    speakers = [speaker for speaker in range(100, 124) for _ in range(4)]
    recordings = [take(speaker, number % 4) for number, speaker in enumerate(speakers)]
    return api.adapt(systems["cosine"], recordings, list(map(str, speakers))).verifier


@pytest.fixture
def files(adapted, take):
    """The models `adapted` and `exported`, and SPEAKER-NUMBER.wav of three new speakers."""
    import soundfile

    api.save_verifier("adapted", adapted)
    api.save_verifier("exported", replace(adapted, familiar=False))
    for speaker, number in np.ndindex(3, 3):
        soundfile.write(f"{speaker}-{number}.wav", *take(200 + speaker, (0, 1, 3)[number], 24))
