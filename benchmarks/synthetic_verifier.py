"""A small adapted verifier on synthetic voices, for the quick modes of decisions.py and verify.py."""

import numpy as np

import dellk
from dellk.corpus.voices import RATE, Voice


def take(speaker, number, seconds):
    """Speakers below 100 train and adapt the verifier."""
    voice = Voice.draw(np.random.default_rng(speaker), 3.0)
    return voice.speak(seconds, np.random.default_rng([speaker, number])).astype("f4"), RATE


def small_verifier():
    front_end, speakers = dellk.FrontEnd(finish=dellk.FinishSettings(rasta_pole=0, delta_order=1)), np.arange(48) // 2
    files = [take(speaker, number, 8) for number, speaker in enumerate(speakers)]
    features = [front_end(*audio) for audio in files]
    ubm = dellk.train_ubm(np.vstack(features), dellk.UbmSettings(num_gauss=32, min_frames=10_000))
    extractor = dellk.Supervectors(ubm, dellk.KernelSettings(kernel="gsv"))
    vectors = extractor.extract(features)
    nap = dellk.Nap(dellk.train_nap(vectors, speakers.astype(str), 5), vectors.mean(axis=0))
    verifier = dellk.Verifier.of([dellk.Subsystem.of([front_end, extractor, nap, dellk.Cosine()])], dellk.Fusion([1.0]))
    speakers = 50 + np.arange(36) // 2
    files = [take(speaker, number, 8) for number, speaker in enumerate(speakers)]
    return dellk.adapt(verifier, files, list(speakers.astype(str))).verifier
