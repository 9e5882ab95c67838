"""Why a system fails, as tables and as findings in words."""

from dataclasses import dataclass

from dellk.errors import naming, some
from dellk.io.lists.inventory import read_inventory
from dellk.reporting.description import corpus_table, subsystem_table
from dellk.reporting.errors_by_group import Outcome, duration_tables, eer_percent, worst_groups, worst_trials
from dellk.reporting.labels import alike_speakers, doubtful_labels
from dellk.reporting.operating_points import operating_point_table
from dellk.reporting.results import ResultTable, System
from dellk.reporting.sides import find_sides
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
    scores, is_target = system.scores[system.scored], system.is_target[system.scored]
    general = {
        "operating_points": operating_point_table(systems, costs),
        "corpus": corpus_table(inventory),
        "subsystems": subsystem_table(systems),
    }
    if is_target.all() or not is_target.any():
        return Diagnosis(system.name, ["Only one class of trial has scores."], general)
    with naming(data or "the trials"):
        sides = find_sides(system, inventory)
    threshold = equal_error_threshold(scores, is_target)
    outcome = Outcome(sides, scores, is_target, threshold, (scores >= threshold) != is_target)
    tables = {
        "doubtful_labels": doubtful_labels(outcome),
        "alike_speakers": alike_speakers(outcome),
        "by_recording": worst_groups(outcome, sides.sessions),
        "by_speaker": worst_groups(outcome, sides.speakers),
        **duration_tables(outcome, system, systems),
        "worst_misses": worst_trials(outcome, system, targets=True),
        "worst_false_alarms": worst_trials(outcome, system, targets=False),
    }
    misses, false_alarms = (outcome.wrong & is_target).sum(), (outcome.wrong & ~is_target).sum()
    findings = [
        f"At the threshold of its equal error rate, {threshold:.4g}, {system.name} misses {misses:,} of "
        f"{is_target.sum():,} target trials and accepts {false_alarms:,} of {(~is_target).sum():,} nontarget trials."
    ]
    notable = _concentrations(outcome) + _label_findings(outcome, tables)
    findings += notable or ["No speaker, session or utterance stands out."]
    if unscored := len(system.scores) - len(scores):
        findings.append(f"{unscored} trials have no score, and are left out of these counts.")
    return Diagnosis(system.name, findings, tables | general)


def _concentrations(outcome: Outcome) -> list[str]:
    findings = []
    for kind, trial_class in (("misses", "target"), ("false alarms", "nontarget")):
        chosen = outcome.is_target == (trial_class == "target")
        wrong = outcome.wrong[chosen]
        for level in (outcome.sides.sessions, outcome.sides.speakers):
            culprits = faults.concentrations(level.groups[chosen], wrong)
            for group in culprits:
                involved = level.groups.holds(group)
                finding = (
                    f"{level.noun.capitalize()} {level.groups.names[group]} is in {wrong[involved[chosen]].sum()} of "
                    f"the {wrong.sum()} {kind}, but in only {involved[chosen].mean():.1%} of the {trial_class} trials."
                )
                eer = eer_percent(outcome.scores[~involved], outcome.is_target[~involved])
                findings.append(finding if eer is None else f"{finding} The other trials have an EER of {eer:.2f}%.")
            if culprits:  # a session says more than its speaker would
                break
    return findings


def _label_findings(outcome: Outcome, tables: dict[str, ResultTable]) -> list[str]:
    findings = []
    if doubtful := [f"{row['level']} {row['recording']}" for row in tables["doubtful_labels"].rows]:
        findings.append(
            "Some audio scores like an impostor against its own speaker, so it may be mislabelled. "
            f"Listen to {some(doubtful, 10)}."
        )
    if alike := [f"{row['speaker']} with {row['other']}" for row in tables["alike_speakers"].rows]:
        findings.append(
            f"Some speakers score like targets against each other, so they may be one person. Compare {some(alike)}."
        )
    speakers = outcome.sides.speakers.groups
    if (same := (speakers.of_model == speakers.of_test) & ~outcome.is_target).any():
        names = [speakers.names[number] for number in dict.fromkeys(speakers.of_model[same].tolist())]
        findings.append(
            f"The key calls {same.sum()} trials nontargets, but its target trials or the lists put one speaker on both "
            f"of their sides. Check the labels of {some(names)}."
        )
    return findings
