"""What a system's training speakers say about its scores in trials of all sizes."""

from collections.abc import Sequence
from dataclasses import replace

from dellk.corpus.protocol import Clip
from dellk.deploy.decision import Evidence
from dellk.deploy.rehearsal import Cuts, cut_all, evidence_of, rehearse
from dellk.deploy.speaker_audio import read_voices
from dellk.deploy.verifier import Verifier
from dellk.errors import DellkError
from dellk.io.lists.parts import has_file, read_part
from dellk.io.store.records import Record
from dellk.runner.loop import Loop
from dellk.settings.base import Run

_COHORT_SPEAKERS, _FOLD_SPEAKERS = 60, 90


def cohort_evidence(verifier: Verifier, lists: str, run: Run) -> Evidence:
    """The cohort's speakers are not among the SVMs' negatives, and each is left out of its own normalisation."""
    if not all(has_file(f"{lists}/{part}", "wav.scp") for part in ("train", "cohort")):
        raise DellkError(f"{lists} lists no audio")
    train, cohort = ([clip for clip, _ in read_part(f"{lists}/{part}")] for part in ("train", "cohort"))
    sources = {clip.source for clip in cohort}
    speakers = {clip.speaker for clip in train if clip.source in sources}
    clips = [clip for clip in train if clip.speaker in speakers] or cohort
    return evidence_of([rehearse(verifier, _cuts(verifier, clips, _COHORT_SPEAKERS, None, run))])[0]


def _cuts(verifier: Verifier, clips: Sequence[Clip], most: int, channel: int | None, run: Run) -> list[Cuts]:
    with Loop(replace(run, skip_failed=True), Record()) as loop:
        return cut_all(verifier, read_voices(clips, most, verifier, channel, loop), run.threads)
