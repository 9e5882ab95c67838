"""hold-out: trials among training speakers, for calibration and for choosing settings."""

import statistics

from dellk.commands.command import arguments, command
from dellk.corpus.grouping import grouped_by
from dellk.corpus.protocol import cross_session_trials, target_speakers
from dellk.errors import DellkError
from dellk.io.lists.data_dir import pair_lines, read_part, read_utterances, trial_lines
from dellk.io.lists.enrolments import read_enrolments
from dellk.io.lists.text import read_map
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
    clips = read_part(f"{data}/train")
    background = read_map(f"{data}/background/utt2spk")
    cohort_audio = {(utterance.source, utterance.channel) for utterance in read_utterances(f"{data}/cohort")}
    in_cohort = {clip.speaker for clip in clips if (clip.source, clip.channel) in cohort_audio}
    sessions = grouped_by("session", clips).values()
    candidates = [clip for session in sessions for clip in session[:_TESTS_PER_RECORDING]]
    speakers = set(target_speakers(clips)) - in_cohort
    if len(speakers) < 2 * settings.folds:
        raise DellkError(
            f"{data}/train has {len(speakers)} speakers outside the cohort with two or more recordings; "
            f"{settings.folds} folds need {2 * settings.folds}, so add speakers or lower --folds"
        )
    enrolments = read_enrolments(f"{data}/enroll/utt2spk")
    per_model = round(statistics.median(map(len, enrolments.values())))
    fold_of = assign_folds([clip for clip in clips if clip.speaker in speakers], settings.folds)
    train = {clip.key: clip.speaker for clip in clips}
    everything = []
    for fold in range(settings.folds):
        folder = f"{output}/{fold + 1}"
        held = {speaker for speaker in speakers if fold_of[speaker] == fold}
        for name, speaker_of in (("train", train), ("background", background)):
            kept = [(key, speaker) for key, speaker in speaker_of.items() if speaker not in held]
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
