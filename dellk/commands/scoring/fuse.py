"""fuse and train-calibration."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import click
import numpy as np

from dellk.commands.command import arguments, command, parse_numbers
from dellk.errors import DellkError, naming
from dellk.io.lists.declared import ListSettings
from dellk.io.lists.trial_files import read_key, read_recorded_scores, write_scores
from dellk.io.store.lineage import fused_lineage, require_same_system
from dellk.io.store.records import Record
from dellk.io.store.references import FileRef
from dellk.io.store.trained import load_calibration, save_calibration
from dellk.reporting.joined import scores_for
from dellk.runner.loop import log
from dellk.scoring.calibration import Fusion, train_fusion
from dellk.settings.base import Run
from dellk.settings.scoring import CalibrationSettings


def _fuse(
    sources: Sequence[str], target: str, weights: list[float] | None, calibration: str | None, columns: ListSettings
) -> None:
    if weights and calibration:
        raise DellkError("give --weights or --calibration, not both")
    if len(sources) < 2 and not (calibration or weights):
        raise DellkError("give two or more score files and then the output; nothing was written")
    fusion, lineages = (
        load_calibration(calibration) if calibration else (Fusion(weights or [1 / len(sources)] * len(sources)), [])
    )
    if len(fusion.weights) != len(sources):
        raise DellkError(f"there are {len(fusion.weights)} weights for {len(sources)} score files; give one for each")
    trials, first, first_record = read_recorded_scores(sources[0], columns=columns)
    fused = Record("scores", settings=asdict(fusion) | {"calibrated": bool(calibration)})
    fused.files = {f"system {number}": FileRef.to(source) for number, source in enumerate(sources, 1)}
    found = []

    def systems() -> Iterator[np.ndarray]:
        for index, source in enumerate(sources):
            scores, record, extra = (
                scores_for(trials, source, "score the same list", columns=columns)
                if index
                else (first, first_record, 0)
            )
            if extra:
                raise DellkError(f"{sources[0]} lacks {extra} trials of {source}; score the same list")
            if lineages:
                require_same_system(f"system {index + 1} of {calibration}", lineages[index], source, record.lineage)
            fused.failed |= record.failed
            found.append(record.lineage)
            yield scores

    result = fusion(systems())  # in float64, which keeps the order of scores that are close or huge
    if not np.isfinite(result).all():
        raise DellkError("the weighted sum of the scores overflows; scale them or the weights down")
    fused.lineage = fused_lineage(fusion, found)
    write_scores(target, trials.models, trials.tests, result, fused)
    log.info("%d trials done", len(trials))


def _train_calibration(
    sources: Sequence[str], key_source: str, target: str, settings: CalibrationSettings, run: Run, columns: ListSettings
) -> None:
    key, is_target = read_key(key_source, columns=columns)
    found = [
        scores_for(key, source, None if run.skip_failed else "score them, or pass --skip-failed", columns=columns)
        for source in sources
    ]
    table = np.array([scores for scores, _, _ in found])
    scored = ~np.isnan(table).any(axis=0)
    with naming(key_source):
        fusion = train_fusion(list(table[:, scored]), is_target[scored], settings)
    log.info("weights %s, offset %.4f", " ".join(f"{weight:.4f}" for weight in fusion.weights), fusion.offset)
    save_calibration(target, fusion, [record.lineage for _, record, _ in found])


@command(
    "train-calibration", skips=True, example="dellk train-calibration dev_eslr.txt dev_gsv.txt dev/trials calibration"
)
@arguments("SCORES...", "TRIALS", "CALIBRATION>")
def train_calibration(
    scores: tuple[str, ...], trials: str, output: str, settings: CalibrationSettings, run: Run, columns: ListSettings
) -> None:
    """Use trials of speakers who are not in the evaluation. Apply the result with fuse --calibration."""
    _train_calibration(scores, trials, output, settings, run, columns=columns)


@command("fuse", example="dellk fuse eslr.txt gsv.txt fused.txt")
@arguments("SCORES...", "OUT>")
@click.option("--weights", metavar="W1,W2", help="A weighted sum in place of the mean.")
@click.option("--calibration", metavar="FILE", help="Apply the output of train-calibration.")
def fuse(
    scores: tuple[str, ...], output: str, weights: str | None, calibration: str | None, columns: ListSettings
) -> None:
    _fuse(
        scores, output, None if weights is None else parse_numbers(weights, "--weights"), calibration, columns=columns
    )
