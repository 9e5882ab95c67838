"""Labels that the scores contradict: mislabelled audio, and one person under two names."""

import numpy as np

from dellk.errors import some
from dellk.reporting.results import Figures, ResultTable
from dellk.reporting.sides import Level, Sides
from dellk.reporting.trial_table import TrialTable
from dellk.scoring import faults

_DOUBTFUL_COLUMNS = {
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
_ALIKE_COLUMNS = {
    "speaker": ("speaker", "s"),
    "other": ("and", "s"),
    "trials": ("trials", "d"),
    "score": ("mean score", ".3g"),
}


def doubtful_labels(trials: TrialTable, sides: Sides) -> ResultTable:
    """A session is named if most of its utterances look wrong. The other trials are searched utterance by utterance."""
    sessions, utterances, targets = sides.sessions, sides.utterances, trials.targets
    usual_target = np.median(targets.scores)
    usual_nontarget = np.median(trials.nontargets.scores)
    ceiling = min(trials.threshold, float(usual_target + usual_nontarget) / 2)
    by_utterance = utterances.of(targets)
    counts = by_utterance.totals()
    is_low = by_utterance.totals(targets.scores) < ceiling * counts

    rows = []
    for session in _suspects(targets, sessions, ceiling):
        members = np.intersect1d(utterances.codes[sessions.codes == session], counts.nonzero())
        if len(members) > 1 and is_low[members].mean() > 0.5:
            rows.append(_doubtful_row(trials, sessions, session, sides.speakers))
            targets = targets[~sessions.holds(targets, session)]
    for utterance in _suspects(targets, utterances, ceiling):
        rows.append(_doubtful_row(trials, utterances, utterance, sides.speakers))
    note = (
        f"These score like impostors against their own speaker. The median target scores {usual_target:.3g}, and the "
        f"median nontarget {usual_nontarget:.3g}. Listen to them, because another microphone, noise or an acted voice "
        "has the same effect. Where there is only one partner to compare with, either of the two may be at fault."
    )
    return ResultTable("Labels that look wrong", _DOUBTFUL_COLUMNS, rows, note)


def _suspects(targets: TrialTable, level: Level, ceiling: float) -> list[int]:
    """The groups whose mean score is under the ceiling, and which are outliers or gather misses."""
    if not targets:
        return []
    groups = level.of(targets)
    found = faults.mislabelled(groups, targets.scores, ceiling)
    for group in faults.concentrations(groups, targets.wrong):
        if group not in found and targets.scores[groups.holds(group)].mean() < ceiling:
            found.append(group)
    return found


def _doubtful_row(trials: TrialTable, level: Level, group: int, speakers: Level) -> Figures:
    own = trials[level.holds(trials, group)]
    groups = level.of(own.targets)
    partners = np.setdiff1d([groups.of_model, groups.of_test], group)
    closest = closest_score = None
    if impostors := own.nontargets:
        met = speakers.of(impostors)
        others = np.where(level.of(impostors).of_test == group, met.of_model, met.of_test)
        speaker, closest_score = faults.closest_speaker(others, impostors.scores)
        closest = speakers.names[speaker]
    return level.cells(group) | {
        "level": level.noun,
        "trials": len(own.targets),
        "score": float(own.targets.scores.mean()),
        "compared_with": some([level.names[partner] for partner in partners], 2) or None,
        "closest": closest,
        "closest_score": closest_score,
    }


def alike_speakers(trials: TrialTable, speakers: Level) -> ResultTable:
    floor = max(float(np.quantile(trials.targets.scores, 0.25)), trials.threshold)
    pairs = faults.duplicate_speakers(speakers.of(trials.nontargets), trials.nontargets.scores, floor)
    rows = [
        {"speaker": speakers.names[first], "other": speakers.names[second], "trials": count, "score": mean}
        for first, second, count, mean in pairs[: faults.MAX_SUSPECTS]
    ]
    note = f"Their mean score against each other is over {floor:.3g}. A quarter of the target trials score lower."
    return ResultTable("Speakers who may be one person", _ALIKE_COLUMNS, rows, note)
