"""tnorm, znorm, snorm and ztnorm, which take the cohort's scores from files."""

from dataclasses import asdict, replace

import numpy as np

from dellk.commands.command import arguments, command
from dellk.errors import DellkError, log, some
from dellk.io.lists.declared import ListSettings
from dellk.io.lists.trial_files import read_recorded_scores, write_scores
from dellk.io.store.kinds import SCORES
from dellk.io.store.lineage import NORMALISATION, common_lineage
from dellk.io.store.references import FileRef, StageRef
from dellk.scoring.moments import Moments, have_spread, moments_of_groups, neutral_moments, normalised, standardised
from dellk.scoring.normalise import Normaliser, norm_name
from dellk.scoring.trials import Column, Trials, match_names, require_names
from dellk.settings.scoring import CohortSettings, NormSettings
from dellk.trial_scoring.cohorts import members_of_file, refuse_shared


def normalise(
    source: str,
    target: str,
    settings: NormSettings,
    *,
    cohort: str | None = None,
    impostors: str | None = None,
    cohort_on_impostors: str | None = None,
    columns: ListSettings,
) -> None:
    """`cohort` alone gives T-norm and `impostors` alone Z-norm; both give S-norm, and all three ZT-norm."""
    trials, scores, record = read_recorded_scores(source, columns=columns)
    full = CohortSettings(top=settings.top, zt=bool(cohort_on_impostors))
    tables: dict[str, FileRef] = {}  # those that were scored to make the cohort's files, for export
    trial_members = [
        members_of_file(record, "models", trials.models.names),
        members_of_file(record, "tests", trials.tests.names),
    ]

    def read(name: str, role: str = "", side: str = "") -> tuple[Trials, np.ndarray]:
        others, values, other_record = read_recorded_scores(name, columns=columns)
        common_lineage((source, record.lineage), (name, other_record.lineage))
        if role:
            tables[role] = other_record.files.get(side, FileRef(""))
            refuse_shared(name, members_of_file(other_record, side, getattr(others, side).names), trial_members)
        return others, values

    by_model = neutral_moments(len(trials.models.names))
    by_test = neutral_moments(len(trials.tests.names))
    if impostors:
        by_model = _moments(trials.models, "models", *read(impostors, "impostors", "tests"), settings.top)
    if cohort:
        cohort_trials, cohort_scores = read(cohort, "cohort", "models")
        if cohort_on_impostors:
            crossed = _without_self(*read(cohort_on_impostors))
            by_member = _moments(cohort_trials.models, "models", *crossed, settings.top)
            cohort_scores = standardised(cohort_scores, by_member, cohort_trials.models.codes)
        by_test = _moments(trials.tests, "tests", cohort_trials, cohort_scores, settings.top)
    symmetric = bool(cohort and impostors) and not full.zt
    scores = normalised(scores, by_model, by_test, symmetric, trials.models.codes, trials.tests.codes)
    result = record.derived("scores", None, **{NORMALISATION: norm_name(bool(cohort), bool(impostors), full)})
    result.stages.append(StageRef(Normaliser.kind, asdict(full), tables))
    write_scores(target, trials.models, trials.tests, scores, result)
    log.info("%d trials done", len(trials))


def _moments(items: Column, side: str, others: Trials, scores: np.ndarray, top: int) -> Moments:
    """For each of the named models or tests, from its scores among `others`."""
    groups: Column = getattr(others, side)
    places = match_names(items.names, groups.names)
    remedy = "score every cohort model on every test" if side == "tests" else "score every model on the impostors"
    require_names(items.names, places, side, others.source, remedy)
    moments = moments_of_groups(scores, groups.codes, len(groups.names), top)[places]
    if flat := [items.names[row] for row in np.flatnonzero(~have_spread(moments))]:
        raise DellkError(f"{others.source}: the scores of {some(flat)} do not vary; use a cohort of two or more")
    return moments


def _without_self(trials: Trials, scores: np.ndarray) -> tuple[Trials, np.ndarray]:
    """A cohort model's score on its own utterance is no impostor score."""
    other = match_names(trials.models.names, trials.tests.names)[trials.models.codes] != trials.tests.codes
    return replace(trials, models=trials.models[other], tests=trials.tests[other]), scores[other]


@command("tnorm", writes=SCORES, example="dellk tnorm scores.txt cohort_scores.txt tnormed.txt")
@arguments("SCORES", "COHORT_SCORES", "OUT>")
def tnorm(scores: str, cohort_scores: str, output: str, settings: NormSettings, columns: ListSettings) -> None:
    """COHORT_SCORES holds the cohort's models scored on the tests."""
    normalise(scores, output, settings, cohort=cohort_scores, columns=columns)


@command("znorm", writes=SCORES, example="dellk znorm scores.txt impostor_scores.txt znormed.txt")
@arguments("SCORES", "IMPOSTOR_SCORES", "OUT>")
def znorm(scores: str, impostor_scores: str, output: str, settings: NormSettings, columns: ListSettings) -> None:
    """IMPOSTOR_SCORES holds the models scored on impostors' utterances."""
    normalise(scores, output, settings, impostors=impostor_scores, columns=columns)


@command(
    "snorm", writes=SCORES, example="dellk snorm --top 100 scores.txt cohort_scores.txt impostor_scores.txt snormed.txt"
)
@arguments("SCORES", "COHORT_SCORES", "IMPOSTOR_SCORES", "OUT>")
def snorm(
    scores: str, cohort_scores: str, impostor_scores: str, output: str, settings: NormSettings, columns: ListSettings
) -> None:
    """COHORT_SCORES and IMPOSTOR_SCORES are those of tnorm and znorm."""
    normalise(scores, output, settings, cohort=cohort_scores, impostors=impostor_scores, columns=columns)


@command(
    "ztnorm",
    writes=SCORES,
    example="dellk ztnorm scores.txt cohort_scores.txt impostor_scores.txt cohort_impostor.txt out.txt",
)
@arguments("SCORES", "COHORT_SCORES", "IMPOSTOR_SCORES", "COHORT_IMPOSTOR_SCORES", "OUT>")
def ztnorm(
    scores: str,
    cohort_scores: str,
    impostor_scores: str,
    cohort_impostor_scores: str,
    output: str,
    settings: NormSettings,
    columns: ListSettings,
) -> None:
    """COHORT_IMPOSTOR_SCORES holds the cohort's models scored on the impostors. A pair with one id on both sides
    is left out.
    """
    normalise(
        scores,
        output,
        settings,
        cohort=cohort_scores,
        impostors=impostor_scores,
        cohort_on_impostors=cohort_impostor_scores,
        columns=columns,
    )
