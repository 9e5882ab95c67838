"""prepare-data and prepare-sre06."""

from collections.abc import Collection
from dataclasses import replace

import click
import numpy as np

from dellk.commands.command import arguments, command
from dellk.commands.options import channel_option, option
from dellk.corpus.protocol import Parts, Trial, split_speakers, training_parts
from dellk.errors import DellkError, log, naming, some
from dellk.io.copies import find_conversions, find_copies
from dellk.io.lists.audio_checks import try_decoding
from dellk.io.lists.corpora import SphereFiles, folder_clips, warn_of_subsets
from dellk.io.lists.data_dir import Utterance, part_files, trial_lines
from dellk.io.lists.declared import ListSettings
from dellk.io.lists.enrolments import read_enrolments
from dellk.io.lists.experiment import log_sizes, write_folders
from dellk.io.lists.text import read_rows
from dellk.io.lists.trial_files import read_key
from dellk.io.store.atomic import new_folder, write_text
from dellk.io.streams import NOT_ONE_LINE_OF_UTF8, portable_path
from dellk.parallel import ordered_map
from dellk.runner.loop import Loop
from dellk.scoring.trials import Column, Trials, find_names
from dellk.settings.base import Run
from dellk.settings.corpus import ProtocolSettings


@command("prepare-data", skips=True, example="dellk prepare-data recordings data")
@arguments("AUDIO_DIR", "DATA")
@click.option(
    "--layout", type=click.Choice(["folders", "librispeech", "voxceleb"]), default="folders", show_default=True
)
@option("--pattern", "REGEX", "Find the speaker in each file's path with a group, such as '^([^_]+)_'.")
@option("--trials", "FILE", "Use these trials between utterances, such as VoxCeleb's.")
@channel_option
def prepare_data(
    audio_dir: str,
    data: str,
    layout: str,
    pattern: str | None,
    trials: str | None,
    channel: int | None,
    settings: ProtocolSettings,
    run: Run,
    columns: ListSettings,
) -> None:
    """AUDIO_DIR holds SPEAKER/FILE, where each file is a session, or SPEAKER/SESSION/FILE. Evaluation speakers are
    kept out of training, and no trial has both sides in one session. Copies and conversions of a file
    are left out.
    """
    if pattern and layout != "folders":
        raise DellkError("--pattern takes the place of --layout; give only one")
    key = read_key(trials, columns=columns) if trials else None
    found = folder_clips(audio_dir, layout, pattern)
    if layout == "folders" and not pattern:
        warn_of_subsets(audio_dir, found)
    with Loop(run, "files") as loop:
        clips = []
        for clip in found:
            clip.source, clip.channel = portable_path(clip.source), channel
            if NOT_ONE_LINE_OF_UTF8.search(clip.source):
                loop.fail(ascii(clip.source), "a wav.scp cannot hold a name that is not one line of UTF-8; rename it")
            else:
                clips.append(clip)
        if layout == "folders":
            clips, copies = _usable(clips, loop)
        else:
            copies = find_copies(clip.source for clip in clips)
        with naming(audio_dir):
            sides = _trial_sides(clips, key[0]) if key else []
        clips = _without_copies(clips, copies, {clip.source for side in sides for clip in side}, loop)
        loop.done = len(clips)
    with naming(audio_dir):
        parts, pairs = _given_trials(clips, sides, *key, settings) if key else split_speakers(clips, settings)
    _write_data(parts, pairs, data)


def _write_data(parts: Parts, trials: list[Trial], target: str) -> None:
    with new_folder(target) as folder:
        write_folders(folder, {name: part_files(part) for name, part in parts.items()})
        write_text(f"{folder}/trials", trial_lines(trials))
    log_sizes(parts)
    log.info("%d trials, %d of them target", len(trials), sum(same for _, _, same in trials))


def _usable(clips: list[Utterance], loop: Loop) -> tuple[list[Utterance], list[list[str]]]:
    """Those that start to decode, and the groups of files among them that sound the same.

    In a mixed folder, --channel concerns only the files that have several.
    """
    prints = {}
    outcomes = ordered_map(try_decoding, clips, loop.run.threads)
    for clip, outcome in loop.progress(zip(clips, outcomes, strict=True), len(clips)):
        if isinstance(outcome, str):
            loop.fail(clip.key, outcome)
        else:
            prints[clip.source] = outcome
    return [clip for clip in clips if clip.source in prints], find_conversions(prints)


def _without_copies(
    clips: list[Utterance], copies: list[list[str]], in_trials: Collection[str], loop: Loop
) -> list[Utterance]:
    """Of one speaker's copies the first stays. Copies under several speakers fail, as no label can be trusted.

    Files that the user's own trials name always stay.
    """
    by_source = {clip.source: clip for clip in clips}
    for sources in copies:
        group = [by_source[source] for source in sources]
        kept = [source for source in sources if source in in_trials]
        if len(kept) > 1:
            log.warning("the trials name files that are copies of each other: %s", some(kept))
        for clip in group:
            others = [other.source for other in group if other.speaker != clip.speaker]
            if not (kept or others):
                kept = [clip.source]
            if clip.source in kept:
                continue
            del by_source[clip.source]
            if others:
                loop.fail(clip.key, f"{clip.source} is a copy of another speaker's {others[0]}; remove the wrong one")
            else:
                log.warning("left out %s, a copy of %s", clip.source, kept[0])
    return list(by_source.values())


def _trial_sides(clips: list[Utterance], key: Trials) -> list[list[Utterance]]:
    sides = []
    for names in (key.models.names, key.tests.names):
        places = find_names(
            names,
            [clip.key for clip in clips],
            f"utterances of {key.source}",
            "it",
            "give the folder that holds all the audio",
        )
        sides.append([clips[place] for place in places])
    return sides


def _given_trials(
    clips: list[Utterance], sides: list[list[Utterance]], key: Trials, is_target: np.ndarray, settings: ProtocolSettings
) -> tuple[Parts, list[Trial]]:
    """Trials between single utterances, as VoxCeleb's are. All other speakers train."""
    models, tests = sides
    evaluated = {clip.speaker for clip in models + tests}
    parts = training_parts([clip for clip in clips if clip.speaker not in evaluated], settings)
    if unused := len(clips) - len(parts["train"]) - len({*models, *tests}):
        log.info("left out %d files of evaluation speakers that no trial names", unused)
    parts |= {"enroll": [replace(clip, speaker=clip.key) for clip in models], "test": tests}
    return parts, _listed(key, is_target, [clip.key for clip in models], tests)


def _listed(key: Trials, is_target: np.ndarray, models: list[str], tests: list[Utterance]) -> list[Trial]:
    model_ids = Column(models, key.models.codes).ids()
    test_ids = Column([clip.key for clip in tests], key.tests.codes).ids()
    return list(zip(model_ids, test_ids, is_target.tolist(), strict=True))


@command(
    "prepare-sre06",
    example="dellk prepare-sre06 --audio sre06 --audio sre04 --trn male.trn --trn female.trn key sre04.list data",
)
@arguments("KEY", "TRAINING_LIST", "DATA")
@option("--audio", "DIR", "A folder to search for SPHERE files.", multiple=True, required=True)
@option("--trn", "FILE", "NIST's enrolment list.", multiple=True, required=True)
def prepare_sre06(
    key: str,
    training_list: str,
    data: str,
    audio: tuple[str, ...],
    trn: tuple[str, ...],
    settings: ProtocolSettings,
    columns: ListSettings,
) -> None:
    """KEY has lines of MODEL [SEX] SEGMENT SIDE LABEL. TRAINING_LIST names other speakers' calls, such as SRE04's, in
    lines of SPEAKER SEX [CORPUS] SEGMENT SIDE.
    """
    files = SphereFiles(audio)
    trials, is_target = read_key(key, ["sex", "gender"], columns=columns)
    models = trials.models.names
    enrolments = {model: names for source in trn for model, names in read_enrolments(source).items()}
    find_names(models, list(enrolments), "models", " and ".join(trn), "add a --trn")
    calls = [row.fields for row in read_rows(training_list, "SPEAKER SEX [CORPUS] SEGMENT SIDE")]
    sexes = {}
    if column := trials.conditions.get("sex") or trials.conditions.get("gender"):
        sexes = {model: sex.lower()[0] for model, sex in zip(trials.models.ids(), column.ids(), strict=True)}
    # The key names no speakers: a test's speaker is known only as a model that it matches.
    speakers = dict(zip(trials.tests[is_target].ids(), trials.models[is_target].ids(), strict=True))
    tests = [files.clip(name, speakers.get(name)) for name in trials.tests.names]
    training = [files.clip(f"{segment}:{side}", speaker, sex.lower()) for speaker, sex, *_, segment, side in calls]
    parts = training_parts(training, settings)
    parts["enroll"] = [files.clip(name, model, sexes.get(model)) for model in models for name in enrolments[model]]
    parts["test"] = tests
    _write_data(parts, _listed(trials, is_target, models, tests), data)
