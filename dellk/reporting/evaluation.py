"""From scores and a key to each system's figures."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dellk.errors import DellkError, log, naming
from dellk.io.lists.declared import ListSettings
from dellk.io.lists.trial_files import read_key
from dellk.reporting.conditions import key_conditions
from dellk.reporting.joined import scores_for
from dellk.reporting.results import Figures, System
from dellk.reporting.trial_table import TrialTable
from dellk.scoring import metrics
from dellk.scoring.curve import Labels, require_both_classes
from dellk.scoring.trials import Trials
from dellk.settings.scoring import CostSettings, EvalSettings


def evaluate(
    scores: Trials | np.ndarray,
    is_target: Labels | None = None,
    costs: CostSettings | None = None,
    settings: EvalSettings | None = None,
    *,
    bootstrap: int = 0,
) -> Figures:
    """Of scored trials, or of scores and their labels. `bootstrap` adds 95% intervals over speakers."""
    costs, settings = costs or CostSettings(), settings or EvalSettings()
    settings = replace(settings, bootstrap=bootstrap or settings.bootstrap)
    values, labels = (scores.scores, scores.is_target) if isinstance(scores, Trials) else (scores, None)
    labels = labels if is_target is None else is_target
    if values is None or labels is None:
        raise DellkError("give scores and their labels, or trials that have both, as read_scores(SCORES, KEY) does")
    figures: Figures = metrics.evaluate(values, labels, costs, settings)
    if settings.bootstrap:
        if not isinstance(scores, Trials):
            raise DellkError(
                "bootstrap resamples speakers, so give the result of score_trials or read_scores, not an array"
            )
        trials = TrialTable(scores.models, scores.tests, labels, values)
        _add_intervals([System("", trials, trials, figures, False, {}, [], {})], costs, settings)
    return figures


def evaluate_systems(
    sources: Sequence[str],
    key_source: str,
    by: Sequence[str],
    spk2gender: str | None,
    costs: CostSettings,
    settings: EvalSettings,
    columns: ListSettings,
) -> list[System]:
    if 0 < [costs.p_target, costs.c_miss, costs.c_fa].count(None) < 3:
        log.warning(
            "the costs that you did not give stay those of %s, which makes them %s. Give all of --p-target, --c-miss "
            "and --c-fa, or a preset such as --costs voxceleb (Ptarget 0.01, Cmiss 1, Cfa 1)",
            costs.costs,
            costs.describe(),
        )
    key, is_target = read_key(key_source, None if by else (), columns=columns)
    with naming(key_source):
        require_both_classes(is_target)
    conditions = key_conditions(key, is_target, by, spk2gender)
    remedy = "score them, or choose --missing reject or --missing drop" if settings.missing == "error" else None
    files = [scores_for(key, source, remedy, columns) for source in sources]
    absent = [np.isnan(scores) for scores, _, _ in files]
    # Systems are compared on the same trials, so a trial that any of them lacks is dropped from all.
    kept = ~np.any(absent, axis=0) if settings.missing == "drop" else slice(None)

    systems = []
    for name, source, (scores, record, extra), gaps in zip(_names(sources), sources, files, absent, strict=True):
        if extra:
            log.warning("%s: %d scored trials are not in %s and are not counted", source, extra, key.source)
        scores[gaps] = min(np.nanmin(scores), 0) - 100  # below every score and every Bayes threshold
        trials = TrialTable(key.models, key.tests, is_target, scores)[kept]
        scored = trials[~gaps[kept]] if gaps.any() else trials
        known_raw = record.settings.get("calibrated") is False and "model" in record.files
        calibrated = bool(record.settings.get("calibrated")) or (settings.llr and not known_raw)
        if settings.llr and known_raw:
            log.info("--llr does not apply to %s, whose record says that it is not calibrated", source)
        measures = replace(settings, llr=calibrated)
        with naming(key_source):
            figures: Figures = metrics.evaluate(trials.scores, trials.is_target, costs, measures)
        if any(map(np.any, absent)):
            figures["missing"] = int(gaps.sum())
        warnings = metrics.contradictions(scored.scores, scored.is_target, calibrated)
        for warning in warnings:
            log.warning("%s: %s", source, warning)
        by_condition = {
            f"{condition} = {value}": _subset_figures(trials[column.codes[kept] == code], costs, measures)
            for condition, column in conditions.items()
            for code, value in enumerate(column.names)
        }
        systems.append(System(name, trials, scored, figures, calibrated, record.lineage, warnings, by_condition))
    if settings.bootstrap:
        _add_intervals(systems, costs, settings)
    return systems


def _names(sources: Sequence[str]) -> list[str]:
    if len(set(sources)) < len(sources):
        raise DellkError("a score file is listed twice; list each once")
    stems = [Path(source).stem if os.path.isfile(source) else source for source in sources]
    return stems if len(set(stems)) == len(stems) else list(sources)


def _subset_figures(trials: TrialTable, costs: CostSettings, settings: EvalSettings) -> Figures:
    """A condition with only one class of trial has counts but no error rates."""
    if not trials.has_both_classes:
        return {"eer": None, "targets": len(trials.targets), "nontargets": len(trials.nontargets)}
    return metrics.evaluate(trials.scores, trials.is_target, costs, settings)


def _add_intervals(systems: list[System], costs: CostSettings, settings: EvalSettings) -> None:
    first = systems[0]
    trials = first.trials
    of_model, of_test = metrics.linked_speakers(trials.models, trials.tests, trials.is_target)
    speaker_count = len(np.unique(of_model[trials.targets.models.codes]))
    if speaker_count < 3:
        log.warning("there are no intervals, because the target trials show only %d speakers", speaker_count)
        return
    speakers = of_model[trials.models.codes], of_test[trials.tests.codes]
    draws = metrics.resample([system.trials.scores for system in systems], trials.is_target, speakers, costs, settings)
    for index, system in enumerate(systems):
        change: Figures = {}
        for name, values in draws.items():
            system.figures[f"{name}_interval"] = metrics.interval(values[:, index])
            change[name] = system.figures[name] - first.figures[name]
            change[f"{name}_interval"] = metrics.interval(values[:, index] - values[:, 0])
        if index:
            low, high = change["eer_interval"]
            change["verdict"] = "lower" if high < 0 else "higher" if low > 0 else "within noise"
            system.difference = change
