"""The report: an experiment as one HTML file that needs no server and runs no script."""

import base64
import os
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from dellk import __version__
from dellk.errors import DellkError
from dellk.io.lists.data_dir import has_file
from dellk.io.lists.declared import UNDECLARED, ListSettings
from dellk.io.store.atomic import write_text
from dellk.reporting.diagnosis import diagnose
from dellk.reporting.evaluation import evaluate_systems
from dellk.reporting.excerpts import player
from dellk.reporting.images import det_image, small_svg
from dellk.reporting.plots import plot_bayes_error, plot_calibration, plot_histograms
from dellk.reporting.results import ResultTable, cell_text, method_notes, result_tables
from dellk.runner.resume import finished_steps
from dellk.settings.base import flag_name
from dellk.settings.scoring import CostSettings, EvalSettings


def write_report(
    scores: str | Sequence[str],
    trials: str,
    output: str,
    exp: str | None = None,
    data: str | None = None,
    title: str = "dellk experiment",
    by: Sequence[str] = (),
    spk2gender: str | None = None,
    costs: CostSettings | None = None,
    settings: EvalSettings | None = None,
    columns: ListSettings = UNDECLARED,
) -> None:
    """From score files and their key. The options are those of `dellk report`."""
    scores = [scores] if isinstance(scores, str) else scores
    costs, settings = costs or CostSettings(), settings or EvalSettings()
    if exp and not os.path.isdir(exp):
        raise DellkError(f"--exp {exp} is not a folder")
    if exp and not data and has_file(f"{exp}/lists/test", "utt2spk"):
        data = f"{exp}/lists"
    systems = evaluate_systems(scores, trials, by, spk2gender, costs, settings, columns)
    diagnosis = diagnose(systems, data, costs)
    histograms, calibrations = {}, {}
    for system in systems:
        if system.scored.has_both_classes:
            histograms[system.name] = small_svg(plot_histograms, system.scored)
            if system.calibrated:
                observed = small_svg(plot_calibration, system.scored)
                cost = small_svg(plot_bayes_error, system.scored, costs=costs)
                calibrations[system.name] = observed, cost

    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    environment.filters["image"] = lambda svg: "data:image/svg+xml;base64," + base64.b64encode(svg).decode()
    environment.filters["player"] = partial(player, page_folder=os.path.dirname(os.path.abspath(output)))
    environment.filters["cell_text"] = cell_text
    page = environment.get_template("page.html").render(
        title=title,
        systems=systems,
        results=result_tables(systems),
        notes=method_notes(costs, settings),
        diagnosis=diagnosis,
        tables={name: table for name, table in diagnosis.tables.items() if table.rows},
        det=det_image(systems, "svg", embed_font=False),
        histograms=histograms,
        calibrations=calibrations,
        choices=Path(exp, "choices.txt").read_text("utf-8") if exp and has_file(exp, "choices.txt") else "",
        steps=_step_table(exp) if exp else None,
        version=__version__,
    )
    write_text(output, page)


def _step_table(exp: str) -> ResultTable:
    """One row for each command and set of options, in the order that they ran."""
    runs = defaultdict(list)
    for command, parameters, seconds, peak_mb in finished_steps(exp):
        if command != "report":
            runs[command, _options(parameters)].append((seconds, peak_mb))
    rows = []
    for (command, options), measured in runs.items():
        times, peaks = zip(*measured, strict=True)
        rows.append(
            {"step": command, "runs": len(times), "seconds": sum(times), "peak": max(peaks), "settings": options}
        )
    columns = {
        "step": ("step", "s"),
        "runs": ("runs", "d"),
        "seconds": ("seconds", ".1f"),
        "peak": ("peak MB", ".0f"),
        "settings": ("settings", "s"),
    }
    note = "Seconds are wall time, added up over a step's runs, which may have been parallel."
    return ResultTable("Settings and run times", columns, rows, note)


def _options(parameters: dict[str, Any]) -> str:
    """Without file names and shards, which differ from run to run of one step."""
    words = []
    for name, value in sorted(parameters.items()):
        if value is True:
            words.append(flag_name(name))
        elif type(value) in (str, int, float) and value != "" and "/" not in str(value):
            words.append(f"{flag_name(name)}={value}")
    return " ".join(words)
