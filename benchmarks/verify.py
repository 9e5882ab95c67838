"""Time enrolment, verification and identification through the API, warm and on one core.

usage: verify.py MODEL AUDIO [SPEAKERS], where AUDIO lasts 80 s or more. The gallery has 10,000 speakers unless told,
and takes 8 bytes for each speaker and dimension in the temporary folder.
"""

import os
import sys
import tempfile
import time
import timeit

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

import dellk

verifier, (samples, rate) = dellk.load_verifier(sys.argv[1], familiar=True), dellk.read_audio(sys.argv[2])
count = int(sys.argv[3]) if len(sys.argv) > 3 else 10_000
enrolment, test = [(samples[: 60 * rate], rate)], samples[60 * rate : 80 * rate]
speaker, heard, random = verifier.enroll(enrolment), verifier.hear(enrolment[0]), np.random.default_rng(0)


def report(name, call):
    print(f"{name}: median {1000 * np.median(timeit.repeat(call, number=1, repeat=30)):.0f} ms", flush=True)


def stranger():
    """The speaker's vectors with random signs, which cost a search as much as any others."""
    signs = (random.choice(np.float32([-1, 1]), own.shape) for own in heard.vectors)
    return dellk.Heard([own * sign for own, sign in zip(heard.vectors, signs, strict=True)], heard.speech)


report("enroll, 60 s", lambda: verifier.enroll(enrolment))
report("verify, 20 s", lambda: verifier.verify(speaker, (test, rate), 0))
with tempfile.TemporaryDirectory() as folder, dellk.Gallery(f"{folder}/gallery", verifier) as gallery:
    for half in np.array_split(np.arange(count - 1), 2):
        started = time.perf_counter()
        for numbers in np.array_split(half, len(half) // 100 + 1):
            gallery.enroll_all({f"stranger {number}": [stranger()] for number in numbers})
        print(f"adding speakers up to {half[-1] + 1}: {1000 * (time.perf_counter() - started) / len(half):.1f} ms each")
    gallery.enroll("the speaker", [heard])
    started = time.perf_counter()
    best = gallery.identify((test[: 5 * rate], rate)).ranking[0][0]
    print(f"first identify: {time.perf_counter() - started:.2f} s, and the best is {best}")
    report(f"identify, 5 s among {count}", lambda: gallery.identify((test[: 5 * rate], rate)))
