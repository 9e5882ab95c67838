"""Error rates of trials, galleries and conversations, at the default threshold and on evaluation speakers.

usage: decisions.py SHARED MODEL[:CORPUS]...
       decisions.py --quick

SHARED holds the four corpora, rooms and noises. A MODEL with a CORPUS has no network, and was trained on that corpus.
It is adapted on 30 of the training speakers. Any other MODEL is a network that was imported with --allow-upsample, and
is used as it comes. Both sides of a trial share its condition. The rooms and noise clips, and the kinds of condition
that are marked, took no part in any fitting.
"""

import itertools
import os
import random
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import conversations
import numpy as np
from conditions import HELD_OUT, RATE, Conditions
from harness import heading, row
from scipy.signal import resample_poly

import dellk
from dellk.corpus.grouping import grouped_by
from dellk.frontend.features import speech_frames
from dellk.io.lists.data_dir import optional_map, read_part

CORPORA = ("libri16k", "ocean16k", "voice16k", "libri8k")
SIDE_SECONDS = 28
MISLABELLED = "4446-2271"  # a chapter of LibriSpeech that matches its speaker's others under no system
ADAPTING_SPEAKERS = 30
GALLERIES = 40  # of each size
ORDINARY = ("clean", "room", "telephone")
HARSH = ("noise", "white noise", "GSM", "clipping", "fast", "slow", "Speex", "Codec2", "vocoder")


@dataclass(frozen=True, eq=False)
class Person:
    group: tuple  # impostors have one sex, age group and language
    halves: list[np.ndarray]  # one or two, at RATE, which share no session


def read_people(data, seconds, max_speakers=None):
    ages, languages = (optional_map(str(data), name, "SPEAKER VALUE") for name in ("spk2age", "spk2lang"))
    clips = [clip for clip in read_part(str(data)) if not clip.session.startswith(MISLABELLED)]
    speakers, people = list(grouped_by("speaker", clips).items()), []
    for name, spoken in random.Random(0).sample(speakers, len(speakers)):
        sessions = list(grouped_by("session", spoken).values())
        if len(sessions) > 1 and len(people) != max_speakers:
            halves = [joined(itertools.chain(*sessions[half::2]), seconds) for half in (0, 1)]
            people.append(Person((spoken[0].sex, int(ages.get(name, 18)) < 18, languages.get(name)), halves))
    return people


def joined(clips, seconds):
    parts = []
    for clip in clips:
        samples, rate = clip.read_audio()
        parts.append(resample_poly(samples, RATE, rate))
        if sum(map(len, parts)) >= seconds * RATE:
            break
    return np.concatenate(parts)[: seconds * RATE]


def stretches(samples, seconds, count):
    """Up to `count` stretches that each hold so much speech, with their pauses."""
    so_far = np.cumsum(speech_frames([samples], RATE)) / 100
    ends = [end for end in np.searchsorted(so_far, seconds * np.arange(count + 1)) if end < len(so_far)]
    return [samples[start * RATE // 100 : end * RATE // 100] for start, end in itertools.pairwise(ends)]


def embedding_of(verifier, audio):
    """None for audio that the model refuses."""
    with suppress(dellk.DellkError):
        return verifier.embed(audio)
    return None


def trial_rates(verifier, people, alter, condition, seconds=6, cuts=1):
    """The numbers of trials, % of impostors accepted, and % of targets not accepted. A refusal is no accept."""
    groups = list(dict.fromkeys(person.group for person in people))
    clips = [
        (person, half, samples)
        for person in people
        for half in (0, 1)
        for samples in stretches(person.halves[half], seconds, cuts)
    ]
    altered = alter([samples for *_, samples in clips], condition, [groups.index(clip[0].group) + 4 for clip in clips])
    enrolled, tests = [], []
    for (person, half, _), samples in zip(clips, altered, strict=True):
        embedding, speaker = embedding_of(verifier, (samples, RATE)), None
        if half:
            tests.append((person, embedding))
            continue
        with suppress(dellk.DellkError):
            speaker = embedding and verifier.enroll([embedding])
        enrolled.append((person, speaker))
    accepts = {True: [], False: []}
    for (person, speaker), (tested, embedding) in itertools.product(enrolled, tests):
        if person.group == tested.group:
            accepts[person is tested].append(bool(speaker and embedding and verifier.verify(speaker, embedding)))
    targets, impostors = accepts[True], accepts[False]
    return len(targets), len(impostors), 100 * np.mean(impostors), 100 - 100 * np.mean(targets)


def gallery_rates(verifier, enrolments, sentences, size):
    """% of the enrolled people's sentences that are named rightly and wrongly, and % of strangers' that are named.

    Both map names to embeddings.
    """
    right, wrong, strangers, draw = [], [], [], random.Random(0)
    for _ in range(GALLERIES):
        names = draw.sample(list(enrolments), size)
        with tempfile.TemporaryDirectory() as work, dellk.Gallery(f"{work}/gallery", verifier) as gallery:
            gallery.enroll_all({name: enrolments[name] for name in names}, trust=True)
            for name, spoken in sentences.items():
                found = [gallery.identify(sentence).name for sentence in spoken]
                if name in names:
                    right += [answer == name for answer in found]
                    wrong += [answer not in (name, None) for answer in found]
                else:
                    strangers += [answer is not None for answer in found]
    return [100 * np.mean(answers) for answers in (right, wrong, strangers)]


def report_galleries(verifier, data):
    """People are enrolled from their first session. Those who have no other are only ever strangers."""
    enrolments, sentences = {}, {}
    clips = [clip for clip in read_part(str(data)) if not clip.session.startswith(MISLABELLED)]
    for name, spoken in grouped_by("speaker", clips).items():
        sessions = grouped_by("session", spoken).values()
        first, *others = ([verifier.embed(clip.read_audio()) for clip in session] for session in sessions)
        sentences[name] = list(itertools.chain(*others)) or first
        if others:
            enrolments[name] = first
    heading("speakers in the gallery", "% named", "% misnamed", "% of strangers named")
    for size in (5, 20):
        row(size, *(f"{rate:.1f}" for rate in gallery_rates(verifier, enrolments, sentences, size)))


def network_rows():
    """Each row's corpus, its condition, the seconds of speech on each side, and the cuts of each speaker's half."""
    yield from (("libri16k", condition, 6, 2) for condition in ORDINARY)
    yield "libri16k", "clean", 2, 2
    yield from (("libri16k", condition, 6, 1) for condition in HARSH + HELD_OUT)
    yield from ((corpus, "clean", 6, 1) for corpus in CORPORA[1:])
    yield "libri8k", "clean", 18, 1


def trained_rows(home):
    yield from ((home, "clean", seconds, 2) for seconds in (2, 6, 18))
    yield from ((home, condition, 6, 1) for condition in ("room", *HARSH, "hum", "muffled"))
    yield from ((corpus, "clean", 6, 1) for corpus in CORPORA if corpus != home)


def adapted(verifier, data):
    people = read_people(data, SIDE_SECONDS, ADAPTING_SPEAKERS)
    files = [(samples, RATE) for person in people for samples in person.halves]
    adaptation = dellk.adapt(verifier, files, [str(number // 2) for number in range(len(files))])
    print("", *adaptation.rates, sep="\n")
    return adaptation.verifier


def main(shared, *models):
    shared = Path(shared)
    corpora = {name: read_people(shared / name / "data/test", SIDE_SECONDS) for name in CORPORA}
    for path, _, home in (model.partition(":") for model in models):
        verifier, alter = dellk.load_verifier(path), Conditions(shared, half=1)
        if home:
            verifier = adapted(verifier, shared / home / "data/train")
        heading(Path(path).name, "condition", "s", "targets", "impostors", "% impostors pass", "% targets do not")
        for corpus, condition, seconds, cuts in trained_rows(home) if home else network_rows():
            targets, impostors, passed, missed = trial_rates(verifier, corpora[corpus], alter, condition, seconds, cuts)
            title = f"{condition} (not fitted)" if condition in HELD_OUT else condition
            row(corpus, title, seconds, targets, impostors, f"{passed:.1f}", f"{missed:.0f}")
        if not home:
            report_galleries(verifier, shared / "libri16k/data/test")
            conversations.report(verifier, str(shared / "libri16k/data/test"), count=10)


def quick():
    from synthetic_verifier import small_verifier, take

    people = []
    for speaker in range(200, 212):
        people.append(Person((), [resample_poly(take(speaker, half, 10)[0], 2, 1) for half in (0, 1)]))
    verifier, alter = small_verifier(), Conditions(Path(), half=1)
    clean, noisy = (trial_rates(verifier, people, alter, condition) for condition in ("clean", "white noise"))
    assert clean[:2] == (12, 132) and clean[2] <= 2 and clean[3] <= 50 and noisy[2] <= 4, (clean, noisy)
    row("synthetic voices", *np.round(clean, 1))
    conversations.quick(verifier)


if __name__ == "__main__":
    if sys.argv[1:] == ["--quick"]:
        quick()
    else:
        main(*sys.argv[1:]) if len(sys.argv) > 2 else sys.exit(__doc__)
