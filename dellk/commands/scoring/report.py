"""report."""

import click

from dellk.commands.command import arguments, command
from dellk.commands.options import condition_options, data_option, option
from dellk.io.lists.declared import ListSettings
from dellk.settings.scoring import CostSettings, EvalSettings


@command(
    "report",
    writes="web page",
    example="dellk report --bootstrap 1000 --exp exp exp/scores/*.txt data/trials report.html",
)
@arguments("SCORES...", "TRIALS", "HTML>")
@option("--exp", "DIR", "Add the lists, choices, settings and run times of this experiment.")
@data_option
@click.option("--title", default="dellk experiment", help="The page's heading.")
@condition_options
def report(
    scores: tuple[str, ...],
    trials: str,
    output: str,
    exp: str | None,
    data: str | None,
    title: str,
    by: tuple[str, ...],
    spk2gender: str | None,
    costs: CostSettings,
    settings: EvalSettings,
    columns: ListSettings,
) -> None:
    from dellk.reporting.page import write_report  # Matplotlib is slow to import, and --help needs none of it

    write_report(scores, trials, output, exp, data, title, by, spk2gender, costs, settings, columns)
