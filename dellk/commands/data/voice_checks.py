"""What a model hears to be wrong in a DATA directory: copies, mislabelled audio, and one voice under two names."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dellk.deploy.audio import FRAMES_PER_SECOND, excerpt, speech_samples
from dellk.deploy.clustering import unit_rows
from dellk.deploy.system import System
from dellk.deploy.voices import window_vectors
from dellk.errors import DellkError
from dellk.frontend.features import speech_frames
from dellk.indexing import slices
from dellk.io.lists.data_dir import DataDirectory, Utterance
from dellk.reporting.labels import doubtful_labels
from dellk.reporting.sides import find_sides
from dellk.reporting.trial_table import TrialTable
from dellk.runner.loop import Loop
from dellk.runner.recordings import map_listed
from dellk.scoring.faults import duplicate_speakers
from dellk.scoring.trials import Column
from dellk.settings.augmentation import PerturbSettings
from dellk.settings.base import Run

_SECONDS = 30  # at most, of each utterance
_RANDOM_SPEAKERS = 8  # that each utterance is tried against, beside its own and the closest other
_BLOCK_ROWS = 256


def heard_problems(
    system: System, channel: int | None, threads: int, parts: Mapping[str, DataDirectory]
) -> Iterator[str]:
    """Of the parts that name speakers. The names in test get a prefix, which shows a leak as one."""
    utterances = {}
    for name, prefix in (("", ""), ("background", ""), ("train", ""), ("test", "test/")):
        for each in parts.get(name, []):
            if not each.source:
                raise DellkError(f"--model needs audio, and {each.key} has none; list it in wav.scp")
            utterances[prefix + each.key] = replace(each, key=prefix + each.key, speaker=prefix + each.speaker)

    def heard(_: str, blocks: Iterable[np.ndarray], rate: float) -> list[np.ndarray]:
        samples = excerpt(blocks, rate, _SECONDS)
        speech = speech_samples(samples, rate, speech_frames([samples], rate))
        if not len(speech):
            raise DellkError("it has no speech")
        (vector,) = window_vectors(system, speech, rate, np.array([[0, len(speech) / rate]]))
        return [vector.astype(np.float32), loudness_changes(samples, rate).astype(np.float16)]

    with Loop(Run(threads, skip_failed=True)) as loop:
        results = dict(map_listed(heard, list(utterances.values()), channel, PerturbSettings(), loop))
    vectors, changes = zip(*results.values(), strict=True)
    return problems_of([utterances[key] for key in results], np.array(vectors), changes)


def loudness_changes(samples: np.ndarray, rate: float) -> np.ndarray:
    """A unit vector with a value for each 10 ms. It survives codecs, and no two takes of a sentence share it."""
    powers = np.add.reduceat(samples**2, np.arange(0, len(samples), rate / FRAMES_PER_SECOND).astype(int))
    changes = np.gradient(np.log(powers + 0.01 * powers.mean()))
    return changes / np.linalg.norm(changes)


def problems_of(utterances: list[Utterance], vectors: np.ndarray, changes: Sequence[np.ndarray]) -> Iterator[str]:
    """From each utterance's embedding and `loudness_changes`."""
    keys = [utterance.key for utterance in utterances]
    vectors = unit_rows(vectors - vectors.mean(axis=0))
    # Two sentences of one session can be closer than a copy is, so the embeddings only say which pairs to compare.
    neighbours = enumerate(_closest(vectors, vectors, np.arange(len(keys))))
    for first, second in sorted({tuple(sorted(pair)) for pair in neighbours}):
        if first != second and _are_copies(changes[first], changes[second]):
            yield f"{keys[first]} and {keys[second]} are copies of one recording; remove one"

    names, speakers = np.unique([utterance.speaker for utterance in utterances], return_inverse=True)
    if not 1 < len(names) < len(utterances):
        return
    trials = _speaker_trials(Column(names.tolist(), speakers), keys, vectors)
    sides = find_sides(trials, {"enroll": utterances, "test": utterances})
    for row in doubtful_labels(trials, sides).rows:
        yield (
            f"the {row['level']} {row['recording']} does not sound like its speaker {row['speaker']}, and is closest "
            f"to {row['closest']}; listen, and correct its label"
        )
    met = sides.speakers.of(trials.nontargets)
    for first, second, _, _ in duplicate_speakers(met, trials.nontargets.scores, trials.threshold):
        yield f"the speakers {met.names[first]} and {met.names[second]} sound like one person; listen, and merge them"


def _are_copies(changes: np.ndarray, others: np.ndarray) -> bool:
    by_chance = 11 / np.sqrt(min(len(changes), len(others)))  # short clips correlate more
    return bool(np.correlate(changes.astype(float), others, "full").max() > np.clip(by_chance, 0.4, 0.9))


def _speaker_trials(speakers: Column, tests: list[str], vectors: np.ndarray) -> TrialTable:
    """Each utterance against the mean of its speaker's others, the closest other speaker, and a few more."""
    own = speakers.codes
    sums = np.zeros((len(speakers.names), vectors.shape[1]), np.float32)
    np.add.at(sums, own, vectors)
    means = unit_rows(sums)
    closest = _closest(vectors, means, own)
    random = (own + np.random.default_rng(0).integers(1, len(means), (_RANDOM_SPEAKERS, len(own)))) % len(means)
    models = np.vstack([own, closest, random])
    scores = np.array([np.vecdot(vectors, means[row]) for row in models])
    scores[0] = np.vecdot(vectors, unit_rows(sums[own] - vectors))
    has_others = np.bincount(own)[own] > 1
    threshold = (np.median(scores[0, has_others]) + np.median(scores[1])) / 2
    rows, columns = np.nonzero(has_others | (models != own))
    tried = Column(speakers.names, models[rows, columns]), Column(tests, columns)
    return TrialTable(*tried, rows == 0, scores[rows, columns], threshold)


def _closest(vectors: np.ndarray, others: np.ndarray, excluded: np.ndarray) -> np.ndarray:
    """Each vector's closest row of `others` but the one that is excluded for it."""
    found = []
    for block in slices(len(vectors), _BLOCK_ROWS):
        cosines = vectors[block] @ others.T
        np.put_along_axis(cosines, excluded[block, None], -np.inf, axis=1)
        found.append(cosines.argmax(axis=1))
    return np.concatenate(found)
