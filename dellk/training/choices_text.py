"""What training chose, and why, as text."""

import textwrap

import numpy as np

from dellk.frontend.features import FrontEnd
from dellk.reporting.results import ResultTable
from dellk.scoring.metrics import evaluate
from dellk.settings.scoring import EvalSettings
from dellk.training.cross_validation import Candidate
from dellk.training.plan import Plan
from dellk.training.selection import Fused

_CHANNEL_HELPS = 0.6  # minCllr with the channel left in, over that with it taken out
_COLUMNS = {"name": ("", "s"), "eer": ("EER %", ".2f"), "min_dcf": ("minDCF", ".3f"), "min_cllr": ("minCllr", ".3f")}
_ONE_SESSION = (
    "NOTE: every target trial seems to lie within one session, as too few training speakers have a second one, or as "
    "the front ends that keep the channel do far better than the others. The system has then learnt rooms and "
    "microphones along with voices, and will do worse on another day. Add recordings from other sessions."
)


def choices_text(
    plan: Plan, systems: dict[str, Fused], verdict: str, candidates: list[Candidate], is_target: np.ndarray
) -> str:
    def row(name: object, scores: np.ndarray) -> dict:
        return {"name": str(name)} | evaluate(scores, is_target, settings=EvalSettings(llr=True))

    fused = [row(name, system.llrs) for name, system in systems.items()]
    tables = [ResultTable("Systems, each fold with the other folds' weights", _COLUMNS, fused)]
    for name, system in systems.items():
        weights = dict(zip((str(member.design) for member in system.members), system.fusion.weights, strict=True))
        weights |= {f"log {measure}": weight for measure, (weight, _, _) in system.fusion.quality.items()}
        rows = [{"input": label, "weight": weight} for label, weight in weights.items()]
        tables.append(ResultTable(f"The {name} system", {"input": ("input", "s"), "weight": ("weight", ".3f")}, rows))
    alone = [row(candidate.design, candidate.scores) for candidate in candidates]
    tables.append(ResultTable("Each extractor alone", _COLUMNS, alone))

    notes = [
        f"The front ends work at {plan.sample_rate} Hz, as the audio has that band. The figures below are of "
        f"{len(is_target)} trials ({is_target.sum()} targets) among held-out training speakers. Like the real trials, "
        f"they have enrolments of about {plan.enrolment_seconds:.0f} s. {verdict}"
    ]
    if plan.within_sessions or _channel_helps(candidates, [figures["min_cllr"] for figures in alone]):
        notes.append(_ONE_SESSION)
    return "\n".join([*(textwrap.fill(note, 110) + "\n" for note in notes), *(table.as_text() for table in tables)])


def _channel_helps(candidates: list[Candidate], costs: list[float]) -> bool:
    kept = [np.inf]
    removed: list[float] = []
    for candidate, cost in zip(candidates, costs, strict=True):
        if isinstance(front_end := candidate.design.stages[0], FrontEnd):
            (kept if front_end.finish.cmvn == "none" else removed).append(cost)
    return min(kept) < _CHANNEL_HELPS * min(removed, default=0)
