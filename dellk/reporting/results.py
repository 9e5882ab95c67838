"""Evaluated systems, and tables that serve as text, as JSON and in the report."""

import textwrap
from dataclasses import dataclass
from typing import Any

from dellk.reporting.trial_table import TrialTable
from dellk.settings.scoring import CostSettings, EvalSettings

Figures = dict[str, Any]
Columns = dict[str, tuple[str, str]]  # key -> heading, format

_RESULT_COLUMNS = {
    "system": ("system", "s"),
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
    "system": ("system", "s"),
    "eer": ("EER change", "+.2f"),
    "eer_interval": ("95% interval", "+.2f"),
    "min_dcf": ("minDCF change", "+.4f"),
    "min_dcf_interval": ("95% interval", "+.3f"),
    "verdict": ("EER is", "s"),
}


@dataclass
class System:
    name: str
    trials: TrialTable  # a trial that the score file lacks has a score under all others
    scored: TrialTable  # without those trials
    figures: Figures
    calibrated: bool  # the scores are log-likelihood ratios
    lineage: dict[str, Any]
    warnings: list[str]
    conditions: dict[str, Figures]
    difference: Figures | None = None  # from the first system

    def to_json(self) -> Figures:
        optional = {"conditions": self.conditions, "difference": self.difference, "warnings": self.warnings}
        return {"system": self.name} | self.figures | {name: value for name, value in optional.items() if value}


@dataclass(frozen=True)
class ResultTable:
    title: str
    columns: Columns
    rows: list[Figures]  # as --json gives them
    note: str = ""

    def shown_columns(self) -> Columns:
        """Those that hold any value."""
        filled = {key for row in self.rows for key, value in row.items() if value is not None}
        return {key: column for key, column in self.columns.items() if key in filled}

    def as_text(self) -> str:
        aligned = []
        for key, (heading, form) in self.shown_columns().items():
            cells = [heading, *(cell_text(row.get(key), form) for row in self.rows)]
            width = max(map(len, cells))
            aligned.append([cell.ljust(width) if form == "s" else cell.rjust(width) for cell in cells])
        lines = [self.title] if self.title else []
        lines += ["  ".join(cells).rstrip() for cells in zip(*aligned, strict=True)]
        return "\n".join(lines + textwrap.wrap(self.note, 110)) + "\n"


def cell_text(value: Any, form: str) -> str:
    if isinstance(value, list):
        return " to ".join(format(end, form) for end in value)
    return "-" if value is None else format(value, form)


def result_tables(systems: list[System]) -> list[ResultTable]:
    """The results on all trials, then in each condition, then paired against the first system."""
    tables = [ResultTable("", _RESULT_COLUMNS, [{"system": system.name} | system.figures for system in systems])]
    for condition in systems[0].conditions:
        rows = [{"system": system.name} | system.conditions[condition] for system in systems]
        tables.append(ResultTable(condition, _RESULT_COLUMNS, rows))
    if rows := [{"system": system.name} | system.difference for system in systems if system.difference]:
        tables.append(ResultTable(f"Paired against {systems[0].name}", _DIFFERENCE_COLUMNS, rows))
    return tables


def method_notes(costs: CostSettings, settings: EvalSettings) -> list[str]:
    notes = [
        f"EER method: {settings.eer_method}. Costs: {costs.describe()}.",
        "minDCF is normalised, so a useless system gets 1. The paper's minDCF is that cost unnormalised, times 100.",
    ]
    if len(costs.operating_points) > 1:
        notes.append("Costs are means over those points on pooled trials. NIST's figure equalises partitions first.")
    if settings.bootstrap:
        notes.append(f"Intervals come from {settings.bootstrap} resamplings of the speakers.")
    if settings.missing != "error":
        notes.append(f"Missing trials are {'counted as rejected' if settings.missing == 'reject' else 'left out'}.")
    return notes
