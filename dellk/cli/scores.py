"""Commands on score files."""

from collections.abc import Callable
from typing import Any

import click

from dellk.cli.command import arguments, command, parse_numbers
from dellk.settings.base import Run
from dellk.settings.scoring import CalibrationSettings, CostSettings, EvalSettings, NormSettings

_output_option = click.option("--output", default="-", metavar="FILE", help="Write here, not to standard output.")
_data_option = click.option(
    "--data", metavar="DATA", help="Explain the errors with the speakers, recordings and files of DATA or EXP/lists."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def _condition_options(function: Callable[..., None]) -> Any:
    by = click.option("--by", multiple=True, metavar="COLUMN", help="Add results for each value of this key column.")
    sex = click.option("--spk2gender", metavar="FILE", help="Add results for each sex, from lines of MODEL m|f.")
    return by(sex(function))


@command("tnorm", example="dellk tnorm scores.txt cohort_scores.txt tnormed.txt")
@arguments("SCORES", "COHORT_SCORES", "OUT>")
def tnorm(scores: str, cohort_scores: str, output: str, settings: NormSettings) -> None:
    """T-norm: standardise by each test's cohort scores.

    COHORT_SCORES holds the cohort's models scored on the tests.
    """
    from dellk.steps.normalise import normalise

    normalise(scores, output, settings, cohort=cohort_scores)


@command("znorm", example="dellk znorm scores.txt impostor_scores.txt znormed.txt")
@arguments("SCORES", "IMPOSTOR_SCORES", "OUT>")
def znorm(scores: str, impostor_scores: str, output: str, settings: NormSettings) -> None:
    """Z-norm: standardise by each model's impostor scores.

    IMPOSTOR_SCORES holds the models scored on impostors' utterances.
    """
    from dellk.steps.normalise import normalise

    normalise(scores, output, settings, impostors=impostor_scores)


@command("snorm", example="dellk snorm --top 100 scores.txt cohort_scores.txt impostor_scores.txt snormed.txt")
@arguments("SCORES", "COHORT_SCORES", "IMPOSTOR_SCORES", "OUT>")
def snorm(scores: str, cohort_scores: str, impostor_scores: str, output: str, settings: NormSettings) -> None:
    """S-norm: the mean of T-norm and Z-norm. --top makes it adaptive."""
    from dellk.steps.normalise import normalise

    normalise(scores, output, settings, cohort=cohort_scores, impostors=impostor_scores)


@command("ztnorm", example="dellk ztnorm scores.txt cohort_scores.txt impostor_scores.txt cohort_impostor.txt out.txt")
@arguments("SCORES", "COHORT_SCORES", "IMPOSTOR_SCORES", "COHORT_IMPOSTOR_SCORES", "OUT>")
def ztnorm(
    scores: str,
    cohort_scores: str,
    impostor_scores: str,
    cohort_impostor_scores: str,
    output: str,
    settings: NormSettings,
) -> None:
    """ZT-norm: Z-norm, then T-norm by a Z-normed cohort.

    COHORT_IMPOSTOR_SCORES holds the cohort's models scored on the impostors. A pair with one id on both sides
    is left out.
    """
    from dellk.steps.normalise import normalise

    normalise(
        scores,
        output,
        settings,
        cohort=cohort_scores,
        impostors=impostor_scores,
        cohort_on_impostors=cohort_impostor_scores,
    )


@command(
    "train-calibration", skips=True, example="dellk train-calibration dev_eslr.txt dev_gsv.txt dev/trials calibration"
)
@arguments("SCORES...", "TRIALS", "CALIBRATION>")
def train_calibration(
    scores: tuple[str, ...], trials: str, output: str, settings: CalibrationSettings, run: Run
) -> None:
    """Learn to turn one or more systems into log-likelihood ratios.

    Use trials of speakers who are not in the evaluation. Apply the result with fuse --calibration.
    """
    from dellk.steps.fuse import train_calibration

    train_calibration(scores, trials, output, settings, run)


@command("fuse", example="dellk fuse eslr.txt gsv.txt fused.txt")
@arguments("SCORES...", "OUT>")
@click.option("--weights", metavar="W1,W2", help="A weighted sum in place of the mean.")
@click.option("--calibration", metavar="FILE", help="Apply the output of train-calibration.")
def fuse(scores: tuple[str, ...], output: str, weights: str | None, calibration: str | None) -> None:
    """Average, weight or calibrate systems' scores."""
    from dellk.steps.fuse import fuse

    fuse(scores, output, None if weights is None else parse_numbers(weights, "--weights"), calibration)


@command("eval", example="dellk eval --det det.png eslr.txt gsv.txt data/trials")
@arguments("SCORES...", "TRIALS")
@json_option
@_output_option
@click.option("--det", metavar="FILE", help="Draw the DET curves, as .png, .svg or .pdf.")
@click.option("--errors", is_flag=True, help="Add the tables that show why the best system fails; --data implies it.")
@_data_option
@_condition_options
def evaluate(
    scores: tuple[str, ...], trials: str, output: str, det: str | None, as_json: bool, errors: bool, data: str | None,
    by: tuple[str, ...], spk2gender: str | None, costs: CostSettings, settings: EvalSettings,
) -> None:  # fmt: skip
    """Print the EER and minDCF of one or more systems.

    With --bootstrap, each later system is also compared with the first.
    """
    from dellk.steps.evaluate import evaluate

    evaluate(scores, trials, output, det, as_json, errors, data, by, spk2gender, costs, settings)


@command("report", example="dellk report --bootstrap 1000 --exp exp exp/scores/*.txt data/trials report.html")
@arguments("SCORES...", "TRIALS", "HTML>")
@click.option("--exp", metavar="DIR", help="Add the lists, choices, settings and run times of this experiment.")
@_data_option
@click.option("--title", default="dellk experiment", help="The page's heading.")
@_condition_options
def report(
    scores: tuple[str, ...], trials: str, output: str, exp: str | None, data: str | None, title: str,
    by: tuple[str, ...], spk2gender: str | None, costs: CostSettings, settings: EvalSettings,
) -> None:  # fmt: skip
    """Write results, plots and the causes of errors as one web page."""
    from dellk.steps.evaluate import evaluate_systems
    from dellk.steps.report import write_report

    systems = evaluate_systems(scores, trials, by, spk2gender, costs, settings)
    write_report(systems, output, exp, data, title, costs, settings)


@command("eval-classes", example="dellk eval-classes scores.txt test/utt2class")
@arguments("SCORES", "UTT2CLASS")
@json_option
@_output_option
@click.option("--decisions", metavar="FILE", help="Also write each test's chosen class.")
def evaluate_classes(scores: str, utt2class: str, output: str, decisions: str | None, as_json: bool) -> None:
    """Print the accuracy and Cavg of closed-set classification.

    SCORES holds every class's model scored on every test; the highest wins.
    """
    from dellk.steps.evaluate import evaluate_classes

    evaluate_classes(scores, utt2class, output, decisions, as_json)


@command("format-scores", example="dellk format-scores --layout sre18 llrs.txt trials.tsv submission.tsv")
@arguments("SCORES", "TRIALS", "OUT>")
@click.option(
    "--layout", required=True, type=click.Choice(["sre06", "sre08", "sre10", "sre16", "sre18", "sre21", "voxsrc"])
)
@click.option("--threshold", type=float, help="sre06 to sre10: scores from here up get the decision t.")
@click.option("--test-type", help="sre06 to sre10: the first fields, if not those of the core test.")
def format_scores(
    scores: str, trials: str, output: str, layout: str, threshold: float | None, test_type: str | None
) -> None:
    """Write scores as NIST or VoxSRC want them, in the trial list's order."""
    from dellk.steps.format_scores import format_scores

    format_scores(scores, trials, output, layout, threshold, test_type)


COMMANDS = [tnorm, znorm, snorm, ztnorm, train_calibration, fuse, evaluate, report, evaluate_classes, format_scores]
