"""What the best recipe chose, and why, as text."""

import textwrap
from collections.abc import Sequence

import numpy as np

from dellk.reporting.results import Section, as_text
from dellk.scoring.calibration import Fusion
from dellk.scoring.metrics import evaluate
from dellk.settings.scoring import EvalSettings
from dellk.training.choice import Candidate, finalists

_CHANNEL_HELPS = 0.8  # the cost with the channel left in, over that with it taken out


def choices_text(
    facts: dict[str, int],
    candidates: Sequence[Candidate],
    systems: dict[str, tuple[list[Candidate], Fusion]],
    is_target: np.ndarray,
    cmvn: dict[str, str | None],
) -> str:
    """`cmvn` is each extractor's normalisation of its features."""

    def figures(scores: np.ndarray) -> list[str]:
        found = evaluate(scores, is_target, settings=EvalSettings(llr=True))
        return [f"{found['eer']:.2f}", f"{found['min_dcf']:.3f}", f"{found['min_cllr']:.3f}"]

    headings, sections = ["EER %", "minDCF", "minCllr"], []
    for name, (members, fusion) in systems.items():
        whole = fusion(one.scores for one in members)
        rows = [["", "weight", *headings], [name, "", *figures(whole)]]
        for one, weight in zip(members, fusion.weights, strict=True):
            rest = figures(whole - weight * one.scores) if len(members) > 1 else ["-"] * 3
            rows.append([f"without {one.extractor} ({one.back_end})", f"{weight:.3f}", *rest])
        sections.append(Section(f"The {name} system, and what each of its subsystems adds", rows))
    rows = [["", *headings, "cost", "without copies", "without NAP"]]
    for one in finalists(candidates, is_target):
        rivals = [other for other in candidates if other.name == one.name]
        without = (
            [other.cost for other in rivals if not other.back_end.copies],
            [other.cost for other in rivals if not other.back_end.size],
        )
        costs = [f"{min(some):.3f}" if some else "-" for some in without]
        rows.append([f"{one.extractor} ({one.back_end})", *figures(one.scores), f"{one.cost:.3f}", *costs])
    sections.append(Section("Each extractor alone, with the back end that was chosen for it", rows))
    notes = [textwrap.fill(note, 110) + "\n" for note in _notes(facts, candidates, is_target, cmvn)]
    return "\n".join(notes + [as_text(section) for section in sections])


def _notes(
    facts: dict[str, int], candidates: Sequence[Candidate], is_target: np.ndarray, cmvn: dict[str, str | None]
) -> list[str]:
    notes = [
        f"The audio has the band of {facts['sample-frequency']} Hz sampling, so the front ends work at that rate. "
        f"The models are sized for {facts['train-seconds'] / 3600:.1f} hours of training speech and enrolments of "
        f"{facts['enrolment-seconds']} s. Everything else was chosen for the lowest cost, the mean of minCllr "
        f"and minDCF, on {len(is_target)} "
        f"trials ({is_target.sum()} targets) of held-out training speakers, cut like the real ones: about "
        f"{facts['enrolment-utterances']} utterance{'s' * (facts['enrolment-utterances'] > 1)} to enrol, and tests of "
        f"{facts['test-seconds']} s. The figures below are of those trials."
    ]
    if facts["narrow-recordings"]:
        notes.append(
            f"{facts['narrow-recordings']} of the recordings measured lack that band, and are used as they are."
        )
    kept = [one.cost for one in candidates if cmvn[one.extractor] == "none"]
    removed = [one.cost for one in candidates if cmvn[one.extractor] not in ("none", None)]
    if facts["one-recording"]:
        reason = "too few training speakers have a second recording"
    elif kept and removed and min(kept) < _CHANNEL_HELPS * min(removed):
        reason = f"leaving the channel in lowers the cost from {min(removed):.3f} to {min(kept):.3f}"
    else:
        return notes
    return [
        *notes,
        f"NOTE: every target trial seems to lie within one sitting, as {reason}. The system has then learnt rooms and "
        "microphones along with voices, and will do worse on another day. Add recordings from other sittings.",
    ]
