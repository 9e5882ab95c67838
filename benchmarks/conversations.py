"""How well dellk finds who spoke when, a second voice in a file, and the faults of a corpus.

    python benchmarks/conversations.py MODEL DATA [--count N]
    python benchmarks/conversations.py --quick

DATA is a data directory with utt2recording, such as libri16k's test. People are enrolled from their first session, and
speak in conversations from their others. --quick only checks the results on synthetic voices.
"""

import argparse
import io
import os
import re
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from scipy.optimize import linear_sum_assignment
from scipy.signal import butter, resample_poly, sosfilt

import dellk
from dellk.corpus.grouping import grouped
from dellk.deploy.audio import speech_samples
from dellk.deploy.voices import has_several
from dellk.frontend.features import speech_frames

LONGEST_TURN, GAP_SECONDS = 7.0, 0.6
TURNS_EACH = 5
SIZES = range(2, 7)
SHORT_TURN_SECONDS = 2.7
FILES = [(4, 0), (8, 0), (16, 0), (4, 2), (8, 3), (16, 3), (16, 6)]  # seconds of speech, and of a second voice in it


@dataclass(frozen=True)
class Person:
    name: str
    sex: str | None
    enrolment: list[np.ndarray]
    sentences: list[np.ndarray]  # from other sessions, if there are any


@dataclass(frozen=True)
class Conversation:
    samples: np.ndarray
    turns: list[tuple[float, float, str]]
    enrolled: list[Person]  # one of them is absent


def read_people(data: str) -> tuple[list[Person], int]:
    """And their sample rate."""
    people = []
    for name, utterances in grouped((each.speaker, each) for each in dellk.read_data(data)).items():
        first, *others = grouped((each.session, each.read_audio()) for each in utterances).values()
        rate = first[0][1]
        spoken = [audio for session in others for audio in session] or first
        enrolment = [samples for samples, _ in first] if others else []
        people.append(Person(name, utterances[0].sex, enrolment, [trimmed(*audio) for audio in spoken]))
    return people, rate


def trimmed(samples: np.ndarray, rate: int) -> np.ndarray:
    frames = np.flatnonzero(speech_frames([samples], rate))
    return samples[frames[0] * rate // 100 : (frames[-1] + 1) * rate // 100]


def conversation(
    people: list[Person], size: int, rate: int, random: np.random.Generator, shortest: float
) -> Conversation:
    """A third of the people are strangers. Half of the turns follow each other without any pause."""
    shuffled = [people[number] for number in random.permutation(len(people))]
    enrolled = [person for person in shuffled if person.enrolment][: size - size // 3 + 1]
    names = {person.name for person in enrolled}
    strangers = [person for person in shuffled if person.name not in names][: size // 3]
    waiting = {person.name: person.sentences[:TURNS_EACH] for person in enrolled[1:] + strangers}
    pieces, turns, position, name = [], [], 0, ""
    while others := [other for other, sentences in waiting.items() if sentences and other != name]:
        name = str(random.choice(others))
        turn = waiting[name].pop()[: round(random.uniform(shortest, LONGEST_TURN) * rate)]
        gap = round(max(random.uniform(-GAP_SECONDS, GAP_SECONDS), 0) * rate)
        pieces += [turn, random.normal(0, 1e-3, gap).astype("f4")]
        turns.append((position / rate, (position + len(turn)) / rate, name))
        position += len(turn) + gap
    return Conversation(np.concatenate(pieces), turns, enrolled)


def by_telephone(samples: np.ndarray, rate: int) -> tuple[np.ndarray, int]:
    """Through a filter of 300 to 3,400 Hz and the GSM full-rate codec."""
    narrow = sosfilt(butter(4, (300, 3400), "bandpass", fs=8000, output="sos"), resample_poly(samples, 8000, rate))
    coded = io.BytesIO()
    soundfile.write(coded, 0.7 * narrow / np.abs(narrow).max(), 8000, "GSM610", format="WAV")
    coded.seek(0)
    return soundfile.read(coded, dtype="float32")


def as_it_is(samples: np.ndarray, rate: int) -> tuple[np.ndarray, int]:
    return samples, rate


def interruption(people: list[Person], rate: int, random: np.random.Generator) -> Conversation:
    """A stranger of the same sex has one short turn, with no pause around it, between two of an enrolled person's."""
    shuffled = [people[number] for number in random.permutation(len(people))]
    host = next(person for person in shuffled if person.enrolment)
    guest = next(person for person in shuffled if person is not host and person.sex == host.sex)
    pieces = [host.sentences[0], guest.sentences[0][: round(SHORT_TURN_SECONDS * rate)], host.sentences[-1]]
    ends = np.cumsum([len(piece) / rate for piece in pieces])
    turns = list(zip([0, *ends[:-1]], ends, [host.name, guest.name, host.name], strict=True))
    return Conversation(np.concatenate(pieces), turns, [host])


def tally(verifier, talks: list[Conversation], rate: int, channel, enrolment_channel) -> Counter:
    """Seconds of each outcome, over the true turns with their own pauses. There is no collar."""
    counts, embeddings = Counter(), {}
    for talk in talks:
        with tempfile.TemporaryDirectory() as work, dellk.Gallery(f"{work}/gallery", verifier) as gallery:
            for person in talk.enrolled:
                if person.name not in embeddings:
                    files = [enrolment_channel(samples, rate) for samples in person.enrolment]
                    embeddings[person.name] = verifier.embed_all(files)
                gallery.enroll(person.name, embeddings[person.name], trust=True)
            found = list(gallery.timeline(channel(talk.samples, rate)))
        enrolled = {person.name for person in talk.enrolled}
        overlaps = Counter()
        for start, end, name in talk.turns:
            counts["enrolled" if name in enrolled else "strangers"] += end - start
            for turn in found:
                seconds = max(min(end, turn.end) - max(start, turn.start), 0)
                overlaps[name, turn.name or turn.stranger] += seconds
                if turn.name:
                    counts["found" if turn.name == name else "misnamed"] += seconds
                    counts["strangers named"] += 0 if name in enrolled else seconds
        names, voices = (list(dict.fromkeys(side)) for side in zip(*overlaps, strict=True)) if found else ([], [])
        table = np.array([[overlaps[name, voice] for voice in voices] for name in names], ndmin=2)
        counts["told apart"] += table[linear_sum_assignment(table, maximize=True)].sum()
        counts["counted"] += len(voices) == len({name for _, _, name in talk.turns})
    return counts


def second_voices(verifier, people: list[Person], rate: int, channel) -> list[float]:
    """For each of FILES, the fraction that are taken for several voices. The two people have the same sex."""
    speech = []
    for person in people:
        samples, own_rate = channel(np.concatenate(person.enrolment or person.sentences), rate)
        samples = resample_poly(samples, int(verifier.sample_rate), own_rate)
        speech.append(speech_samples(samples, verifier.sample_rate, speech_frames([samples], verifier.sample_rate)))
    fractions = []
    for lengths in FILES:
        whole, second = (int(seconds * verifier.sample_rate) for seconds in lengths)
        found = []
        for number, first in enumerate(speech):
            other = next(n for n in np.roll(range(len(people)), -number - 1) if people[n].sex == people[number].sex)
            if len(first) >= whole - second and len(speech[other]) >= second:
                samples = np.insert(first[: whole - second], (whole - second) // 3, speech[other][:second])
                found.append(has_several(verifier, samples))
        fractions.append(float(np.mean(found)))
    return fractions


def measure(
    verifier, people: list[Person], rate: int, count: int, conditions: dict, shortest_turn: float = 1.0
) -> dict[str, dict[str, float]]:
    """Print and return the percentages. Each condition is the channels of the conversations and of the enrolments."""
    random = np.random.default_rng(0)
    talks = [conversation(people, SIZES[number % len(SIZES)], rate, random, shortest_turn) for number in range(count)]
    interruptions = [interruption(people, rate, random) for _ in range(count)]
    print(f"{count} conversations, of {sum(len(talk.samples) for talk in talks) / rate / 60:.0f} minutes in all")
    results = {}
    for title, channels in conditions.items():
        counts, short = (tally(verifier, group, rate, *channels) for group in (talks, interruptions))
        speech = counts["enrolled"] + counts["strangers"]
        results[title] = {
            "found": 100 * counts["found"] / counts["enrolled"],
            "misnamed": 100 * counts["misnamed"] / speech,
            "missed or confused": 100 - 100 * counts["told apart"] / speech,
            "voices counted right": 100 * counts["counted"] / count,
            "of a stranger's short turn misnamed": 100 * short["strangers named"] / short["strangers"],
        }
        print(f"{title}:", ", ".join(f"{value:.1f}% {name}" for name, value in results[title].items()), flush=True)
    return results


def report(verifier, data: str, count: int = 20) -> dict[str, dict[str, float]]:
    people, rate = read_people(data)
    conditions = {"wideband": (as_it_is, as_it_is)}
    if verifier.sample_rate <= 8000 or (verifier.network and not verifier.network.check_band):
        conditions["all by telephone"] = by_telephone, by_telephone
        conditions["by telephone, enrolled wideband"] = by_telephone, as_it_is
    results = measure(verifier, people, rate, count, conditions)
    for title, (channel, _) in list(conditions.items())[:2]:
        fractions = zip(FILES, second_voices(verifier, people, rate, channel), strict=True)
        cells = [f"{second} s of {whole} s: {fraction:.0%}" for (whole, second), fraction in fractions]
        print(f"several voices, {title}, by the second voice's share:", "; ".join(cells), flush=True)
    return results


def planted_faults(model: str, data: str, each: int = 8) -> None:
    """How many faults of each kind `validate --model` finds in a copy of DATA, and how much else it names."""
    utterances = dellk.read_data(data)
    sources = {utterance.key: os.path.abspath(utterance.source) for utterance in utterances}
    speakers = {utterance.key: utterance.speaker for utterance in utterances}
    people = list(grouped((utterance.speaker, utterance) for utterance in utterances).values())
    expected = {"copies": [], "mislabelled files": [], "second names": []}
    with tempfile.TemporaryDirectory() as work:
        for spoken in [spoken for spoken in people if spoken[0].session != spoken[-1].session][:each]:
            name = spoken[0].speaker
            speakers |= {cut.key: f"{name}b" for cut in spoken if cut.session == spoken[0].session}
            expected["second names"].append(rf"speakers {name}b? and {name}b? ")
        for number, (first, *_, last) in enumerate(people[-each:]):
            speakers[first.key] = people[-each - 1 - number][0].speaker
            expected["mislabelled files"].append(f" {first.key} does not")
            samples, rate = last.read_audio()
            copy = f"{last.key}-copy"
            sources[copy], speakers[copy] = f"{work}/{copy}.mp3", last.speaker
            soundfile.write(sources[copy], samples[number % 2 * len(samples) // 4 :], rate, compression_level=0.8)
            expected["copies"].append(f"{last.key} and {copy} are")
        for name, table in (("wav.scp", sources), ("utt2spk", speakers)):
            Path(work, name).write_text("".join(f"{key} {value}\n" for key, value in table.items()))
        printed = subprocess.run(["dellk", "validate", "--model", model, work], capture_output=True, text=True).stderr
    others = [line for line in printed.splitlines() if line.startswith("  ")]
    for kind, patterns in expected.items():
        print(f"{kind}: {sum(bool(re.search(pattern, printed)) for pattern in patterns)} of {len(patterns)} found")
        others = [line for line in others if not re.search("|".join(patterns), line)]
    print(f"{len(others)} other findings among {len(sources)} files", *others, sep="\n")


def quick(verifier=None) -> None:
    from synthetic_verifier import RATE, small_verifier, take

    people = []
    for speaker in range(200, 205):
        takes = [take(speaker, number, 8)[0] for number in range(5)]
        people.append(Person(str(speaker), None, takes[:2], takes[2:]))
    conditions = {"synthetic": (as_it_is, as_it_is)}
    result = measure(verifier or small_verifier(), people, RATE, 2, conditions, shortest_turn=6)["synthetic"]
    assert result["found"] > 60 and result["misnamed"] < 15, result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", nargs="?")
    parser.add_argument("data", nargs="?")
    parser.add_argument("--count", type=int, default=20, help="conversations of each kind")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    if arguments.quick:
        quick()
    else:
        report(dellk.load_verifier(arguments.model), arguments.data, arguments.count)
        planted_faults(arguments.model, arguments.data)
