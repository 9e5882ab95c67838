"""Why a system fails, as tables and as findings in words."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dellk.errors import naming, some
from dellk.io.lists.inventory import read_inventory
from dellk.reporting.description import corpus_table, subsystem_table
from dellk.reporting.errors_by_group import duration_tables, worst_groups, worst_trials
from dellk.reporting.labels import alike_speakers, doubtful_labels
from dellk.reporting.operating_points import operating_point_table
from dellk.reporting.results import ResultTable, System
from dellk.reporting.sides import Sides, find_sides
from dellk.reporting.trial_table import TrialTable
from dellk.scoring import faults
from dellk.scoring.curve import equal_error_threshold
from dellk.settings.scoring import CostSettings


@dataclass(frozen=True)
class Diagnosis:
    system: str
    findings: list[str]
    tables: dict[str, ResultTable]  # by their keys in --json


def diagnose(systems: list[System], data: str | None, costs: CostSettings) -> Diagnosis:
    """Of the system with the lowest EER: the errors that it still makes are those most likely to lie in the data."""
    inventory = read_inventory(data) if data else {}
    system = min(systems, key=lambda system: system.figures["eer"])
    general = {
        "operating_points": operating_point_table(systems, costs),
        "corpus": corpus_table(inventory),
        "subsystems": subsystem_table(systems),
    }
    scored = system.scored
    if not scored.has_both_classes:
        return Diagnosis(system.name, ["Only one class of trial has scores."], general)
    with naming(data or "the trials"):
        sides = find_sides(system.trials, inventory)
    trials = replace(scored, threshold=equal_error_threshold(scored.scores, scored.is_target))
    tables = {
        "doubtful_labels": doubtful_labels(trials, sides),
        "alike_speakers": alike_speakers(trials, sides.speakers),
        "by_recording": worst_groups(trials, sides.sessions),
        "by_speaker": worst_groups(trials, sides.speakers),
        **duration_tables(system.name, trials, sides, systems),
        "worst_misses": worst_trials("The worst misses", trials.targets, sides),
        "worst_false_alarms": worst_trials("The worst false alarms", trials.nontargets, sides),
        **general,
    }
    summary = (
        "At the threshold of its equal error rate, {threshold:.4g}, {name} misses {misses:,} of {targets:,} target "
        "trials and accepts {false_alarms:,} of {nontargets:,} nontarget trials."
    )
    findings = [summary.format(threshold=trials.threshold, name=system.name, **trials.errors())]
    notable = [
        *_concentrations(trials, sides, trials.targets, "misses", "target"),
        *_concentrations(trials, sides, trials.nontargets, "false alarms", "nontarget"),
        *_label_findings(trials, sides, tables),
    ]
    findings += notable or ["No speaker, session or utterance stands out."]
    if unscored := len(system.trials) - len(trials):
        findings.append(f"{unscored} trials have no score, and are left out of these counts.")
    return Diagnosis(system.name, findings, tables)


def _concentrations(trials: TrialTable, sides: Sides, one_class: TrialTable, errors: str, label: str) -> Iterator[str]:
    wrong = one_class.wrong
    for level in (sides.sessions, sides.speakers):
        culprits = faults.concentrations(level.of(one_class), wrong)
        for group in culprits:
            involved = level.holds(one_class, group)
            finding = (
                f"{level.noun.capitalize()} {level.names[group]} is in {wrong[involved].sum()} of the {wrong.sum()} "
                f"{errors}, but in only {involved.mean():.1%} of the {label} trials."
            )
            eer = trials[~level.holds(trials, group)].eer()
            yield finding if eer is None else f"{finding} The other trials have an EER of {eer:.2f}%."
        if culprits:  # a session says more than its speaker would
            break


def _label_findings(trials: TrialTable, sides: Sides, tables: dict[str, ResultTable]) -> Iterator[str]:
    if doubtful := [f"{row['level']} {row['recording']}" for row in tables["doubtful_labels"].rows]:
        yield (
            "Some audio scores like an impostor against its own speaker, so it may be mislabelled. "
            f"Listen to {some(doubtful, 10)}."
        )
    if alike := [f"{row['speaker']} with {row['other']}" for row in tables["alike_speakers"].rows]:
        yield f"Some speakers score like targets against each other, so they may be one person. Compare {some(alike)}."
    met = sides.speakers.of(trials.nontargets)
    if names := [met.names[speaker] for speaker in met.of_model[met.of_model == met.of_test]]:
        yield (
            f"The key calls {len(names)} trials nontargets, but its target trials or the lists put one speaker on both "
            f"of their sides. Check the labels of {some(dict.fromkeys(names))}."
        )
