"""Evaluated systems, and their table."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dellk.settings.scoring import CostSettings, EvalSettings

Figures = dict[str, Any]

_COLUMNS = {  # key -> heading, format
    "eer": ("EER %", ".2f"),
    "eer_interval": ("95% interval", ".2f"),
    "min_dcf": ("minDCF", ".4f"),
    "min_dcf_interval": ("95% interval", ".3f"),
    "min_dcf_x100": ("minDCF x100", ".2f"),
    "act_dcf": ("actDCF", ".4f"),
    "cllr": ("Cllr", ".4f"),
    "min_cllr": ("minCllr", ".4f"),
    "targets": ("targets", "d"),
    "nontargets": ("nontargets", "d"),
    "missing": ("missing", "d"),
}
_DIFFERENCE_COLUMNS = {
    "eer": ("EER change", "+.2f"),
    "eer_interval": ("95% interval", "+.2f"),
    "min_dcf": ("minDCF change", "+.4f"),
    "min_dcf_interval": ("95% interval", "+.3f"),
    "verdict": ("EER is", "s"),
}


@dataclass
class System:
    name: str
    scores: np.ndarray
    is_target: np.ndarray
    figures: Figures
    conditions: dict[str, Figures] = field(default_factory=dict)
    difference: Figures | None = None  # from the first system


@dataclass(frozen=True)
class Section:
    title: str
    rows: list[list[str]]  # the first holds the headings


def sections(systems: list[System]) -> list[Section]:
    found = [Section("", _rows({system.name: system.figures for system in systems}, _COLUMNS))]
    for condition in systems[0].conditions:
        rows = _rows({system.name: system.conditions.get(condition, {}) for system in systems}, _COLUMNS)
        found.append(Section(condition, rows))
    if differences := {system.name: system.difference for system in systems if system.difference}:
        found.append(Section(f"Paired against {systems[0].name}", _rows(differences, _DIFFERENCE_COLUMNS)))
    return found


def method_notes(costs: CostSettings, settings: EvalSettings) -> list[str]:
    points = "; ".join("Ptarget {:g}, Cmiss {:g}, Cfa {:g}".format(*point) for point in costs.operating_points)
    notes = [f"EER method: {settings.eer_method}. minDCF is normalised and minDCF x100 is not ({points})."]
    if len(costs.operating_points) > 1:
        notes.append("Costs are means over those points on pooled trials, so not NIST's partition-equalised figure.")
    if settings.bootstrap:
        notes.append(f"Intervals come from {settings.bootstrap} resamplings of the speakers.")
    if settings.missing != "error":
        notes.append(f"Missing trials are {'counted as rejected' if settings.missing == 'reject' else 'left out'}.")
    return notes


def as_text(section: Section) -> str:
    widths = [max(map(len, column)) for column in zip(*section.rows, strict=True)]
    lines = ["  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]) for name, *cells in section.rows]
    return "\n".join([section.title] * bool(section.title) + lines) + "\n"


def _rows(named: dict[str, Figures], columns: dict[str, tuple[str, str]]) -> list[list[str]]:
    def cell(value: Any, form: str) -> str:
        if isinstance(value, list):
            return " to ".join(format(end, form) for end in value)
        return "-" if value is None else format(value, form)

    shown = {key: column for key, column in columns.items() if any(key in figures for figures in named.values())}
    body = [
        [name, *(cell(figures.get(key), form) for key, (_, form) in shown.items())] for name, figures in named.items()
    ]
    return [["system", *(heading for heading, _ in shown.values())], *body]
