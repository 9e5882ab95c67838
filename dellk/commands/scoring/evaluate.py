"""eval and eval-classes."""

import json
from typing import TYPE_CHECKING

import click
import numpy as np

from dellk.commands.command import arguments, command
from dellk.commands.options import condition_options, data_option, json_option, output_option
from dellk.errors import DellkError
from dellk.io.lists.declared import ListSettings
from dellk.io.lists.text import read_map
from dellk.io.lists.trial_files import read_recorded_scores
from dellk.io.store.atomic import write_bytes, write_text
from dellk.reporting.evaluation import _described, evaluate_systems, explain
from dellk.reporting.results import as_text, method_notes, sections
from dellk.scoring.classification import classification_figures
from dellk.scoring.trials import match_names, require_names
from dellk.settings.scoring import CostSettings, EvalSettings

if TYPE_CHECKING:
    pass


@command("eval", example="dellk eval --det det.png eslr.txt gsv.txt data/trials")
@arguments("SCORES...", "TRIALS")
@json_option
@output_option
@click.option("--det", metavar="FILE", help="Draw the DET curves, as .png, .svg or .pdf.")
@click.option("--errors", is_flag=True, help="Add the tables that show why the best system fails; --data implies it.")
@data_option
@condition_options
def evaluate(
    scores: tuple[str, ...],
    trials: str,
    output: str,
    det: str | None,
    as_json: bool,
    errors: bool,
    data: str | None,
    by: tuple[str, ...],
    spk2gender: str | None,
    costs: CostSettings,
    settings: EvalSettings,
    columns: ListSettings,
) -> None:
    """With --bootstrap, each later system is also compared with the first."""
    systems = evaluate_systems(scores, trials, by, spk2gender, costs, settings, columns=columns)
    diagnosis = explain(systems, data, costs) if errors or data else None
    if det:
        from dellk.reporting.plots import det_plot, plot_format

        write_bytes(det, det_plot(systems, plot_format(det)))
    if as_json:
        described = [_described(system) for system in systems]
        method = {"eer_method": settings.eer_method, "operating_points": costs.operating_points}
        whole = described[0] | method | ({"systems": described} if len(systems) > 1 else {})
        if diagnosis:
            tables = {name: table.rows for name, table in diagnosis.tables.items()}
            whole["errors"] = {"system": diagnosis.system, "findings": diagnosis.findings} | tables
        text = json.dumps(whole)
    else:
        text = "\n".join([*map(as_text, sections(systems)), *method_notes(costs, settings)])
        if diagnosis:
            findings = "\n".join([f"Where {diagnosis.system} fails", *diagnosis.findings, ""])
            shown = [as_text(table.section()) for table in diagnosis.tables.values() if table.rows]
            text = "\n".join([text, "", findings, *shown]).rstrip()
    write_text(output, text + "\n")


def _evaluate_classes(
    source: str, utt2class: str, target: str, decisions: str | None, as_json: bool, columns: ListSettings
) -> None:
    trials, scores, _ = read_recorded_scores(source, columns=columns)
    truth, classes, tests = read_map(utt2class, "UTT CLASS"), trials.models.names, trials.tests.names
    if len(trials) != len(classes) * len(tests):
        raise DellkError(f"{source} lacks some classes' scores for some tests; run score without --trials")
    rows, labels = match_names(list(truth), tests), sorted(set(truth.values()))
    require_names(list(truth), rows, "tests", source, "score them, or take them out of the list")
    require_names(labels, places := match_names(labels, classes), "classes", source, "train a model for each")
    table = np.empty((len(tests), len(classes)))
    table[trials.tests.codes, trials.models.codes] = scores
    chosen, place_of = table[rows].argmax(axis=1), dict(zip(labels, places, strict=True))
    figures = classification_figures(np.array([place_of[name] for name in truth.values()]), chosen, len(classes))
    figures |= {"classes": len(classes), "tests": len(truth)}
    if decisions:
        write_text(decisions, "".join(f"{test} {classes[code]}\n" for test, code in zip(truth, chosen, strict=True)))
    form = "accuracy {accuracy:.2f}%  Cavg x100 {cavg_x100:.2f}  ({tests} tests, {classes} classes)"
    write_text(target, (json.dumps(figures) if as_json else form.format(**figures)) + "\n")


@command("eval-classes", example="dellk eval-classes scores.txt test/utt2class")
@arguments("SCORES", "UTT2CLASS")
@json_option
@output_option
@click.option("--decisions", metavar="FILE", help="Also write each test's chosen class.")
def evaluate_classes(
    scores: str, utt2class: str, output: str, decisions: str | None, as_json: bool, columns: ListSettings
) -> None:
    """SCORES holds every class's model scored on every test; the highest wins."""
    _evaluate_classes(scores, utt2class, output, decisions, as_json, columns=columns)
