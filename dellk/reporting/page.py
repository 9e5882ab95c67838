"""An experiment as one HTML file that needs nothing else."""

import base64
from dataclasses import dataclass

import jinja2

from dellk import __version__
from dellk.reporting.diagnosis import Diagnosis
from dellk.reporting.plots import calibration_plot, det_plot, histogram
from dellk.reporting.results import System, method_notes, sections
from dellk.settings.scoring import CostSettings, EvalSettings


@dataclass
class StepCost:
    command: str
    options: str
    runs: int = 0
    seconds: float = 0.0
    peak_mb: int = 0

    def add(self, seconds: float, peak_mb: int) -> None:
        self.runs, self.seconds, self.peak_mb = self.runs + 1, self.seconds + seconds, max(self.peak_mb, peak_mb)


def report_page(
    title: str,
    systems: list[System],
    diagnosis: Diagnosis,
    costs: CostSettings,
    settings: EvalSettings,
    choices: str,
    steps: list[StepCost],
) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    environment.filters["image"] = lambda svg: "data:image/svg+xml;base64," + base64.b64encode(svg).decode()
    return environment.get_template("page.html").render(
        title=title,
        sections=sections(systems),
        notes=method_notes(costs, settings),
        diagnosis=diagnosis,
        tables={name: table.section() for name, table in diagnosis.tables.items() if table.rows},
        det=det_plot(systems, "svg", embed_font=False),
        calibrations={one.name: calibration_plot(one, costs, "svg") for one in systems if one.calibrated},
        choices=choices,
        histograms={system.name: histogram(system, "svg") for system in systems},
        steps=steps,
        version=__version__,
    )
