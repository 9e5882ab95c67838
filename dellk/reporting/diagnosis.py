"""Why a system fails: its errors by speaker, recording and duration, its worst trials, and doubtful labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dellk.corpus.inventory import Entry, Inventory
from dellk.errors import some
from dellk.reporting.corpus import corpus_table
from dellk.reporting.operating_points import (
    ERROR_COLUMNS,
    count_errors,
    equal_error_threshold,
    error_figures,
    operating_point_table,
)
from dellk.reporting.results import System, Table
from dellk.reporting.sides import Sides, find_sides
from dellk.reporting.subsystems import subsystem_table
from dellk.scoring import faults
from dellk.scoring.curve import ErrorCurve, target_levels
from dellk.settings.scoring import CostSettings

_ROWS = 10
_DURATION_EDGES = np.array([0, 1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 60, 120, 300, np.inf])


@dataclass(frozen=True)
class Diagnosis:
    system: str
    findings: list[str]
    tables: dict[str, Table]


@dataclass(frozen=True, eq=False)
class _Outcome:
    """The scored trials of one system, decided at its equal error rate."""

    sides: Sides
    scores: np.ndarray
    is_target: np.ndarray
    threshold: float
    wrong: np.ndarray


def diagnose(systems: list[System], inventory: Inventory, costs: CostSettings) -> Diagnosis:
    """Of the system with the lowest EER: the errors that it still makes are those most likely to lie in the data."""
    system = min(systems, key=lambda one: one.figures["eer"])
    scores, is_target = system.scores[system.scored], system.is_target[system.scored]
    general = {
        "operating_points": operating_point_table(systems, costs),
        "corpus": corpus_table(inventory),
        "subsystems": subsystem_table(systems),
    }
    if is_target.all() or not is_target.any():
        return Diagnosis(system.name, ["Only one class of trial has scores."], general)
    sides = find_sides(system.models, system.tests, system.is_target, inventory)
    sides = replace(
        sides, **{name: getattr(sides, name)[system.scored] for name in ("models", "tests", "speakers", "recordings")}
    )
    threshold = equal_error_threshold(*target_levels(scores, is_target))
    outcome = _Outcome(sides, scores, is_target, threshold, (scores >= threshold) != is_target)
    tables = {
        "doubtful_labels": _doubtful_labels(outcome),
        "alike_speakers": _alike_speakers(outcome),
        "by_recording": _by_recording(outcome),
        "by_speaker": _by_speaker(outcome),
        "by_duration": _by_duration(outcome),
        "worst_misses": _worst_trials(outcome, True),
        "worst_false_alarms": _worst_trials(outcome, False),
    }
    findings = _findings(system.name, outcome, tables)
    if unscored := len(system.scores) - len(scores):
        findings.append(f"{unscored} trials have no score, and are left out of these counts.")
    return Diagnosis(system.name, findings, tables | general)


def _findings(name: str, outcome: _Outcome, tables: dict[str, Table]) -> list[str]:
    sides, found = outcome.sides, []
    for kind, chosen in (("misses", outcome.is_target), ("false alarms", ~outcome.is_target)):
        wrong = outcome.wrong[chosen]
        for noun, groups in (("Recording", sides.recordings[chosen]), ("Speaker", sides.speakers[chosen])):
            for group in (culprits := faults.concentrations(groups, wrong)):
                own = groups.holds(group)
                found.append(
                    f"{noun} {groups.names[group]} is in {wrong[own].sum()} of the {wrong.sum()} {kind}, but in only "
                    f"{own.mean():.1%} of those trials.{_eer_without(outcome, noun, group)}"
                )
            if culprits:  # the recording says more than its speaker would
                break
    if doubtful := [row["recording"] for row in tables["doubtful_labels"].rows]:
        found.append(f"Unlike the rest of their speakers' recordings, so check their labels: {some(doubtful)}.")
    if alike := [f"{row['speaker']} and {row['other']}" for row in tables["alike_speakers"].rows]:
        found.append(f"Scored as one speaker, so check that they are two: {some(alike)}.")
    misses = int((outcome.wrong & outcome.is_target).sum())
    counts = (
        f"At its equal error rate (threshold {outcome.threshold:.4g}), {name} has {misses} misses and "
        f"{outcome.wrong.sum() - misses} false alarms."
    )
    return [counts, *(found or ["No speaker or recording stands out."])]


def _eer_without(outcome: _Outcome, noun: str, group: int) -> str:
    rest = ~(outcome.sides.speakers if noun == "Speaker" else outcome.sides.recordings).holds(group)
    if (is_target := outcome.is_target[rest]).all() or not is_target.any():
        return ""
    return f" The other trials have an EER of {ErrorCurve.from_scores(outcome.scores[rest], is_target).eer():.2%}."


def _worst_groups(outcome: _Outcome, groups: faults.Grouping) -> dict[int, dict[str, Any]]:
    """In order of what each adds to the miss rate and the false-alarm rate together."""
    is_target, wrong = outcome.is_target, outcome.wrong
    counts = np.array(
        [groups[rows].totals() for rows in (wrong & is_target, is_target, wrong & ~is_target, ~is_target)]
    )
    harm = counts[0] / is_target.sum() + counts[2] / (~is_target).sum()
    return {
        int(group): error_figures(*counts[:, group])
        for group in np.argsort(-harm, kind="stable")[:_ROWS]
        if harm[group]
    }


def _by_speaker(outcome: _Outcome) -> Table:
    names = outcome.sides.speakers.names
    rows = [{"speaker": names[one]} | errors for one, errors in _worst_groups(outcome, outcome.sides.speakers).items()]
    note = f"The worst of {len(names)}. A trial counts for the speakers of both its sides."
    return Table("Errors by speaker", {"speaker": ("speaker", "s")} | ERROR_COLUMNS, rows, note)


def _recording(sides: Sides, one: int) -> dict[str, Any]:
    files = some(sides.files_of_recording[one], 2) or None
    return {"recording": sides.recordings.names[one], "speaker": sides.speaker_of_recording[one], "files": files}


def _by_recording(outcome: _Outcome) -> Table:
    sides = outcome.sides
    rows = [_recording(sides, one) | errors for one, errors in _worst_groups(outcome, sides.recordings).items()]
    columns = {"recording": ("recording", "s"), "speaker": ("speaker", "s")} | ERROR_COLUMNS | {"files": ("files", "s")}
    note = f"The worst of {len(sides.recordings.names)}. A trial counts for the recordings of both its sides."
    return Table("Errors by recording", columns, rows, note)


def _by_duration(outcome: _Outcome) -> Table:
    seconds = np.array([entry.seconds or -1 for entry in outcome.sides.test_entries]).round(3)
    bands = np.searchsorted(_DURATION_EDGES, seconds, "right").astype(np.int8)  # 0 where the duration is unknown
    of_trial, rows = bands[outcome.sides.tests.codes], []
    for band in np.unique(bands[bands > 0]):
        chosen, (low, high) = of_trial == band, _DURATION_EDGES[band - 1 : band + 1]
        is_target = outcome.is_target[chosen]
        both = is_target.any() and not is_target.all()
        rows.append(
            {
                "seconds": f"{low:g} to {high:g}" if high < np.inf else f"from {low:g}",
                "tests": int((bands == band).sum()),
            }
            | count_errors(is_target, outcome.wrong[chosen])
            | {"eer": 100 * ErrorCurve.from_scores(outcome.scores[chosen], is_target).eer() if both else None}
        )
    columns = {"seconds": ("seconds", "s"), "tests": ("tests", "d")} | ERROR_COLUMNS | {"eer": ("own EER %", ".2f")}
    note = f"Of the {np.count_nonzero(bands)} tests, out of {len(bands)}, that were timed. Silence is included."
    return Table("Errors by the test's duration", columns, rows, note)


def _worst_trials(outcome: _Outcome, targets: bool) -> Table:
    def places(entries: list[Entry]) -> str | None:
        return some([entry.place for entry in entries if entry.place], 2) or None

    sides, errors = outcome.sides, np.flatnonzero(outcome.wrong & (outcome.is_target == targets))
    rows = []
    for row in errors[np.argsort(outcome.scores[errors] * (1 if targets else -1), kind="stable")[:_ROWS]]:
        model, test = sides.models.codes[row], sides.tests.codes[row]
        rows.append(
            {
                "model": sides.models.names[model],
                "test": sides.tests.names[test],
                "score": float(outcome.scores[row]),
                "model_files": places(sides.enrolments[model]),
                "test_file": places([sides.test_entries[test]]),
            }
        )
    columns = {"model": ("model", "s"), "test": ("test", "s"), "score": ("score", ".4g")}
    columns |= {"model_files": ("the model's files", "s"), "test_file": ("the test's file", "s")}
    return Table(f"The worst {'misses' if targets else 'false alarms'}", columns, rows)


def _doubtful_labels(outcome: _Outcome) -> Table:
    sides, is_target = outcome.sides, outcome.is_target
    own, own_scores, other_scores = sides.recordings[is_target], outcome.scores[is_target], outcome.scores[~is_target]
    usual = float(np.median(own_scores)), float(np.median(other_scores))
    ceiling, rows = min(outcome.threshold, sum(usual) / 2), []
    missed = faults.concentrations(own, outcome.wrong[is_target])
    low = [one for one in missed if own_scores[own.holds(one)].mean() < ceiling]
    for one in dict.fromkeys(faults.strangers(own, own_scores, ceiling) + low):
        trials, met = own.holds(one), sides.recordings.holds(one) & ~is_target
        partners = np.setdiff1d([own.of_model[trials], own.of_test[trials]], one)
        closest, score = faults.closest_speaker(one, sides.recordings[met], sides.speakers[met], outcome.scores[met])
        rows.append(
            _recording(sides, one)
            | {
                "trials": int(trials.sum()),
                "score": float(own_scores[trials].mean()),
                "compared_with": some([own.names[partner] for partner in partners], 2) or None,
                "closest": sides.speakers.names[closest] if closest >= 0 else None,
                "closest_score": score if closest >= 0 else None,
            }
        )
    columns = {
        "recording": ("recording", "s"),
        "speaker": ("labelled", "s"),
        "score": ("mean score", ".3g"),
        "trials": ("trials", "d"),
        "compared_with": ("against", "s"),
        "closest": ("closest other speaker", "s"),
        "closest_score": ("their mean score", ".3g"),
        "files": ("files", "s"),
    }
    note = (
        "These score like impostors against their own speaker: the median target scores {:.3g} and the median "
        "nontarget {:.3g}. Listen to them, as another microphone, noise or an acted voice does the same. Against only "
        "one recording, either of the two may be at fault."
    )
    return Table("Recordings whose label looks wrong", columns, rows, note.format(*usual))


def _alike_speakers(outcome: _Outcome) -> Table:
    others, names = ~outcome.is_target, outcome.sides.speakers.names
    floor = max(float(np.quantile(outcome.scores[outcome.is_target], 0.25)), outcome.threshold)
    pairs = faults.namesakes(outcome.sides.speakers[others], outcome.scores[others], floor)
    rows = [
        {"speaker": names[one], "other": names[other], "trials": count, "score": mean}
        for one, other, count, mean in pairs
    ]
    columns = {
        "speaker": ("speaker", "s"),
        "other": ("and", "s"),
        "trials": ("trials", "d"),
        "score": ("mean score", ".3g"),
    }
    note = (
        f"Their mean score against each other is over {floor:.3g}, which a quarter of the target trials do not reach."
    )
    return Table("Speakers who may be one person", columns, rows[: faults.MOST_SUSPECTS], note)
