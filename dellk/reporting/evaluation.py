"""From score files and a key to figures and tables."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dellk.errors import DellkError, naming
from dellk.io.lists.declared import ListSettings
from dellk.io.lists.text import read_map
from dellk.io.lists.trial_files import read_key
from dellk.io.store.records import Record
from dellk.reporting.joined import scores_for
from dellk.reporting.results import Figures, System
from dellk.runner.loop import log
from dellk.scoring import metrics
from dellk.scoring.curve import require_both_classes
from dellk.scoring.trials import Column, Trials, match_names, require_names
from dellk.settings.scoring import CostSettings, EvalSettings

if TYPE_CHECKING:
    from dellk.reporting.diagnosis import Diagnosis

_MAX_CONDITION_VALUES = 200


def explain(systems: list[System], data: str | None, costs: CostSettings) -> "Diagnosis":
    from dellk.io.lists.inventory import read_inventory
    from dellk.reporting.diagnosis import diagnose

    inventory = read_inventory(data) if data else {}
    with naming(data or "the trials"):
        return diagnose(systems, inventory, costs)


def evaluate_systems(
    sources: Sequence[str],
    key_source: str,
    by: Sequence[str],
    spk2gender: str | None,
    costs: CostSettings,
    settings: EvalSettings,
    columns: ListSettings,
) -> list[System]:
    key, is_target = read_key(key_source, None if by else (), columns=columns)
    with naming(key_source):
        require_both_classes(is_target)
    conditions = _conditions(key, by, spk2gender)
    tables, records = zip(*(_scores(key, source, settings, columns=columns) for source in sources), strict=True)
    gaps = [int(np.isnan(scores).sum()) for scores in tables]
    # Systems are compared on the same trials, so one that any of them lacks is dropped from all.
    kept = ~np.isnan(sum(tables)) if settings.missing == "drop" else slice(None)
    systems, models, tests = [], key.models[kept], key.tests[kept]
    for name, scores, record, gap in zip(_system_names(sources), tables, records, gaps, strict=True):
        scored = ~np.isnan(scores[kept]) if gap else slice(None)
        if gap:
            scores[np.isnan(scores)] = min(np.nanmin(scores), 0) - 100  # below every score and every Bayes threshold
        known_raw = record.settings.get("calibrated") is False and "model" in record.files
        calibrated = bool(record.settings.get("calibrated")) or (settings.llr and not known_raw)
        measures = replace(settings, llr=calibrated)
        with naming(key_source):
            figures: Figures = metrics.evaluate(scores[kept], is_target[kept], costs, measures)
        figures |= {"missing": gap} if any(gaps) else {}
        system = System(name, scores[kept], is_target[kept], models, tests, figures, scored, calibrated, record.lineage)
        for condition, column in conditions.items():
            for code, value in enumerate(column.names):
                chosen = column.codes[kept] == code
                system.conditions[f"{condition} = {value}"] = _part(system, chosen, costs, measures)
        systems.append(system)
    if settings.bootstrap:
        _add_intervals(systems, costs, settings)
    return systems


def _scores(key: Trials, source: str, settings: EvalSettings, columns: ListSettings) -> tuple[np.ndarray, Record]:
    """In the key's order, with NaN for a missing trial."""
    remedy = "score them, or choose --missing reject or --missing drop" if settings.missing == "error" else None
    scores, record, extra = scores_for(key, source, remedy, columns=columns)
    if np.all((scores == 0) | (scores == 1)):
        log.warning("%s holds only 0 and 1; check that these are scores, not labels", source)
    if extra:
        log.warning("%s: %d scored trials are not in %s and are not counted", source, extra, key.source)
    return scores, record


def _system_names(sources: Sequence[str]) -> list[str]:
    if len(set(sources)) < len(sources):
        raise DellkError("a score file is listed twice; list each once")
    stems = [Path(source).stem if os.path.isfile(source) else source for source in sources]
    return stems if len(set(stems)) == len(stems) else list(sources)


def _conditions(key: Trials, by: Sequence[str], spk2gender: str | None) -> dict[str, Column]:
    available = dict(key.conditions)
    if spk2gender:
        sexes = {model: sex.lower() for model, sex in read_map(spk2gender, "MODEL SEX").items()}
        places = match_names(key.models.names, list(sexes))
        require_names(key.models.names, places, "models", spk2gender, "give each model's sex")
        names, codes = np.unique(np.array(list(sexes.values()))[places], return_inverse=True)
        available["sex"], by = Column(names.tolist(), codes[key.models.codes]), [*by, "sex"]
    for name in by:
        if name not in available:
            known = ", ".join(available) or "none (--spk2gender gives sex)"
            raise DellkError(f"{key.source} has no column {name}; its condition columns are: {known}")
        if len(available[name].names) > _MAX_CONDITION_VALUES:
            raise DellkError(f"the column {name} has more than {_MAX_CONDITION_VALUES} values; choose a coarser one")
    return {name: available[name] for name in by}


def _part(system: System, chosen: np.ndarray, costs: CostSettings, settings: EvalSettings) -> Figures:
    """A condition with only one class of trial has counts but no error rates."""
    is_target = system.is_target[chosen]
    if is_target.all() or not is_target.any():
        return {"eer": None, "targets": int(is_target.sum()), "nontargets": int((~is_target).sum())}
    return metrics.evaluate(system.scores[chosen], is_target, costs, settings)


def _add_intervals(systems: list[System], costs: CostSettings, settings: EvalSettings) -> None:
    models, tests, is_target = systems[0].models, systems[0].tests, systems[0].is_target
    of_model, of_test = metrics.linked_speakers(models, tests, is_target)
    speakers = of_model[models.codes], of_test[tests.codes]
    if (count := len(np.unique(speakers[0][is_target]))) < 3:
        log.warning("no intervals: the target trials show only %d speakers, too few to resample", count)
        return
    draws = metrics.resample([system.scores for system in systems], is_target, speakers, costs, settings)
    for index, system in enumerate(systems):
        system.figures |= {f"{name}_interval": metrics.interval(draws[name][:, index]) for name in draws}
        if index:
            change: Figures = {name: system.figures[name] - systems[0].figures[name] for name in draws}
            change |= {
                f"{name}_interval": metrics.interval(draws[name][:, index] - draws[name][:, 0]) for name in draws
            }
            low, high = change["eer_interval"]
            system.difference = change | {"verdict": "lower" if high < 0 else "higher" if low > 0 else "within noise"}


def _described(system: System) -> Figures:
    optional = {"conditions": system.conditions, "difference": system.difference}
    return {"system": system.name} | system.figures | {name: value for name, value in optional.items() if value}
