"""Fit the calibration that dellk ships for a network, on the training speakers of the four corpora.

usage: calibrate_network.py NETWORK SHARED NAME

NETWORK was imported with --allow-upsample. SHARED holds the corpora, rooms and noises. The result is
dellk/deploy/calibrations/NAME.calibration. Some kinds of condition, and every second room and noise clip, are left for
benchmarks/decisions.py.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy.signal import resample_poly

import dellk
from dellk.corpus.grouping import grouped, grouped_by
from dellk.deploy.calibration import Calibration
from dellk.deploy.calibration_trials import CalibrationTrials
from dellk.deploy.measures import SECONDS, stacked
from dellk.deploy.networks import CALIBRATIONS
from dellk.io.lists.data_dir import Utterance, optional_map, read_part
from dellk.io.store.container import Container, write_container

sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))
from conditions import RARE, RATE, USUAL, Conditions

SHORT, VARIED = (2, 3, 4.5, 7, 7), (1.5, 2.5, 4, 6, 8, 16)  # seconds
ACROSS_CONDITIONS = 0.1  # the part that is kept of the trials between clean audio and another condition


@dataclass(frozen=True)
class Set:
    corpus: str
    condition: str
    speakers: int
    clips: int  # of each speaker
    lengths: tuple[float, ...]
    seed: int = 0
    several_sessions: bool = True


SETS = [
    Set("libri16k", "clean", 40, 9, VARIED),
    Set("voice16k", "clean", 114, 2, (8,)),
    Set("ocean16k", "clean", 40, 3, VARIED),
    Set("libri8k", "clean", 50, 3, VARIED),
    Set("voice16k", "clean", 200, 1, (6,), seed=1, several_sessions=False),
    Set("voice16k", "fast", 120, 1, (8,), seed=1, several_sessions=False),
    Set("libri16k", "fast", 9, 4, SHORT, seed=1, several_sessions=False),
    *(Set("voice16k", condition, 60, 1, (8,), seed=1, several_sessions=False) for condition in ("tinny", "hall")),
    *(Set("libri16k", condition, 40, 3, SHORT, seed=1) for condition in ("room", "noise")),
    *(Set("libri16k", condition, 40, 3, SHORT) for condition in USUAL),
    *(Set("ocean16k", condition, 20, 2, SHORT) for condition in USUAL),
    *(Set("voice16k", condition, 25, 2, (6,)) for condition in USUAL),
    *(Set("libri16k", condition, 40, 2, SHORT) for condition in RARE),
    *(Set("ocean16k", condition, 20, 1, SHORT) for condition in RARE),
    *(Set("voice16k", condition, 20, 2, (6,)) for condition in RARE),
]


@dataclass(frozen=True, eq=False)
class Speaker:
    name: str
    group: str  # impostors have one sex, age group and language
    sessions: list[list[Utterance]]


@dataclass(frozen=True, eq=False)
class Clip:
    set: Set
    speaker: str
    group: str
    session: int
    embedding: dellk.Embedding


@cache
def training_speakers(corpus: Path) -> list[Speaker]:
    """ocean16k's speakers have one session, which is cut in two."""
    data = str(corpus / "data/train")
    ages, languages = (optional_map(data, name, "SPEAKER VALUE") for name in ("spk2age", "spk2lang"))
    speakers = []
    for name, spoken in grouped_by("speaker", read_part(data)).items():
        sessions = list(grouped_by("session", spoken).values())
        group = f"{spoken[0].sex} {int(ages.get(name, 18)) < 18} {languages.get(name)}"
        speakers.append(Speaker(name, group, [spoken[:10], spoken[10:]] if corpus.name == "ocean16k" else sessions))
    return speakers


@cache
def session_start(speaker: Speaker, session: int, seconds: int) -> np.ndarray:
    parts = []
    for clip in speaker.sessions[session]:
        samples, rate = clip.read_audio()
        parts.append(samples if rate == RATE else resample_poly(samples, RATE, rate))
        if sum(map(len, parts)) > seconds * RATE:
            break
    return np.concatenate(parts)


def embedded(verifier: dellk.Verifier, shared: Path, wanted: Set, alter: Conditions) -> Iterator[Clip]:
    condition = wanted.condition
    random = np.random.default_rng([wanted.seed, len(condition), sum(condition.encode())])
    speakers = random.permutation(np.array(training_speakers(shared / wanted.corpus)))
    suitable = [speaker for speaker in speakers if (len(speaker.sessions) > 1) == wanted.several_sessions]
    sources, clips = [], []
    for speaker in suitable[: wanted.speakers]:
        for number in range(wanted.clips):
            session = number % len(speaker.sessions)
            samples = session_start(speaker, session, 14 if wanted.corpus == "ocean16k" else 20)
            length = int(random.choice(wanted.lengths) * RATE)
            clips.append(samples[random.integers(max(len(samples) - length, 1)) :][:length])
            sources.append((speaker, session))

    groups = sorted({speaker.group for speaker, _ in sources})
    shift = 2 * wanted.seed + len(wanted.corpus)  # so that the sets have different rooms and noises
    altered = alter(clips, condition, [groups.index(speaker.group) + shift for speaker, _ in sources])
    for samples, (speaker, session) in zip(altered, sources, strict=True):
        with suppress(dellk.DellkError):  # a clip may have no speech
            yield Clip(wanted, speaker.name, speaker.group, session, verifier.embed_samples(samples, RATE))


def trials_of(verifier: dellk.Verifier, clips: list[Clip]) -> CalibrationTrials:
    """Each clip is an enrolment and a test. The clips of one session in one set are also enrolled together."""
    clips = [clip for clip in clips if clip.embedding.speech[SECONDS] >= 1]
    sessions = grouped(((clip.set, clip.speaker, clip.session), clip) for clip in clips)
    enrolments = [[clip] for clip in clips] + [files for files in sessions.values() if len(files) > 1]
    embeddings = [[clip.embedding for clip in files] for files in enrolments]
    scores = verifier.scores(embeddings, [clip.embedding for clip in clips])

    def numbers(label: Callable[[Clip], str]) -> np.ndarray:
        return np.unique([label(files[0]) for files in enrolments], return_inverse=True)[1]

    def is_same(label: Callable[[Clip], str]) -> np.ndarray:
        return np.equal.outer(numbers(label), numbers(label)[: len(clips)])

    owners = numbers(lambda clip: clip.speaker)
    is_clean = np.array([files[0].set.condition == "clean" for files in enrolments])
    is_shared = is_same(lambda clip: f"{clip.set.condition} {clip.set.seed}")
    is_drawn = np.random.default_rng(0).random(scores.shape, np.float32) < ACROSS_CONDITIONS
    is_trial = is_shared | (is_drawn & (is_clean[:, None] | is_clean[: len(clips)]))
    is_trial &= is_same(lambda clip: clip.set.corpus + clip.group)
    # Targets cross sessions, so ocean16k has none.
    is_trial &= ~is_same(lambda clip: f"{clip.speaker} {clip.session if clip.set.corpus != 'ocean16k' else ''}")

    measures = [stacked([embedding.speech for embedding in files]) for files in embeddings]
    return CalibrationTrials(measures, owners, ~is_clean, np.argwhere(is_trial), scores[is_trial])


def save(name: str, verifier: dellk.Verifier, calibration: Calibration) -> None:
    state, probe = calibration.state(), verifier.network.probe
    arrays = {"probe": probe / np.linalg.norm(probe), "cohort": calibration.cohort.astype(np.float16)}
    write_container(
        f"{CALIBRATIONS}/{name}.calibration", Container("calibration", {"settings": state.settings}, arrays)
    )


def main(network: str, shared: str, name: str) -> None:
    verifier, alter = dellk.load_verifier(network), Conditions(Path(shared), half=0)
    clips = [clip for wanted in SETS for clip in embedded(verifier, Path(shared), wanted, alter)]
    calibration, _ = trials_of(verifier, clips).fit()
    save(name, verifier, calibration)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 4 else sys.exit(__doc__)
