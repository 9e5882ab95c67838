"""eval and eval-classes."""

import json

import click
import numpy as np

from dellk.commands.command import arguments, command
from dellk.commands.options import condition_options, data_option, json_option, option, output_option
from dellk.errors import DellkError
from dellk.io.lists.declared import ListSettings
from dellk.io.lists.text import read_map
from dellk.io.lists.trial_files import read_recorded_scores
from dellk.io.store.atomic import write_bytes, write_text
from dellk.io.store.kinds import TEXT
from dellk.reporting.evaluation import evaluate_systems
from dellk.reporting.results import method_notes, result_tables
from dellk.scoring.classification import classification_figures
from dellk.scoring.trials import find_names
from dellk.settings.scoring import CostSettings, EvalSettings


@command("eval", writes=TEXT, example="dellk eval --det det.png eslr.txt gsv.txt data/trials")
@arguments("SCORES...", "TRIALS")
@json_option
@output_option
@option("--det", "FILE", "Draw the DET curves, as .png, .svg or .pdf.")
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
    systems = evaluate_systems(scores, trials, by, spk2gender, costs, settings, columns)
    results = [system.to_json() for system in systems]
    whole = results[0] | {"eer_method": settings.eer_method, "operating_points": costs.operating_points}
    if len(systems) > 1:
        whole["systems"] = results
    lines = [*(table.as_text() for table in result_tables(systems)), *method_notes(costs, settings)]
    if errors or data:
        from dellk.reporting.diagnosis import diagnose  # loads the audio readers

        diagnosis = diagnose(systems, data, costs)
        rows = {name: table.rows for name, table in diagnosis.tables.items()}
        whole["errors"] = {"system": diagnosis.system, "findings": diagnosis.findings, **rows}
        lines += ["", f"Where {diagnosis.system} fails", *diagnosis.findings, ""]
        lines += [table.as_text() for table in diagnosis.tables.values() if table.rows]
    if det:
        from dellk.reporting.images import det_image, image_format  # Matplotlib is slow to import

        write_bytes(det, det_image(systems, image_format(det)))
    write_text(output, (json.dumps(whole) if as_json else "\n".join(lines).rstrip()) + "\n")


@command("eval-classes", writes=TEXT, example="dellk eval-classes scores.txt test/utt2class")
@arguments("SCORES", "UTT2CLASS")
@json_option
@output_option
@option("--decisions", "FILE", "Also write each test's chosen class.")
def evaluate_classes(
    scores: str, utt2class: str, output: str, decisions: str | None, as_json: bool, columns: ListSettings
) -> None:
    """SCORES holds the score of every class's model on every test. The class with the highest score is chosen."""
    trials, values, _ = read_recorded_scores(scores, columns)
    truth = read_map(utt2class, "UTT CLASS")
    classes, tests = trials.models.names, trials.tests.names
    if len(trials) != len(classes) * len(tests):
        raise DellkError(f"{scores} lacks some classes' scores for some tests; score every model on every test")
    rows = find_names(list(truth), tests, "tests", scores, "score them, or take them out of the list")
    labels, codes = np.unique(list(truth.values()), return_inverse=True)
    right = find_names(labels.tolist(), classes, "classes", scores, "train a model for each")[codes]
    table = np.empty((len(tests), len(classes)))
    table[trials.tests.codes, trials.models.codes] = values
    chosen = table[rows].argmax(axis=1)
    figures = classification_figures(right, chosen, len(classes)) | {"classes": len(classes), "tests": len(truth)}
    if decisions:
        write_text(decisions, "".join(f"{test} {classes[code]}\n" for test, code in zip(truth, chosen, strict=True)))
    form = "accuracy {accuracy:.2f}%  Cavg x100 {cavg_x100:.2f}  ({tests} tests, {classes} classes)"
    write_text(output, (json.dumps(figures) if as_json else form.format(**figures)) + "\n")
