"""What a system's training speakers say about its scores in trials of all sizes."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dellk.commands.deploy.voices import read_voices
from dellk.commands.training.tryouts import read_pieces
from dellk.corpus.protocol import Clip
from dellk.deploy.decision import Evidence
from dellk.deploy.rehearsal import Cuts, cut_all, evidence_of, rehearse
from dellk.deploy.subsystem import Subsystem
from dellk.deploy.verifier import Verifier
from dellk.errors import DellkError
from dellk.io.lists.parts import has_file, read_part
from dellk.io.lists.text import read_map
from dellk.io.store.records import Record
from dellk.io.store.references import FileRef
from dellk.io.streams import open_input
from dellk.runner.loop import Loop
from dellk.scoring.normalise import Normaliser
from dellk.settings.base import Run
from dellk.settings.choice import TryoutSettings
from dellk.settings.scoring import CohortSettings
from dellk.training.tryouts import BackEnd, trained_back_ends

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


def held_out_evidence(
    verifier: Verifier, lists: str, pieces: str, members: str, channel: int | None, run: Run
) -> Evidence:
    """Each fold's speakers are tried on back ends that were trained without them."""
    speaker_of, fold_of = read_map(f"{pieces}/train/utt2spk"), read_map(f"{pieces}/spk2fold", "SPEAKER FOLD")
    folds, cohort = sorted(set(fold_of.values())), set(read_map(f"{pieces}/cohort/utt2spk"))
    listed = _read_members(members)
    if len(listed) != len(verifier.subsystems):
        raise DellkError(f"{members} does not list the subsystems of these scores; run choose-systems again")
    chains: dict[str, list[Subsystem]] = {fold: [] for fold in folds}
    for subsystem, (back_end, tables) in zip(verifier.subsystems, listed, strict=True):
        keys, vectors, originals, _ = read_pieces(tables, speaker_of, run)
        owners = np.unique([speaker_of[key] for key in keys], return_inverse=True)[1]
        in_cohort = np.array([row < originals and key in cohort for row, key in enumerate(keys)])
        for fold in folds:
            others = np.array([fold_of.get(speaker_of[key]) != fold for key in keys])
            chains[fold].append(_retrained(subsystem, back_end, vectors, owners, others, in_cohort))
    clips, rehearsals = [clip for clip, _ in read_part(f"{lists}/train")], []
    for number, fold in enumerate(folds):
        own, most = replace(verifier, subsystems=chains[fold]), max(_FOLD_SPEAKERS // len(folds), 10)
        speakers = _cuts(own, [clip for clip in clips if fold_of.get(clip.speaker) == fold], most, channel, run)
        rehearsals.append(rehearse(own, speakers, number * most))
    return evidence_of(rehearsals)[0]


def _cuts(verifier: Verifier, clips: Sequence[Clip], most: int, channel: int | None, run: Run) -> list[Cuts]:
    with Loop(replace(run, skip_failed=True), Record()) as loop:
        return cut_all(verifier, read_voices(clips, most, verifier, channel, loop), run.threads)


def _read_members(path: str) -> list[tuple[BackEnd, list[str]]]:
    def specifier(table: FileRef) -> str:
        return f"{'scp' if table.is_scp else 'ark'}:{table.checked_path()}"

    folder = os.path.dirname(os.path.realpath(path))
    try:
        with open_input(path) as file:
            return [
                (BackEnd(**one["back_end"]), [specifier(FileRef.from_json(table, folder)) for table in one["tables"]])
                for one in json.load(file)
            ]
    except (ValueError, KeyError, TypeError):
        raise DellkError(f"{path} is no list of members; run choose-systems again") from None


def _retrained(
    subsystem: Subsystem,
    back_end: BackEnd,
    vectors: np.ndarray,
    owners: np.ndarray,
    others: np.ndarray,
    in_cohort: np.ndarray,
) -> Subsystem:
    is_cosine = back_end.scorer == "cosine"
    settings = TryoutSettings(
        nap_rank=str(back_end.size * is_cosine), pca_dim=0 if is_cosine else back_end.size, plda_longest=10**9
    )
    *_, (_, _, transform, scorer) = trained_back_ends(vectors, owners, np.flatnonzero(others), settings)
    cohort, top = transform(vectors[others & in_cohort]), back_end.norm_top
    normaliser = Normaliser(cohort, cohort, CohortSettings(top=top)) if top else None
    return replace(subsystem, transforms=[transform], scorer=scorer, normaliser=normaliser)
