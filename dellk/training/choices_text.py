"""What training chose, and why, as text."""

import textwrap
from collections.abc import Sequence

import numpy as np

from dellk.reporting.results import ResultTable
from dellk.scoring.metrics import evaluate
from dellk.settings.scoring import EvalSettings
from dellk.training.cross_validation import Candidate
from dellk.training.plan import Facts
from dellk.training.selection import cost
from dellk.training.systems import Choice

_CHANNEL_HELPS = 0.6  # the cost with the channel left in, over that with it taken out
_FIGURES = {"eer": ("EER %", ".2f"), "min_dcf": ("minDCF", ".3f"), "min_cllr": ("minCllr", ".3f")}


def choices_text(
    facts: Facts,
    choices: dict[str, Choice],
    screened: Sequence[Candidate],
    is_target: np.ndarray,
    keep_channel: set[str],
) -> str:
    """`keep_channel` names the extractors whose features have no mean normalisation."""

    def figures(scores: np.ndarray) -> dict[str, float]:
        return evaluate(scores, is_target, settings=EvalSettings(llr=True))

    tables = []
    for name, choice in choices.items():
        if not choice.design:
            continue
        rows = []
        for design in choice.alternatives:
            gain, standard_error = design.gain_over(choice.alternatives[0])
            label = " + ".join([*design.parts, *["quality measures"] * design.has_quality])
            label += " (chosen)" * (design is choice.design)
            rows.append({"design": label, "gain": 100 * gain, "error": 100 * standard_error} | figures(design.llrs))
        columns = (
            {"design": ("design", "s")} | _FIGURES | {"gain": ("gain %", ".1f"), "error": ("standard error", ".1f")}
        )
        tables.append(
            ResultTable(f"Designs of the {name} system, each fold with the other folds' weights", columns, rows)
        )
        fusion = choice.system.fusion
        weights = dict(zip(map(str, choice.system.members), fusion.weights, strict=True))
        weights |= {f"log {measure.replace('_', ' ')}": weight for measure, (weight, _, _) in fusion.quality.items()}
        rows = [{"input": label, "weight": weight} for label, weight in weights.items()]
        tables.append(ResultTable(f"The {name} system", {"input": ("input", "s"), "weight": ("weight", ".3f")}, rows))
    alone = {str(candidate): figures(candidate.scores) for candidate in screened}
    rows = [{"name": name, **alone[name]} for name in sorted(alone, key=lambda name: alone[name]["min_cllr"])]
    tables.append(
        ResultTable("Each extractor alone, before augmentation", {"name": ("extractor", "s")} | _FIGURES, rows)
    )
    notes = [_introduction(facts, is_target), _session_warning(facts, screened, is_target, keep_channel)]
    return "\n".join([*(textwrap.fill(note, 110) + "\n" for note in notes if note), *(t.as_text() for t in tables)])


def _introduction(facts: Facts, is_target: np.ndarray) -> str:
    text = (
        f"The front ends work at {facts.sample_rate} Hz, as the audio has that band. The extractors are sized for "
        f"{facts.train_seconds / 3600:.1f} hours of training speech. The figures below are of {len(is_target)} trials "
        f"({is_target.sum()} targets) among held-out training speakers. Like the real trials, they have enrolments of "
        f"about {facts.enrolment_seconds:.0f} s and tests of about {facts.test_seconds:.0f} s."
    )
    if facts.shared_attributes:
        text += f" Their impostors have the same {' and '.join(facts.shared_attributes)} as the enrolled speaker."
    if facts.narrow_recordings:
        text += f" {facts.narrow_recordings} of the recordings measured lack the band, and are used as they are."
    return text + " A gain is the fall in logistic loss from the first design in its table."


def _session_warning(facts: Facts, screened: Sequence[Candidate], is_target: np.ndarray, keep_channel: set[str]) -> str:
    costs = [(each.extractor, cost(each.scores, is_target)) for each in screened if each.extractor != "network"]
    kept = [value for name, value in costs if name in keep_channel]
    removed = [value for name, value in costs if name not in keep_channel]
    if facts.within_sessions:
        reason = "too few training speakers have a second session"
    elif kept and removed and min(kept) < _CHANNEL_HELPS * min(removed):
        reason = f"leaving the channel in lowers the cost from {min(removed):.3f} to {min(kept):.3f}"
    else:
        return ""
    return (
        f"NOTE: every target trial seems to lie within one session, as {reason}. The system has then learnt rooms and "
        "microphones along with voices, and will do worse on another day. Add recordings from other sessions."
    )
