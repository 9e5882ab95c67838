"""measure-band, and cut-pieces: measure the audio and the real trials, and cut training speech to match."""

import random
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from dellk.commands.command import arguments, command
from dellk.commands.options import channel_option
from dellk.corpus.protocol import Clip, grouped
from dellk.errors import DellkError
from dellk.frontend.band import BandMeter
from dellk.io.lists.data_dir import Utterance, pair_lines, read_utterances, trial_lines
from dellk.io.lists.parts import audio_lists, has_file, read_part
from dellk.io.lists.trial_files import read_key
from dellk.io.store.atomic import write_text
from dellk.io.store.records import Record
from dellk.runner.loop import Loop, log
from dellk.runner.recordings import map_listed
from dellk.scoring.trials import match_names
from dellk.settings.augmentation import PerturbSettings
from dellk.settings.base import Run
from dellk.settings.corpus import PieceSettings
from dellk.training import chunks as pieces

_REAL_SAMPLE = 300  # models, and as many tests
_BAND_SECONDS = 10
_RATES = (8000, 11025, 16000)  # above 8 kHz, speech says little more about its speaker
_NARROW_SHARE = 0.05  # so few recordings do not take the band from all the others
_COHORT_PIECES = 300


@command("cut-pieces", skips=True, example="dellk cut-pieces exp/lists exp/pieces")
@arguments("LISTS", "DIR>")
@channel_option
def cut_pieces(lists: str, output: str, channel: int | None, settings: PieceSettings, run: Run) -> None:
    """LISTS is from make-lists. Of the real trials, only the durations, the enrolment sizes and the sexes are used.
    DIR/facts.conf says what was measured.
    """
    if not has_file(f"{lists}/train", "wav.scp"):
        raise DellkError(f"{lists}/train has no wav.scp; pieces are cut from audio, so give DATA its wav.scp files")
    train, enroll, test = ([clip for clip, _ in read_part(f"{lists}/{name}")] for name in ("train", "enroll", "test"))
    chance, real_models = random.Random(0), list(grouped(enroll, lambda clip: clip.speaker).values())
    real_models = chance.sample(real_models, min(len(real_models), _REAL_SAMPLE))
    real_tests = chance.sample(test, min(len(test), _REAL_SAMPLE))
    sources = pieces.varied_sample(pieces.stretches(train), settings.most_pieces)
    ends, bands = _measure([*sources, *real_tests, *(clip for own in real_models for clip in own)], channel, run)

    def timed(clips: Iterable[Clip]) -> list[Clip]:
        return [replace(clip, end=ends[clip.key]) for clip in clips if clip.key in ends]

    demands = pieces.Demands(
        [pieces.seconds(clip) for clip in timed(real_tests)],
        [lengths for own in real_models if (lengths := [pieces.seconds(clip) for clip in timed(own)])],
        _is_same_sex(lists, enroll, test),
    )
    if not (demands.test_seconds and demands.enrolment_seconds):
        raise DellkError(f"none of the audio of {lists}/test or {lists}/enroll can be read; check their wav.scp")
    sources, one_recording = _with_enough_recordings(timed(sources), settings.folds)
    fold_of = pieces.assign_folds(sources, settings.folds)
    tests, longer = pieces.training_pieces(sources, demands, settings.most_pieces)
    models = pieces.enrolments([clip for clip in sources if clip.speaker in fold_of], demands)
    trials = pieces.held_out_trials(models, tests, fold_of, demands)
    everything = list(
        {clip.key: clip for clip in [*tests, *longer, *(clip for own in models.values() for clip in own)]}.values()
    )
    rate = _rate_for(bands, _NARROW_SHARE)
    facts = {
        "sample_frequency": rate,
        "narrow_recordings": int((2 * bands + 1 < rate).sum()),
        "train_seconds": round(sum(map(pieces.seconds, sources))),
        "enrolment_seconds": round(statistics.median(map(sum, demands.enrolment_seconds))),
        "enrolment_utterances": round(statistics.median(map(len, demands.enrolment_seconds))),
        "test_seconds": round(statistics.median(demands.test_seconds)),
        "one_recording": int(one_recording),
    }
    files = {f"all/{name}": text for name, text in audio_lists(everything).items()} | {
        "train/utt2spk": pair_lines((clip.key, clip.speaker) for clip in everything),
        "cohort/utt2spk": pair_lines((clip.key, clip.key) for clip in (longer or tests)[:_COHORT_PIECES]),
        "enroll/utt2spk": pair_lines((clip.key, name) for name, own in models.items() for clip in own),
        "spk2fold": pair_lines(fold_of.items()),
        "trials": trial_lines(trials),
        "facts.conf": "".join(f"{name}={value}\n" for name, value in facts.items()),
    }
    for name, text in files.items():
        write_text(f"{output}/{name}", text)
    log.info(
        "%d pieces; %d trials of %d speakers in %d folds", len(everything), len(trials), len(fold_of), settings.folds
    )


@command("measure-band", example="dellk measure-band data/train -")
@arguments("DATA_DIR|WAV_SCP", "OUT>")
@channel_option
def measure_band(data_dir: str, output: str, channel: int | None, run: Run) -> None:
    """It is 8000, 11025 or 16000, by the narrowest of 300 utterances. Headers are not trusted."""
    clips = [
        Clip(one.key, "", "", one.source, None, one.start, one.end, one.channel) for one in read_utterances(data_dir)
    ]
    sample = random.Random(0).sample(clips, min(len(clips), _REAL_SAMPLE))
    write_text(output, f"{_rate_for(_measure(sample, channel, replace(run, skip_failed=True))[1], 0)}\n")


def _rate_for(bands: np.ndarray, narrow_share: float) -> int:
    """The highest rate whose band all but that share of the recordings have."""
    return max([_RATES[0], *(rate for rate in _RATES if np.mean(2 * bands + 1 < rate) <= narrow_share)])


def _measure(clips: Sequence[Clip], channel: int | None, run: Run) -> tuple[dict[str, float], np.ndarray]:
    """Where each clip ends, and the bandwidth of the recordings. Only a clip without an end is decoded whole."""
    ends = {clip.key: clip.end for clip in clips if clip.end is not None}
    wanted = {
        clip.key: Utterance(clip.key, clip.source, clip.start, None, clip.channel) for clip in clips if clip.end is None
    }
    for own in grouped((clip for clip in clips if clip.end is not None), lambda clip: clip.source).values():
        clip = min(own, key=lambda clip: clip.start)
        end = min(ends[clip.key], clip.start + _BAND_SECONDS)
        wanted[clip.key] = Utterance(clip.key, clip.source, clip.start, end, clip.channel)

    def measure(_: str, blocks: Iterable[np.ndarray], rate: float) -> list[np.ndarray]:
        meter = BandMeter(rate)
        return [np.array([sum(map(len, meter.watching(blocks))) / rate, meter.bandwidth()])]

    bands = []
    with Loop(run, Record()) as loop:
        for key, ((length, band),) in map_listed(measure, list(wanted.values()), channel, PerturbSettings(), loop):
            bands.append(band)
            if length >= 0.1:
                ends.setdefault(key, wanted[key].start + int(100 * length) / 100)
    return ends, np.array(bands)


def _is_same_sex(lists: str, enroll: list[Clip], test: list[Clip]) -> bool:
    """Whether the real nontarget trials are, as far as the sexes are known."""
    key, is_target = read_key(f"{lists}/trials")
    sides = []
    for column, sexes in (
        (key.models, {clip.speaker: clip.sex for clip in enroll}),
        (key.tests, {clip.key: clip.sex for clip in test}),
    ):
        known = np.array([(sex or "?").lower()[0] for sex in sexes.values()])
        sides.append(known[match_names(column.names, list(sexes))][column.codes[~is_target]])
    return bool(np.mean((sides[0] == sides[1]) & (sides[0] != "?")) > 0.9)


def _with_enough_recordings(sources: list[Clip], folds: int) -> tuple[list[Clip], bool]:
    """The sources, and whether target trials have to lie within one recording."""
    speakers = grouped(sources, lambda clip: clip.speaker).values()
    if len(speakers) < 2 * folds:
        raise DellkError(
            f"train has {len(speakers)} speakers, and {folds} folds need {2 * folds}; add some, or lower --folds"
        )
    if sum(len({clip.recording for clip in own}) > 1 for own in speakers) >= 2 * folds:
        return sources, False
    return pieces.in_halves(sources), True
