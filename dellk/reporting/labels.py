"""Labels that the scores contradict: mislabelled audio, and one person under two names."""

import numpy as np

from dellk.errors import some
from dellk.reporting.errors_by_group import Outcome, group_cells
from dellk.reporting.results import Figures, ResultTable
from dellk.reporting.sides import Level
from dellk.scoring import faults


def doubtful_labels(outcome: Outcome) -> ResultTable:
    """A session is named if most of its utterances look wrong. The other trials are searched utterance by utterance."""
    sessions, utterances, scores = outcome.sides.sessions, outcome.sides.utterances, outcome.scores
    usual_target, usual_nontarget = np.median(scores[outcome.is_target]), np.median(scores[~outcome.is_target])
    ceiling = min(outcome.threshold, float(usual_target + usual_nontarget) / 2)
    targets, rows = np.flatnonzero(outcome.is_target), []

    def suspects(level: Level) -> list[int]:
        if not len(targets):
            return []
        groups = level.groups[targets]
        often_missed = faults.concentrations(groups, outcome.wrong[targets])
        low = [group for group in often_missed if scores[targets][groups.holds(group)].mean() < ceiling]
        return list(dict.fromkeys(faults.mislabelled(groups, scores[targets], ceiling) + low))

    if sessions is not utterances:
        by_utterance, by_session = utterances.groups[targets], sessions.groups[targets]
        is_low = by_utterance.totals(scores[targets]) < ceiling * by_utterance.totals()
        for session in suspects(sessions):
            as_models, as_tests = by_session.of_model == session, by_session.of_test == session
            members = np.union1d(by_utterance.of_model[as_models], by_utterance.of_test[as_tests])
            if len(members) > 1 and is_low[members].mean() > 0.5:
                rows.append(_doubtful_row(outcome, sessions, session))
                targets = targets[~sessions.groups[targets].holds(session)]
    rows += [_doubtful_row(outcome, utterances, utterance) for utterance in suspects(utterances)]
    columns = {
        "level": ("kind", "s"),
        "recording": ("id", "s"),
        "speaker": ("labelled", "s"),
        "score": ("mean score", ".3g"),
        "trials": ("trials", "d"),
        "compared_with": ("against", "s"),
        "closest": ("closest other speaker", "s"),
        "closest_score": ("their mean score", ".3g"),
        "files": ("audio", "s"),
    }
    note = (
        f"These score like impostors against their own speaker. The median target scores {usual_target:.3g}, and the "
        f"median nontarget {usual_nontarget:.3g}. Listen to them, because another microphone, noise or an acted voice "
        "has the same effect. Where there is only one partner to compare with, either of the two may be at fault."
    )
    return ResultTable("Labels that look wrong", columns, rows, note)


def _doubtful_row(outcome: Outcome, level: Level, group: int) -> Figures:
    groups, speakers = level.groups, outcome.sides.speakers.groups
    targets, nontargets = groups.holds(group) & outcome.is_target, groups.holds(group) & ~outcome.is_target
    partners = np.setdiff1d([groups.of_model[targets], groups.of_test[targets]], group)
    row = group_cells(level, group) | {
        "level": level.noun,
        "trials": int(targets.sum()),
        "score": float(outcome.scores[targets].mean()),
        "compared_with": some([groups.names[partner] for partner in partners], 2) or None,
        "closest": None,
        "closest_score": None,
    }
    if nontargets.any():
        others = np.where(groups.of_test == group, speakers.of_model, speakers.of_test)[nontargets]
        closest, score = faults.closest_speaker(others, outcome.scores[nontargets])
        row |= {"closest": speakers.names[closest], "closest_score": score}
    return row


def alike_speakers(outcome: Outcome) -> ResultTable:
    nontargets, speakers = ~outcome.is_target, outcome.sides.speakers.groups
    floor = max(float(np.quantile(outcome.scores[outcome.is_target], 0.25)), outcome.threshold)
    pairs = faults.duplicate_speakers(speakers[nontargets], outcome.scores[nontargets], floor)
    rows = [
        {"speaker": speakers.names[first], "other": speakers.names[second], "trials": count, "score": mean}
        for first, second, count, mean in pairs[: faults.MAX_SUSPECTS]
    ]
    columns = {"speaker": ("speaker", "s"), "other": ("and", "s")}
    columns |= {"trials": ("trials", "d"), "score": ("mean score", ".3g")}
    note = f"Their mean score against each other is over {floor:.3g}. A quarter of the target trials score lower."
    return ResultTable("Speakers who may be one person", columns, rows, note)
