"""Evaluated systems, and their table."""

import textwrap
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dellk.scoring.trials import Column
from dellk.settings.scoring import CostSettings, EvalSettings

Figures = dict[str, Any]
Columns = dict[str, tuple[str, str]]  # key -> heading, format

_COLUMNS = {
    "eer": ("EER %", ".2f"),
    "eer_interval": ("95% interval", ".2f"),
    "min_dcf": ("minDCF", ".4f"),
    "min_dcf_interval": ("95% interval", ".3f"),
    "min_dcf_x100": ("paper's minDCF", ".2f"),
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
    models: Column
    tests: Column
    figures: Figures
    scored: np.ndarray | slice  # the trials that have a score of their own
    calibrated: bool  # the scores are log-likelihood ratios
    lineage: dict[str, Any]
    conditions: dict[str, Figures] = field(default_factory=dict)
    difference: Figures | None = None  # from the first system


@dataclass(frozen=True)
class Section:
    title: str
    rows: list[list[str]]  # the first holds the headings
    text_columns: Collection[int] = (0,)  # the others hold numbers
    note: str = ""


@dataclass(frozen=True)
class Table:
    """Values as --json gives them, and how to show them."""

    title: str
    columns: Columns
    rows: list[Figures]
    note: str = ""

    def section(self) -> Section:
        """Without the columns that are empty throughout."""
        shown = {key: one for key, one in self.columns.items() if any(row[key] is not None for row in self.rows)}
        body = [[_cell(row[key], form) for key, (_, form) in shown.items()] for row in self.rows]
        texts = [place for place, (_, form) in enumerate(shown.values()) if form == "s"]
        return Section(self.title, [[heading for heading, _ in shown.values()], *body], texts, self.note)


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
    notes = [
        f"EER method: {settings.eer_method}. Costs: {points}.",
        "minDCF is normalised, so a useless system gets 1. The paper's minDCF is that cost unnormalised, times 100.",
    ]
    if len(costs.operating_points) > 1:
        notes.append("Costs are means over those points on pooled trials, so not NIST's partition-equalised figure.")
    if settings.bootstrap:
        notes.append(f"Intervals come from {settings.bootstrap} resamplings of the speakers.")
    if settings.missing != "error":
        notes.append(f"Missing trials are {'counted as rejected' if settings.missing == 'reject' else 'left out'}.")
    return notes


def as_text(section: Section) -> str:
    widths = [max(map(len, column)) for column in zip(*section.rows, strict=True)]
    aligns = [str.ljust if place in section.text_columns else str.rjust for place in range(len(widths))]
    cells = (
        [align(cell, width) for align, cell, width in zip(aligns, row, widths, strict=True)] for row in section.rows
    )
    lines = ["  ".join(row).rstrip() for row in cells] + textwrap.wrap(section.note, 110)
    return "\n".join([section.title] * bool(section.title) + lines) + "\n"


def _cell(value: Any, form: str) -> str:
    if isinstance(value, list):
        return " to ".join(format(end, form) for end in value)
    return "-" if value is None else format(value, form)


def _rows(named: dict[str, Figures], columns: Columns) -> list[list[str]]:
    shown = {key: column for key, column in columns.items() if any(key in figures for figures in named.values())}
    body = [
        [name, *(_cell(figures.get(key), form) for key, (_, form) in shown.items())] for name, figures in named.items()
    ]
    return [["system", *(heading for heading, _ in shown.values())], *body]
