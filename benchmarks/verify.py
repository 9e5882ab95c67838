"""Time a warm verification of 20 s of speech through the API.

usage: verify.py MODEL AUDIO, where AUDIO lasts 80 s or more.
"""

import os
import sys
import timeit

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

import dellk

verifier, (samples, rate) = dellk.load_verifier(sys.argv[1]), dellk.read_audio(sys.argv[2])
enrolment, test = [(samples[: 60 * rate], rate)], (samples[60 * rate : 80 * rate], rate)
speaker = verifier.enroll(enrolment)
for name, call in {
    "enroll, 60 s": lambda: verifier.enroll(enrolment),
    "verify, 20 s": lambda: verifier.verify(speaker, test, 0),
}.items():
    print(f"{name}: median {1000 * np.median(timeit.repeat(call, number=1, repeat=30)):.0f} ms")
