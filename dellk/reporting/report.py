"""The report of an experiment."""

import json
import os
from pathlib import Path
from typing import Any

from dellk.errors import DellkError
from dellk.io.lists.parts import has_file
from dellk.io.store import ledger
from dellk.io.store.atomic import write_text
from dellk.reporting.evaluation import explain
from dellk.reporting.page import StepCost, report_page
from dellk.reporting.results import System
from dellk.runner.resume import STAMP_SUFFIX
from dellk.settings.base import flag_name
from dellk.settings.scoring import CostSettings, EvalSettings


def write_report(
    systems: list[System],
    target: str,
    exp: str | None,
    data: str | None,
    title: str,
    costs: CostSettings,
    settings: EvalSettings,
) -> None:
    steps, choices = _step_costs(exp) if exp else [], ""
    if exp and not data and has_file(f"{exp}/lists/test", "utt2spk"):
        data = f"{exp}/lists"
    if exp and has_file(exp, "choices.txt"):
        choices = Path(exp, "choices.txt").read_text("utf-8")
    write_text(target, report_page(title, systems, explain(systems, data, costs), costs, settings, choices, steps))


def _step_costs(exp: str) -> list[StepCost]:
    """From the stamps of --resume: one row for each command and set of options, in the order that they ran."""
    if not os.path.isdir(exp):
        raise DellkError(f"--exp {exp} is not a folder")
    rows: dict[tuple[str, str], StepCost] = {}
    for path in sorted(Path(exp).rglob(f".*{STAMP_SUFFIX}"), key=os.path.getmtime):
        try:
            stamp = json.loads(path.read_text())
        except ValueError:  # of a step that has not finished, such as this one
            continue
        if all(ledger.unchanged(name, seen) for name, seen in stamp["files"].items()):
            step = stamp["request"]["command"], _options(stamp["request"]["parameters"])
            rows.setdefault(step, StepCost(*step)).add(stamp["seconds"], stamp["peak_mb"])
    return [row for row in rows.values() if row.command != "report"]


def _options(parameters: dict[str, Any]) -> str:
    """Without file names and shards, which differ from run to run of one step."""
    files = [name for name, value in parameters.items() if isinstance(value, list) or "/" in str(value)]
    chosen = {
        name: value
        for name, value in parameters.items()
        if name not in files and value is not None and value is not False and value != ""
    }
    return " ".join(flag_name(name) + ("" if value is True else f"={value}") for name, value in sorted(chosen.items()))
