"""The WAV files that dellk and Kaldi both read: a real corpus's, or for --quick those of a few synthetic voices."""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
from harness import enter

import dellk
from dellk.corpus.voices import RATE, Voice
from dellk.frontend.resample import resampled
from dellk.io.lists.data_dir import read_utterances

QUICK = "--quick" in sys.argv


@contextmanager
def workspace(folders, usage, rate):
    """Enter WORK, with train.wav.scp and test.wav.scp in it, and yield DATA. `rate` is that of synthetic voices."""
    if len(folders) != (0 if QUICK else 2):
        sys.exit(usage)
    with tempfile.TemporaryDirectory() as scratch:
        data, work = (Path(folder).resolve() for folder in folders or (f"{scratch}/data", scratch))
        if QUICK:
            _write_synthetic_corpus(data, rate)
        _write_wavs(data, work)
        start = os.getcwd()
        enter(work)
        yield data
        os.chdir(start)


def copied(source, target, count=None, copies=1):
    """Repeat an scp's first lines under new keys."""
    lines = [line.split(maxsplit=1) for line in Path(source).read_text().splitlines()[:count]]
    with open(target, "w") as file:
        for copy in range(copies):
            for key, path in lines:
                # dellk decodes a recording once, so each copy of a WAV file is spelt in a way of its own.
                spelling = "./" * copy + path if path.startswith("wav/") else path
                print(f"{copy}-{key} {spelling}", file=file)
    return target


def _write_synthetic_corpus(data, rate):
    random = np.random.default_rng(0)
    for part, speakers in (("train", 24), ("test", 6)):
        (data / part).mkdir(parents=True)
        keys = []
        for speaker in range(speakers):
            voice = Voice.draw(random, 5)
            for take in range(4):
                keys.append(f"{part}{speaker:02}-{take}")
                samples = np.concatenate(list(resampled([voice.speak(3, random)], RATE, rate))) / 2
                # The hiss fills the band above 4 kHz, so that the audio passes for wideband.
                soundfile.write(data / f"{keys[-1]}.wav", samples + random.normal(0, 0.003, len(samples)), rate)
        (data / part / "wav.scp").write_text("".join(f"{key} {data}/{key}.wav\n" for key in keys))
        (data / part / "utt2spk").write_text("".join(f"{key} {key[:-2]}\n" for key in keys))
    pairs = [(first, second) for first in keys for second in keys if first < second]
    (data / "trials").write_text("".join(f"{int(a[:-2] == b[:-2])} {a} {b}\n" for a, b in pairs))


def _write_wavs(data, work):
    (work / "wav").mkdir(parents=True, exist_ok=True)
    for part in ("train", "test"):
        if (work / f"{part}.wav.scp").exists():
            continue
        lines, source = [], None
        for utterance in read_utterances(f"{data}/{part}"):
            if utterance.source != source:
                source, (samples, rate) = utterance.source, dellk.read_audio(utterance.source)
            span = slice(int(utterance.start * rate), utterance.end and int(utterance.end * rate))
            soundfile.write(work / f"wav/{utterance.key}.wav", samples[span], rate)
            lines.append(f"{utterance.key} wav/{utterance.key}.wav\n")
        (work / f"{part}.wav.scp").write_text("".join(lines))
