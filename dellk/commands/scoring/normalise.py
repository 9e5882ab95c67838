"""tnorm, znorm, snorm and ztnorm, which take the cohort's scores from files."""

from dataclasses import asdict, replace
from itertools import compress

import numpy as np

from dellk.commands.command import Command, arguments, command
from dellk.errors import DellkError, log, some
from dellk.io.lists.declared import ListSettings
from dellk.io.lists.trial_files import read_recorded_scores, write_scores
from dellk.io.store.kinds import SCORES
from dellk.io.store.lineage import NORMALISATION, common_lineage
from dellk.io.store.references import FileRef, StageRef
from dellk.scoring.moments import Moments, have_spread, moments_of_groups, neutral_moments, normalised, standardised
from dellk.scoring.normalise import Normaliser, norm_name
from dellk.scoring.trials import Column, Trials, find_names, match_names
from dellk.settings.scoring import CohortSettings, NormSettings
from dellk.trial_scoring.cohorts import members_of_file, refuse_shared


def normalise(
    scores: str,
    output: str,
    settings: NormSettings,
    columns: ListSettings,
    cohort_scores: str = "",
    impostor_scores: str = "",
    cohort_impostor_scores: str = "",
) -> None:
    """A cohort alone gives T-norm and impostors alone Z-norm; both give S-norm, and all three files ZT-norm."""
    trials, raw, record = read_recorded_scores(scores, columns)
    full = CohortSettings(top=settings.top, zt=bool(cohort_impostor_scores))
    tables: dict[str, FileRef] = {}  # those that were scored to make the cohort's files, for export
    trial_members = [
        members_of_file(record, "models", trials.models.names),
        members_of_file(record, "tests", trials.tests.names),
    ]

    def read(name: str, role: str = "", side: str = "") -> tuple[Trials, np.ndarray]:
        others, values, other_record = read_recorded_scores(name, columns)
        common_lineage((scores, record.lineage), (name, other_record.lineage))
        if role:
            tables[role] = other_record.files.get(side, FileRef(""))
            refuse_shared(name, members_of_file(other_record, side, getattr(others, side).names), trial_members)
        return others, values

    by_model = neutral_moments(len(trials.models.names))
    by_test = neutral_moments(len(trials.tests.names))
    if impostor_scores:
        by_model = _moments(trials, "models", *read(impostor_scores, "impostors", "tests"), settings.top)
    if cohort_scores:
        cohort, values = read(cohort_scores, "cohort", "models")
        if cohort_impostor_scores:
            by_member = _moments(cohort, "models", *_without_self(*read(cohort_impostor_scores)), settings.top)
            values = standardised(values, by_member, cohort.models.codes)
        by_test = _moments(trials, "tests", cohort, values, settings.top)
    symmetric = bool(cohort_scores and impostor_scores) and not full.zt
    normed = normalised(raw, by_model, by_test, symmetric, trials.models.codes, trials.tests.codes)
    result = record.derived("scores")
    result.lineage[NORMALISATION] = norm_name(cohort_scores, impostor_scores, full)
    result.stages.append(StageRef(Normaliser.kind, asdict(full), tables))
    write_scores(output, trials.models, trials.tests, normed, result)
    log.info("%d trials done", len(trials))


def _moments(trials: Trials, side: str, others: Trials, scores: np.ndarray, top: int) -> Moments:
    """For each model or test of the trials, from its scores among `others`."""
    names: list[str] = getattr(trials, side).names
    groups: Column = getattr(others, side)
    remedy = "score every cohort model on every test" if side == "tests" else "score every model on the impostors"
    places = find_names(names, groups.names, side, others.source, remedy)
    moments = moments_of_groups(scores, groups.codes, len(groups.names), top)[places]
    if flat := list(compress(names, ~have_spread(moments))):
        raise DellkError(f"{others.source}: the scores of {some(flat)} do not vary; use a cohort of two or more")
    return moments


def _without_self(trials: Trials, scores: np.ndarray) -> tuple[Trials, np.ndarray]:
    """A cohort model's score on its own utterance is no impostor score."""
    other = match_names(trials.models.names, trials.tests.names)[trials.models.codes] != trials.tests.codes
    return replace(trials, models=trials.models[other], tests=trials.tests[other]), scores[other]


def _norm_command(name: str, *inputs: str, help: str, example: str) -> Command:
    """The four differ only in which of `normalise`'s files they take."""
    callback = arguments("SCORES", *inputs, "OUT>")(normalise)
    return command(name, writes=SCORES, help=help, example=example)(callback)


tnorm = _norm_command(
    "tnorm",
    "COHORT_SCORES",
    help="COHORT_SCORES holds the cohort's models scored on the tests.",
    example="dellk tnorm scores.txt cohort_scores.txt tnormed.txt",
)
znorm = _norm_command(
    "znorm",
    "IMPOSTOR_SCORES",
    help="IMPOSTOR_SCORES holds the models scored on impostors' utterances.",
    example="dellk znorm scores.txt impostor_scores.txt znormed.txt",
)
snorm = _norm_command(
    "snorm",
    "COHORT_SCORES",
    "IMPOSTOR_SCORES",
    help="COHORT_SCORES and IMPOSTOR_SCORES are those of tnorm and znorm.",
    example="dellk snorm --top 100 scores.txt cohort_scores.txt impostor_scores.txt snormed.txt",
)
ztnorm = _norm_command(
    "ztnorm",
    "COHORT_SCORES",
    "IMPOSTOR_SCORES",
    "COHORT_IMPOSTOR_SCORES",
    help="COHORT_IMPOSTOR_SCORES holds the cohort's models scored on the impostors. A pair with one id on both sides\n"
    "is left out.",
    example="dellk ztnorm scores.txt cohort_scores.txt impostor_scores.txt cohort_impostor.txt out.txt",
)
