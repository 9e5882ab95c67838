"""Trials of many durations from a few speakers' audio, for the calibration of decisions."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from dellk.corpus.protocol import Clip
from dellk.deploy.rehearsal import Rehearsal as CalibrationTrials
from dellk.deploy.rehearsal import cut_all, evidence_of, rehearse
from dellk.deploy.speaker_audio import read_voices
from dellk.deploy.verifier import Verifier
from dellk.io.store.records import Record
from dellk.runner.loop import Loop
from dellk.settings.base import Run


def read_trials(
    verifier: Verifier, clips: Sequence[Clip], max_speakers: int, channel: int | None, run: Run
) -> CalibrationTrials:
    with Loop(replace(run, skip_failed=True), Record()) as loop:
        return rehearse(
            verifier, cut_all(verifier, read_voices(clips, max_speakers, verifier, channel, loop), run.threads)
        )


def with_calibration(verifier: Verifier, sets: Sequence[CalibrationTrials]) -> Verifier:
    """Each set has its own speakers."""
    renumbered = [
        replace(part, trials=replace(part.trials, speakers=part.trials.speakers + first))
        for part, first in zip(sets, [0, *accumulate(p.trials.speakers.max() + 1 for p in sets)], strict=False)
    ]
    return replace(verifier, evidence=evidence_of(renumbered)[0])
