"""How much of each kind of audio the speech detector takes for speech. None of the audio was in its training.

usage: python benchmarks/vad.py SHARED WORK
       python benchmarks/vad.py --quick

SHARED has the three corpora, rooms/ and noises/. WORK receives Debian's packages of music and prompts.
"""

import argparse
import subprocess
from pathlib import Path

import numpy as np
from harness import heading, row
from scipy.signal import butter, fftconvolve, sosfilt

from dellk.corpus.voices import Voice
from dellk.frontend.features import speech_frames
from dellk.frontend.resample import resampled
from dellk.io.audio import open_recording
from dellk.io.lists.data_dir import read_utterances

RATE = 16000
# A row's name, its Debian package, and its files there.
OTHER_SOUNDS = [
    ("hold music", "asterisk-moh-opsound-wav", "**/*.wav"),
    ("music of ASC", "asc-music", "**/*.mp3"),
    ("music of Extreme Tux Racer", "extremetuxracer-data", "**/music/*.ogg"),
    ("music of X-Moto", "xmoto-data", "**/*.ogg"),
    ("Scratch's instruments", "scratch", "**/Instruments/*"),
    ("Scratch's sound effects", "scratch", "**/Sounds/E*/*"),
    ("Scratch's animals", "scratch", "**/Sounds/Animal/*"),
    ("a crying baby", "scratch", "**/BabyCry.mp3"),
]


def read(source, seconds=90):
    with open_recording(str(source)) as recording:
        samples, blocks = [], resampled(recording.stretch(channel=0), recording.rate, RATE)
        while sum(map(len, samples)) < seconds * RATE and (block := next(blocks, None)) is not None:
            samples.append(block)
    return np.concatenate(samples)[: seconds * RATE]


def debian_audio(work, package, pattern):
    folder = work / "debian"
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / package).exists():
        subprocess.run(["apt-get", "download", package], cwd=folder, check=True)
        subprocess.run(["dpkg", "-x", next(folder.glob(f"{package}_*.deb")), folder / package], check=True)
    return [read(path) for path in sorted((folder / package).glob(pattern))]


def telephone(samples):
    return sosfilt(butter(6, [300, 3400], "bandpass", fs=RATE, output="sos"), samples)


def speech(samples):
    return speech_frames([samples.astype(np.float32)], RATE)


def other_sounds(name, clips):
    cells = []
    for channel in (np.asarray, telephone):
        masks = [speech(channel(clip)) for clip in clips]
        cells += [f"{np.concatenate(masks).mean():.1%}", f"{max(mask.mean() for mask in masks):.0%}"]
    row(name, len(clips), *cells)


def real_speech(name, clips, rooms, noises):
    """Of the frames that are speech in the clean clip and within 20 dB of its loudest, the part that stays speech."""
    random = np.random.default_rng(0)

    def in_room(clip):
        room = rooms[random.integers(len(rooms))]
        return fftconvolve(clip, room[np.abs(room).argmax() :])[: len(clip)]

    def in_noise(clip):
        noise = np.resize(noises[random.integers(len(noises))], len(clip))
        return clip + noise * clip.std() / (noise.std() + 1e-9) * 10 ** (-10 / 20)

    clean = [speech(clip) for clip in clips]
    powers = [np.resize(clip, (len(mask), RATE // 100)).var(axis=1) for clip, mask in zip(clips, clean, strict=True)]
    loud = np.concatenate([mask & (power > power.max() / 100) for mask, power in zip(clean, powers, strict=True)])
    cells = [sum(not mask.any() for mask in clean)]
    for change in (telephone, in_room, in_noise):
        masks = [speech(change(clip)) for clip in clips]
        cells += [f"{np.concatenate(masks)[loud].mean():.1%}, {sum(not mask.any() for mask in masks)}"]
    row(name, len(clips), *cells)


def measure(shared, work):
    noises = {
        folder.name: [read(path) for path in sorted(folder.glob("5-*"))] for folder in sorted(shared.glob("noises/*/"))
    }
    heading("not speech", "files", "taken for speech", "worst file", "in a telephone's band", "worst file")
    for name, package, pattern in OTHER_SOUNDS:
        other_sounds(name, debian_audio(work, package, pattern))
    for name, clips in noises.items():
        other_sounds(f"ESC-10, {name.replace('_', ' ')}", clips)

    rooms = [read(path) for path in sorted(shared.glob("rooms/*.flac"))]
    all_noises = [clip for clips in noises.values() for clip in clips]
    heading("speech", "files", "without speech", "telephone: kept, without speech", "room", "10 dB noise")
    for corpus, every in (("libri8k", 1), ("ocean16k", 6), ("voice16k", 4)):
        sources = dict.fromkeys(utterance.source for utterance in read_utterances(f"{shared}/{corpus}/data/test"))
        real_speech(corpus, [read(source, 10) for source in list(sources)[::every]], rooms, all_noises)
    words = debian_audio(work, "asterisk-core-sounds-en-wav", "**/[dl][ie][gt]*s/*.wav")
    real_speech("spoken digits and letters", words, rooms, all_noises)


def quick():
    random, time = np.random.default_rng(0), np.arange(4 * RATE) / RATE
    voice = np.concatenate(list(resampled([Voice.draw(random).speak(4, random)], 8000, RATE)))
    chord = sum(np.sin(2 * np.pi * pitch * time) for pitch in (262, 330, 392)) * np.exp(-3 * (time % 0.5))
    assert speech(voice).mean() > 0.8 and speech(telephone(voice)).mean() > 0.8
    assert not speech(chord).any()
    other_sounds("chords", [chord])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path, metavar="SHARED WORK")
    parser.add_argument("--quick", action="store_true", help="check the results on synthetic audio")
    arguments = parser.parse_args()
    quick() if arguments.quick else measure(*arguments.folders)
