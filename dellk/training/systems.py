"""From the chunks' vectors to finished verifiers: cross-validate, fuse, train on all speakers, and calibrate."""

import functools
from dataclasses import replace

import numpy as np

from dellk.deploy.calibration_trials import read_trials, with_calibration
from dellk.deploy.files import save_verifier
from dellk.deploy.verifier import Verifier
from dellk.errors import DellkError, log, naming
from dellk.io.lists.data_dir import read_part
from dellk.io.store.atomic import write_text
from dellk.parallel import ordered_map
from dellk.scoring.calibration import Fusion
from dellk.scoring.curve import require_both_classes
from dellk.settings.augmentation import PerturbSettings
from dellk.training.choices_text import choices_text
from dellk.training.cross_validation import PLAIN, PLDA, Candidate, Design, cross_validate, makes_speakers
from dellk.training.extractors import stages_to_vectors
from dellk.training.job import NETWORK, Job, Tables
from dellk.training.plan import Plan
from dellk.training.selection import Fused, HeldOutTrials, fuse, gain
from dellk.training.vectors import TrialSides

Copies = list[tuple[Tables, PerturbSettings]]  # of the chunks, by each augmentation

_MAX_LOADED = 3  # extractors whose vectors are in memory at once
_CALIBRATION_SPEAKERS = 45  # in all the folds


def train_systems(plan: Plan, tables: Tables, copies: Copies, job: Job) -> None:
    """Write each system's verifier, and choices.txt."""
    sides = TrialSides(plan.folder, tables)
    with naming(f"{plan.folder}/trials"):
        require_both_classes(sides.is_target)
    speakers = [model.rpartition("-model")[0] for model in sides.models.ids()]
    folds = np.array([plan.fold_of[speaker] for speaker in speakers])
    trials = HeldOutTrials(sides.is_target, np.unique(speakers, return_inverse=True)[1], folds, sides.measures)

    designs = _designs(plan, tables, copies, job)
    candidates = [cross_validate(design, plan, sides, folds, job) for design in designs]
    systems, verdict = _select(candidates, trials)
    write_text(f"{job.models}/choices.txt", choices_text(plan, systems, verdict, candidates, trials.is_target))
    del candidates  # those that no system took hold much memory

    trained = functools.cache(lambda member: member.design.trained(plan))
    for name, system in systems.items():
        subsystems = list(ordered_map(trained, system.members, min(job.run.threads, _MAX_LOADED)))
        verifier = Verifier.of(subsystems, system.fusion, calibrated=name != NETWORK)
        if name == "best":
            verifier = _calibrated(verifier, system, plan, job)
        save_verifier(f"{job.models}/{name}.dellk", verifier)


def _designs(plan: Plan, tables: Tables, copies: Copies, job: Job) -> list[Design]:
    """Long speech says more than PCA can keep, so there PLDA would add little, at twice the cost of NAP."""
    designs = []
    for name in job.extractors:
        back_ends: list[str | int] = [*job.settings.nap_ranks]
        if name == NETWORK:
            back_ends = [PLAIN, *back_ends, PLDA]
        elif not plan.is_long:
            back_ends.append(PLDA)
        stages = stages_to_vectors(name, job)
        for back_end in back_ends:
            # PLDA learns from the copies that make new speakers, and NAP from the others.
            suited = [
                (copy[name], how) for copy, how in copies if name in copy and makes_speakers(how) == (back_end == PLDA)
            ]
            designs.append(Design(name, back_end, stages, [(tables[name], PerturbSettings()), *suited]))
    return designs


def _select(candidates: list[Candidate], trials: HeldOutTrials) -> tuple[dict[str, Fused], str]:
    """`best`; `discrete`, from the counts alone; and `network`, its plain cosine. With the reason, as text."""
    of_network = [candidate for candidate in candidates if candidate.design.extractor == NETWORK]
    extractors = [candidate for candidate in candidates if candidate not in of_network]
    systems, verdict = {}, ""
    if of_network:
        plain, *back_ends = of_network
        alone = fuse([[plain]], replace(trials, measures={}))
        everything = fuse([[plain], back_ends, extractors], trials)
        fall, standard_error = gain(everything, alone, trials)
        systems["best"] = everything if fall > standard_error else alone
        systems[NETWORK] = replace(alone, fusion=Fusion([1.0]))
        verdict = (
            f"Adding back ends, extractors and quality measures to the network lowers the logistic loss by {fall:.1%}. "
            f"They are taken only if that exceeds its standard error, which is {standard_error:.1%}."
        )
    else:
        systems["best"] = fuse([extractors], trials)
    if counts := [candidate for candidate in extractors if candidate.design.extractor.endswith("_eslr")]:
        systems["discrete"] = fuse([counts], replace(trials, measures={"durations": trials.measures["durations"]}))
    return systems, verdict


def _calibrated(verifier: Verifier, system: Fused, plan: Plan, job: Job) -> Verifier:
    """For decisions, from each fold's speakers as the system without them hears them."""
    clips, trials = read_part(f"{job.lists}/train"), []
    max_speakers = max(_CALIBRATION_SPEAKERS // job.settings.folds, 10)
    try:
        for fold, subsystems in enumerate(zip(*(member.subsystems for member in system.members), strict=True)):
            spoken = [clip for clip in clips if plan.fold_of.get(clip.speaker) == fold]
            trials.append(
                read_trials(Verifier.of(subsystems, system.fusion, True), spoken, max_speakers, job.channel, job.run)
            )
        return with_calibration(verifier, trials)
    except DellkError as error:
        log.warning("the model will need dellk adapt, as the training speakers cannot set its threshold: %s", error)
        return verifier
