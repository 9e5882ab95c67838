"""Time enrolment, verification, identification and a timeline on one core; all but the last through the warm API.

usage: verify.py MODEL AUDIO [SPEAKERS [HOURS]]
       verify.py --quick

AUDIO is 80 s or more of one speaker. The gallery has 10,000 speakers unless told, and takes 8 bytes for each speaker
and dimension in the temporary folder. The timeline's file repeats the last 20 s for 3 hours unless told.
"""

import os
import sys
import tempfile
import time
import timeit
from contextlib import chdir
from dataclasses import replace

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import soundfile
from harness import timed

import dellk


def report(name, call, repeats):
    print(f"{name}: median {1000 * np.median(timeit.repeat(call, number=1, repeat=repeats)):.1f} ms", flush=True)


def time_verify(verifier, enrolment, test, repeats):
    speaker, embedding = verifier.enroll([enrolment]), verifier.embed(test)
    report("enroll, 60 s", lambda: verifier.enroll([enrolment]), repeats)
    report("verify, 20 s", lambda: verifier.verify(speaker, test), repeats)
    report("verify of an embedding", lambda: verifier.verify(speaker, embedding), repeats)
    report("the same, as a speaker's first trial", lambda: verifier.verify(replace(speaker), embedding), repeats)
    assert verifier.verify(speaker, embedding) == verifier.verify(speaker, test)


def time_gallery(gallery, enrolment, test, count, repeats):
    embedding, random = gallery.verifier.embed(enrolment), np.random.default_rng(0)

    def stranger():
        """The speaker's vectors with random signs, which cost a search as much as any others."""
        vectors = [vector * random.choice(np.float32([-1, 1]), vector.shape) for vector in embedding.vectors]
        return replace(embedding, vectors=vectors)

    started = time.perf_counter()
    for numbers in np.array_split(np.arange(count - 1), count // 1000 + 1):
        gallery.enroll_all({f"stranger {number}": [stranger()] for number in numbers}, trust=True)
    print(f"adding {count - 1} speakers, unchecked: {1000 * (time.perf_counter() - started) / count:.1f} ms each")
    started = time.perf_counter()
    gallery.enroll("the speaker", [embedding])
    print(f"adding one more, checked against them all: {time.perf_counter() - started:.2f} s")
    short, started = (test[0][: 5 * test[1]], test[1]), time.perf_counter()
    assert gallery.identify(short).ranking[0][0] == "the speaker"
    print(f"first identify: {time.perf_counter() - started:.2f} s")
    report(f"identify, 5 s among {count}", lambda: gallery.identify(short), repeats)


def time_timeline(verifier, enrolment, test, hours):
    """As a whole command, in the working folder."""
    dellk.save_verifier("model", verifier)
    with dellk.Gallery("one", verifier) as gallery:
        gallery.enroll("the speaker", [enrolment])
    with soundfile.SoundFile("long.wav", "w", test[1], 1, "PCM_16") as file:
        for _ in range(round(3600 * hours / 20)):
            file.write(test[0])
    cost = timed("dellk identify --timeline --familiar model one long.wav")
    print(f"timeline, {hours:.2g} hours: {cost.seconds:.0f} s, and {cost.megabytes:.0f} MB")
    turns = [line.split("\t") for line in cost.output.splitlines()]
    assert sum(float(end) - float(start) for _, start, end, *_ in turns) > 0.8 * 3600 * hours, turns


def run(verifier, samples, rate, count, hours, repeats):
    enrolment, test = (samples[: 60 * rate], rate), (samples[60 * rate : 80 * rate], rate)
    time_verify(verifier, enrolment, test, repeats)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        with dellk.Gallery("many", verifier) as gallery:
            time_gallery(gallery, enrolment, test, count, repeats)
        time_timeline(verifier, enrolment, test, hours)


def main(model, audio, count=10_000, hours=3):
    run(dellk.load_verifier(model, familiar=True), *dellk.read_audio(audio), int(count), float(hours), 30)


if __name__ == "__main__":
    if sys.argv[1:] == ["--quick"]:
        from synthetic_verifier import small_verifier, take

        run(small_verifier(), *take(200, 0, 80), 200, 1 / 30, 2)
    else:
        main(*sys.argv[1:]) if 2 < len(sys.argv) < 6 else sys.exit(__doc__)
