"""The lists that training works from: chunks of the training speech, their folds, and the trials among them."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from dellk.corpus.protocol import target_speakers
from dellk.corpus.sampling import seconds
from dellk.errors import DellkError, log
from dellk.io.lists.data_dir import (
    Utterance,
    audio_lists,
    has_file,
    pair_lines,
    read_part,
    read_utterances,
    trial_lines,
)
from dellk.io.store.atomic import write_text
from dellk.io.streams import open_input
from dellk.settings.base import Run
from dellk.settings.training import TrainSettings
from dellk.training import chunks, survey
from dellk.training.folds import assign_folds, fold_trials

_NARROW_FRACTION = 0.05  # so few recordings do not take the band from all the others
_COHORT_CHUNKS = 300
_MIN_NETWORK_SECONDS = 6 * 3600  # a network may embed this much in all, or twice the evaluation's audio
_CALIBRATION_SECONDS = 3600  # of which the calibration of decisions takes about this much


@dataclass(frozen=True)
class Facts:
    """What was measured."""

    sample_rate: int
    narrow_recordings: int
    train_seconds: float
    enrolment_seconds: float
    enrolment_utterances: int
    test_seconds: float
    shared_attributes: list[str]
    within_sessions: bool  # too few speakers have a second session, so target trials lie within one


def read_facts(folder: str) -> Facts:
    with open_input(f"{folder}/facts.json", by_content=True) as file:
        return Facts(**json.load(file))


def write_plan(data: str, lists: str, folder: str, channel: int | None, settings: TrainSettings, run: Run) -> None:
    if not has_file(f"{lists}/train", "wav.scp"):
        raise DellkError(f"{data}/train has no wav.scp; chunks are cut from audio, so give DATA its wav.scp files")
    train = read_part(f"{lists}/train")
    shape, attributes = survey.trial_shape(lists, run), survey.shared_attributes(data, lists)
    sources = survey.with_ends(chunks.varied_sample(chunks.stretches(train), settings.pieces), run)
    if (count := len({clip.speaker for clip in sources})) < 2 * settings.folds:
        raise DellkError(
            f"train has {count} speakers, and {settings.folds} folds need {2 * settings.folds}; "
            "add speakers, or lower --folds"
        )
    if within_sessions := len(target_speakers(sources)) < 2 * settings.folds:
        sources = chunks.in_halves(sources)

    targets = set(target_speakers(sources))
    fold_of = assign_folds(sources, settings.folds, attributes)
    tests, longer = chunks.training_chunks(sources, shape, settings.pieces)
    models = chunks.enrolments([clip for clip in sources if clip.speaker in targets], shape)
    trials = fold_trials(models, tests, fold_of, attributes)
    enrolled = [clip for name in sorted(models, key=lambda name: name[-1]) for clip in models[name]]  # speakers in turn
    everything = list({clip.key: clip for clip in [*tests, *longer, *enrolled]}.values())

    evaluated = read_utterances(f"{lists}/evaluated")
    bands = survey.bandwidths([*read_utterances(f"{lists}/train"), *evaluated], channel, run)
    rate = survey.sample_rate_for(bands, _NARROW_FRACTION)
    facts = Facts(
        sample_rate=rate,
        narrow_recordings=int((2 * bands + 1 < rate).sum()),
        train_seconds=sum(map(seconds, sources)),
        enrolment_seconds=statistics.median(map(sum, shape.enrolment_seconds)),
        enrolment_utterances=round(statistics.median(map(len, shape.enrolment_seconds))),
        test_seconds=statistics.median(shape.test_seconds),
        shared_attributes=[attribute.name for attribute in attributes],
        within_sessions=within_sessions,
    )
    usual_seconds = statistics.mean(shape.test_seconds)
    evaluated_seconds = sum(u.end - u.start if u.end else usual_seconds for u in evaluated)
    budget = max(2 * evaluated_seconds, _MIN_NETWORK_SECONDS) - evaluated_seconds - _CALIBRATION_SECONDS
    cohort = (longer or tests)[:_COHORT_CHUNKS]
    in_trials = [clip for clip in tests if clip.speaker in targets]
    for_network = _within(budget, _interleaved(in_trials, enrolled, cohort) + everything)

    files = {f"all/{name}": text for name, text in audio_lists(everything).items()}
    files |= {f"network/{name}": text for name, text in audio_lists(for_network).items()}
    files |= {
        "all/utt2spk": pair_lines((clip.key, clip.speaker) for clip in everything),
        "cohort/utt2spk": pair_lines((clip.key, clip.speaker) for clip in cohort),
        "enroll/utt2spk": pair_lines((clip.key, name) for name, clips in models.items() for clip in clips),
        "spk2fold": pair_lines(fold_of.items()),
        "trials": trial_lines(trials),
        "facts.json": json.dumps(asdict(facts), indent=1) + "\n",
    }
    for name, text in files.items():
        write_text(f"{folder}/{name}", text)
    log.info("%d chunks, and %d trials of %d held-out speakers", len(everything), len(trials), len(fold_of))


def _interleaved(*lists: Sequence[Utterance]) -> list[Utterance]:
    """Any beginning of the result holds the same fraction of each list."""
    placed = [(place / len(clips), clip) for clips in lists for place, clip in enumerate(clips)]
    return [clip for _, clip in sorted(placed, key=lambda pair: pair[0])]


def _within(budget: float, clips: Sequence[Utterance]) -> list[Utterance]:
    """The first clips, as far as their seconds fit the budget."""
    kept = []
    for clip in dict.fromkeys(clips):
        if (budget := budget - seconds(clip)) < 0:
            break
        kept.append(clip)
    return kept
