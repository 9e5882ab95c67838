"""Train an extractor's back ends, and score each fold's trials with one that was trained without its speakers."""

from dataclasses import dataclass

import numpy as np

from dellk.augmentation import drawn_speed
from dellk.backend.cosine import Cosine
from dellk.deploy.subsystem import Subsystem
from dellk.errors import naming
from dellk.parallel import ordered_map
from dellk.settings.augmentation import PerturbSettings
from dellk.stage import Stage
from dellk.training.back_ends import train_cosine, train_pca_plda
from dellk.training.job import Job
from dellk.training.plan import Plan
from dellk.training.vectors import TrialSides, entries_of, stacked

PLAIN, PLDA = "cosine", "PLDA"  # any other back end is given by its NAP's rank
_COHORT_CHUNKS = 300
_NEW_SPEAKER_SPEED_CHANGE = 0.05


@dataclass(frozen=True, eq=False)
class Design:
    """An extractor with a back end that is yet to be trained."""

    extractor: str
    back_end: str | int
    stages: list[Stage]  # from audio to the extractor's vectors
    versions: list[tuple[str, PerturbSettings]]  # tables of the chunks, and what was done to their audio; first nothing

    def __str__(self) -> str:
        back_end = self.back_end if isinstance(self.back_end, str) else f"NAP {self.back_end}, cosine, S-norm"
        return f"{self.extractor} ({back_end})"

    def trained(self, plan: Plan, held_out: int | None = None) -> Subsystem:
        """On all speakers but those of that fold."""
        if self.back_end == PLAIN:
            return Subsystem.of([*self.stages, Cosine()])
        chunks = [chunk for chunk in plan.chunks if plan.fold_of[chunk.speaker] != held_out]
        entries, speakers = [], []
        for table, perturbation in self.versions:
            found = entries_of(table)
            for chunk in chunks:
                if chunk.key in found:
                    speed = drawn_speed(chunk.key, perturbation)[0] if makes_speakers(perturbation) else 1
                    entries.append(found[chunk.key])
                    speakers.append(f"{chunk.speaker} {speed}")
        with naming(str(self)):
            if self.back_end == PLDA:
                back_end = train_pca_plda(stacked(entries), speakers)
            else:
                cohort = stacked(entries[: min(len(chunks), _COHORT_CHUNKS)])
                back_end = train_cosine(stacked(entries), speakers, cohort, int(self.back_end))
        return Subsystem.of(self.stages + back_end)


@dataclass(frozen=True, eq=False)
class Candidate:
    design: Design
    subsystems: list[Subsystem]  # each without one fold's speakers
    scores: np.ndarray  # of all the folds' trials
    dim: int  # of the extractor's vectors


def cross_validate(design: Design, plan: Plan, sides: TrialSides, folds: np.ndarray, job: Job) -> Candidate:
    """`folds` has each trial's."""
    (table, _), *_ = design.versions
    entries, scores = entries_of(table), np.zeros(len(folds))

    def score_fold(fold: int) -> Subsystem:
        subsystem = design.trained(plan, fold)
        scores[folds == fold] = sides.scores(subsystem, entries, folds == fold)
        return subsystem

    subsystems = list(ordered_map(score_fold, range(job.settings.folds), job.run.threads))
    return Candidate(design, subsystems, scores, next(iter(entries.values())).load().shape[-1])


def makes_speakers(perturbation: PerturbSettings) -> bool:
    """A large change of speed makes a new speaker, who is still held out with the source."""
    return perturbation.speed_change >= _NEW_SPEAKER_SPEED_CHANGE
