"""tnorm, znorm, snorm and ztnorm."""

from dataclasses import replace

import numpy as np

from dellk.errors import DellkError, some
from dellk.io.lists.trial_files import read_recorded_scores, write_scores
from dellk.io.store.records import common_lineage
from dellk.runner.loop import log
from dellk.scoring.normalise import CohortMoments
from dellk.scoring.trials import Column, Trials, match_names, require_names
from dellk.settings.scoring import NormSettings


def normalise(
    source: str, target: str, settings: NormSettings, *,
    cohort: str | None = None, impostors: str | None = None, cohort_on_impostors: str | None = None,
) -> None:  # fmt: skip
    """`cohort` alone gives T-norm and `impostors` alone Z-norm; both give S-norm, and all three ZT-norm."""
    trials, scores, record = read_recorded_scores(source)

    def read(name: str) -> tuple[Trials, np.ndarray]:
        others, values, other_record = read_recorded_scores(name)
        common_lineage((source, record.lineage), (name, other_record.lineage))
        return others, values

    def against(values: np.ndarray, items: Column, side: str, others: Trials, other_values: np.ndarray) -> np.ndarray:
        groups: Column = getattr(others, side)
        places = match_names(items.names, groups.names)
        remedy = "score every cohort model on every test" if side == "tests" else "score every model on the impostors"
        require_names(items.names, places, side, others.source, remedy)
        moments = CohortMoments.of(other_values, groups.codes, len(groups.names), settings.top)
        if flat := [name for name, usable in zip(items.names, moments.usable[places], strict=True) if not usable]:
            raise DellkError(f"{others.source}: the scores of {some(flat)} do not vary; use a cohort of two or more")
        return moments.normalised(values, places[items.codes])

    if cohort and impostors and cohort_on_impostors:
        scores = against(scores, trials.models, "models", *read(impostors))
        cohort_trials, cohort_scores = read(cohort)
        cohort_scores = against(
            cohort_scores, cohort_trials.models, "models", *_without_self(*read(cohort_on_impostors))
        )
        scores = against(scores, trials.tests, "tests", cohort_trials, cohort_scores)
    elif cohort and impostors:
        by_test = against(scores, trials.tests, "tests", *read(cohort))
        scores = (by_test + against(scores, trials.models, "models", *read(impostors))) / 2
    else:
        side = "tests" if cohort else "models"
        scores = against(scores, getattr(trials, side), side, *read(str(cohort or impostors)))
    norm = "zt" if cohort_on_impostors else "s" if cohort and impostors else "t" if cohort else "z"
    normalised = record.derived("scores", None, **{"score normalisation": f"{norm}norm, top {settings.top or 'all'}"})
    write_scores(target, trials.models, trials.tests, scores.astype(np.float32), normalised)
    log.info("%d trials done", len(trials))


def _without_self(trials: Trials, scores: np.ndarray) -> tuple[Trials, np.ndarray]:
    """A cohort model's score on its own utterance is no impostor score."""
    other = match_names(trials.models.names, trials.tests.names)[trials.models.codes] != trials.tests.codes
    return replace(trials, models=trials.models[other], tests=trials.tests[other]), scores[other]
