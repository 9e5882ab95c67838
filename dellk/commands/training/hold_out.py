"""hold-out: trials among training speakers, for calibration and for choosing settings."""

import statistics

from dellk.commands.command import arguments, command
from dellk.corpus.grouping import grouped_by
from dellk.corpus.protocol import cross_session_trials, target_speakers
from dellk.errors import DellkError
from dellk.io.lists.data_dir import common_index, has_file, pair_lines, read_part, trial_lines
from dellk.io.lists.enrolments import read_enrolments
from dellk.io.lists.experiment import with_training_parts
from dellk.io.store.atomic import write_text
from dellk.runner.loop import log
from dellk.settings.corpus import ProtocolSettings
from dellk.settings.training import FoldSettings
from dellk.training.folds import assign_folds

_TESTS_PER_RECORDING = 10


@command("hold-out", example="dellk hold-out data exp/dev")
@arguments("DATA", "DIR>")
def hold_out(data: str, output: str, settings: FoldSettings) -> None:
    """Each fold gets DIR/N/trials and an utt2spk for train, background and enroll, the first two without its speakers.
    Its enrolments and tests are utterances of train. DIR/trials holds all the folds' trials.
    """
    # Of the evaluation parts it reads only how many utterances enrol a model, so as to enrol as many.
    given = ["train", *(name for name in ("background", "cohort") if has_file(f"{data}/{name}", "utt2spk"))]
    index = common_index([f"{data}/{name}" for name in given])
    parts = with_training_parts({name: read_part(f"{data}/{name}", index) for name in given}, data)
    clips = parts["train"]
    cohort_audio = {(clip.source or clip.key, clip.channel) for clip in parts["cohort"]}
    in_cohort = {clip.speaker for clip in clips if (clip.source or clip.key, clip.channel) in cohort_audio}
    sessions = grouped_by("session", clips).values()
    candidates = [clip for session in sessions for clip in session[:_TESTS_PER_RECORDING]]
    speakers = set(target_speakers(clips)) - in_cohort
    if len(speakers) < 2 * settings.folds:
        raise DellkError(
            f"{data}/train has {len(speakers)} speakers outside the cohort with two or more recordings; "
            f"{settings.folds} folds need {2 * settings.folds}, so add speakers or lower --folds"
        )
    per_model = 1
    if has_file(f"{data}/enroll", "utt2spk"):
        per_model = round(statistics.median(map(len, read_enrolments(f"{data}/enroll/utt2spk").values())))
    fold_of = assign_folds([clip for clip in clips if clip.speaker in speakers], settings.folds)
    everything = []
    for fold in range(settings.folds):
        folder = f"{output}/{fold + 1}"
        held = {speaker for speaker in speakers if fold_of[speaker] == fold}
        for name in ("train", "background"):
            kept = [(clip.key, clip.speaker) for clip in parts[name] if clip.speaker not in held]
            write_text(f"{folder}/{name}/utt2spk", pair_lines(kept))
        tests = [clip for clip in candidates if clip.speaker in held]
        enrolled, trials = cross_session_trials(tests, ProtocolSettings())
        models = grouped_by("session", enrolled).values()
        labels = [(clip.key, clip.session) for model in models for clip in model[:per_model]]
        write_text(f"{folder}/enroll/utt2spk", pair_lines(labels))
        write_text(f"{folder}/trials", trial_lines(trials))
        everything += trials
    write_text(f"{output}/trials", trial_lines(everything))
    log.info("%d speakers in %d folds, %d trials", len(speakers), settings.folds, len(everything))
