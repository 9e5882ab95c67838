"""Impostors who are accepted, and targets who are not, at the default threshold and on evaluation speakers.

usage: decisions.py SHARED MUSIC PROMPT MODEL[:CORPUS]...
       decisions.py --quick

SHARED holds the three corpora, rooms and noises. MUSIC and PROMPT are audio files, which are put before both sides of
a trial. A MODEL with a CORPUS was trained on it, and is first adapted on 30 of its training speakers. A network is not
adapted. Only the rooms and noise clips that tools/calibrate_network.py leaves out are used.
"""

import itertools
import os
import random
import sys
from dataclasses import dataclass
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from harness import heading, row
from scipy.signal import oaconvolve, resample_poly

import dellk
from dellk.corpus.grouping import grouped_by
from dellk.frontend import features
from dellk.frontend.band import bandwidth
from dellk.io.audio import open_recording
from dellk.io.lists.data_dir import optional_map, read_part

CORPORA = ("ocean16k", "voice16k", "libri8k")
SIDE_SECONDS = 40
MISLABELLED = "4446-2271"  # a chapter of libri8k that matches its speaker's others under no system
ADAPTING_SPEAKERS, DISTURBED_SPEAKERS = 30, 24


@dataclass(frozen=True)
class Side:
    samples: np.ndarray
    speech_so_far: np.ndarray  # seconds of speech up to each 10 ms

    def cut(self, seconds, number, rate):
        """That stretch of so much speech, with its pauses; or None if there is too little."""
        start, end = np.searchsorted(self.speech_so_far, [seconds * number, seconds * (number + 1)])
        return self.samples[start * rate // 100 : end * rate // 100] if end < len(self.speech_so_far) else None


@dataclass(frozen=True)
class Corpus:
    rate: int
    sides: dict  # each speaker's one or two Sides, which share no session
    groups: dict  # impostors have one sex, age group and language


def side_of(samples, rate):
    return Side(samples, np.cumsum(features.speech_frames([samples], rate)) / 100)


def read_corpus(data, seconds, max_speakers=None):
    ages, languages = (optional_map(str(data), name, "SPEAKER VALUE") for name in ("spk2age", "spk2lang"))
    clips = [clip for clip in read_part(str(data)) if not clip.session.startswith(MISLABELLED)]
    speakers, sides, groups = list(grouped_by("speaker", clips).items()), {}, {}
    for name, spoken in random.Random(0).sample(speakers, len(speakers)) if max_speakers else speakers:
        sessions = list(grouped_by("session", spoken).values())
        if len(sessions) < 2 or len(sides) == max_speakers:
            continue
        sides[name], groups[name] = [], (spoken[0].sex, int(ages.get(name, 18)) < 18, languages.get(name))
        for side in (sessions[::2], sessions[1::2]):
            parts = []
            for clip in itertools.chain(*side):
                with open_recording(clip.source) as recording:
                    rate = recording.rate
                    parts += recording.stretch(clip.start, clip.end)
                if sum(map(len, parts)) >= seconds * rate:
                    break
            sides[name].append(side_of(np.concatenate(parts)[: seconds * rate], rate))
    return Corpus(rate, sides, groups)


class Conditions:
    """What happens to both sides of a trial. The speakers of one group share a room, or a kind of noise."""

    def __init__(self, shared, music, prompt):
        self.rooms = np.roll(sorted(shared.glob("rooms/*.flac"))[1::2], -4)  # the stairway comes first
        self.noises = [sorted(kind.iterdir())[1::2] for kind in sorted(shared.glob("noises/*/"))]
        self.lead_ins, self.random = {"music": (music, 15), "prompt": (prompt, 7)}, np.random.default_rng(0)

    def __call__(self, samples, rate, condition, group):
        if condition == "room":
            return oaconvolve(samples, read_at(self.rooms[2 * group % len(self.rooms)], rate))[: len(samples)]
        if condition == "noise":
            noise = np.resize(read_at(self.random.choice(self.noises[group % len(self.noises)]), rate), len(samples))
            return samples + noise * 10 ** (-10 / 20) * samples.std() / max(noise.std(), 1e-9)
        if condition in self.lead_ins:
            path, seconds = self.lead_ins[condition]
            lead_in = read_at(path, rate)[5 * rate :][: seconds * rate]
            return np.concatenate([lead_in * samples.std() / lead_in.std(), samples])
        return distorted(samples, rate, condition, group)


def distorted(samples, _rate, condition, group):
    if condition == "clipping":  # by 12 to 30 dB, as the group has it
        return np.clip(samples * 4 * 2 ** (group % 4) / np.abs(samples).max(), -1, 1)
    return samples / 32768**2 if condition == "faint" else samples


def read_at(path, rate):
    samples, own_rate = dellk.read_audio(str(path), 0)
    return resample_poly(samples[: 30 * own_rate], rate, own_rate)


def rates(verifier, corpus, alter, condition, enrolment=(1, 6), test=6, speakers=None, cuts=1):
    """The numbers of trials, % of impostors accepted, and % of targets not accepted. A refusal is no accept.

    The enrolment is so many files of so many seconds of speech. `cuts` gives each side several stretches.
    """
    kinds = list(dict.fromkeys(corpus.groups.values()))

    def attempt(action, *arguments):
        try:
            return action(*arguments)
        except dellk.DellkError:
            return None

    def altered(samples, name):
        return alter(samples, corpus.rate, condition, kinds.index(corpus.groups[name])).astype("f4"), corpus.rate

    enrolled, tests, (files, seconds) = [], [], enrolment
    for (name, (first, second)), cut in itertools.product(list(corpus.sides.items())[:speakers], range(cuts)):
        stretches = [first.cut(seconds, cut * files + number, corpus.rate) for number in range(files)]
        if stretches[-1] is not None:
            enrolled.append((name, attempt(verifier.enroll, [altered(samples, name) for samples in stretches])))
        if (samples := second.cut(test, cut, corpus.rate)) is not None:
            tests.append((name, attempt(verifier.embed, altered(samples, name))))
    accepts = {True: [], False: []}
    for (name, speaker), (tested, embedding) in itertools.product(enrolled, tests):
        if corpus.groups[name] == corpus.groups[tested]:
            accepts[name == tested].append(bool(speaker and embedding and verifier.verify(speaker, embedding).accepted))
    targets, impostors = accepts[True], accepts[False]
    return len(targets), len(impostors), 100 * np.mean(impostors), 100 - 100 * np.mean(targets)


def adapted(verifier, data):
    corpus = read_corpus(data, 15, ADAPTING_SPEAKERS)
    files = [(name, (side.samples, corpus.rate)) for name, sides in corpus.sides.items() for side in sides]
    return dellk.adapt(verifier, [audio for _, audio in files], [name for name, _ in files]).verifier


def rows_for(name, is_network, is_home):
    """Each row's title, with the arguments of `rates`."""
    cuts = 3 if name == "voice16k" else 1  # few of its speakers say enough
    rows = {"6 s on each side": {"condition": "clean", "cuts": 3 if is_home else cuts}}
    if is_network or is_home:
        rows["a shared room"] = {"condition": "room", "cuts": cuts}
        rows["noise at 10 dB"] = {"condition": "noise", "cuts": cuts}
        rows["2 s on each side"] = {"condition": "clean", "enrolment": (1, 2), "test": 2}
    if name != "voice16k":  # its speakers say too little
        rows["18 s on each side"] = {"condition": "clean", "enrolment": (1, 18), "test": 18}
    if name != "voice16k" and is_home:
        rows["6 files of 3 s, and a test of 3 s"] = {"condition": "clean", "enrolment": (6, 3), "test": 3}
    if is_home or (is_network and name == "ocean16k"):
        rows |= {f"shared: {condition}": {"condition": condition} for condition in ("music", "faint")}
        for condition in ("prompt", "clipping"):  # the checks of the input stop these, so fewer trials do
            rows[f"shared: {condition}"] = {"condition": condition, "speakers": DISTURBED_SPEAKERS}
    return rows


def report(path, verifier, home, corpora, alter):
    heading(Path(path).name, "condition", "targets", "impostors", "% impostors accepted", "% targets not accepted")
    for name, corpus in corpora.items():
        model = verifier
        if corpus.rate < verifier.sample_rate:
            if home:
                continue  # it refuses telephone audio
            model = taking_any_band(path)
        elif corpus.rate > 8000:
            corpus = wideband_part(corpus)
        for title, arguments in rows_for(name, not home, name == home).items():
            targets, impostors, accepted, missed = rates(model, corpus, alter, **arguments)
            row(name, title, targets, impostors, f"{accepted:.1f}", f"{missed:.0f}")


def wideband_part(corpus):
    """A few of voice16k's speakers were recorded at 8 kHz, and wideband models refuse them."""
    kept = {
        name: sides
        for name, sides in corpus.sides.items()
        if all(bandwidth([side.samples[: 8 * corpus.rate]], corpus.rate) > 4500 for side in sides)
    }
    return Corpus(corpus.rate, kept, corpus.groups)


def taking_any_band(path):
    """The network as import-network --allow-upsample gives it."""
    from dellk.deploy.networks import network_verifier

    network = dellk.load_stage(path)
    network.check_band = False
    return network_verifier(network)


def main(shared, music, prompt, *models):
    shared = Path(shared)
    corpora = {name: read_corpus(shared / name / "data/test", SIDE_SECONDS) for name in CORPORA}
    for path, _, home in (model.partition(":") for model in models):
        verifier = dellk.load_verifier(path)
        verifier = adapted(verifier, shared / home / "data/train") if home else verifier
        report(path, verifier, home, corpora, Conditions(shared, music, prompt))


def quick():
    from synthetic_verifier import RATE, small_verifier, take

    sides = {speaker: [side_of(*take(speaker, side, 10)) for side in (0, 1)] for speaker in range(200, 212)}
    verifier, corpus = small_verifier(), Corpus(RATE, sides, dict.fromkeys(sides, "all"))
    clean, faint = (rates(verifier, corpus, distorted, condition) for condition in ("clean", "faint"))
    assert clean[:2] == (12, 132) and clean[2] <= 2 and clean[3] <= 50 and faint == clean, (clean, faint)
    assert rates(verifier, corpus, lambda *given: distorted(*given[:3], group=3), "clipping", speakers=6)[2:] == (
        0,
        100,
    )
    row("synthetic voices", *np.round(clean, 1))


if __name__ == "__main__":
    if sys.argv[1:] == ["--quick"]:
        quick()
    else:
        main(*sys.argv[1:]) if len(sys.argv) > 4 else sys.exit(__doc__)
