"""fuse and train-calibration."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict

import numpy as np

from dellk.commands.command import arguments, command
from dellk.commands.options import option
from dellk.errors import DellkError, log, naming
from dellk.io.lists.declared import ListSettings
from dellk.io.lists.trial_files import read_key, read_recorded_scores, write_scores
from dellk.io.store.lineage import NORMALISATION, fused_lineage, require_same_system
from dellk.io.store.records import Record
from dellk.io.store.references import FileRef
from dellk.io.store.trained import load_calibration, save_calibration
from dellk.reporting.joined import scores_for
from dellk.scoring.calibration import Fusion, train_fusion
from dellk.scoring.metrics import contradictions
from dellk.scoring.scales import require_one_scale
from dellk.settings.base import Run
from dellk.settings.scoring import CalibrationSettings

_COMPARED_TRIALS = 100_000


@command(
    "train-calibration",
    writes="calibration",
    skips=True,
    example="dellk train-calibration dev_eslr.txt dev_gsv.txt dev/trials calibration",
)
@arguments("SCORES...", "TRIALS", "CALIBRATION>")
def train_calibration(
    scores: tuple[str, ...], trials: str, output: str, settings: CalibrationSettings, run: Run, columns: ListSettings
) -> None:
    """Use trials of speakers who are not in the evaluation. Apply the result with fuse --calibration."""
    key, is_target = read_key(trials, columns=columns)
    remedy = None if run.skip_failed else "score them, or pass --skip-failed"
    systems, records, _ = zip(*(scores_for(key, source, remedy, columns) for source in scores), strict=True)
    scored = ~np.isnan(sum(systems))
    table = [system[scored] for system in systems]
    is_target = is_target[scored]
    for source, system in zip(scores, table, strict=True):
        for doubt in contradictions(system, is_target, llr=False):
            log.warning("%s: %s", source, doubt)
    with naming(trials):
        fusion = train_fusion(table, is_target, settings)
    log.info("weights %s, offset %.4f", " ".join(f"{weight:.4f}" for weight in fusion.weights), fusion.offset)
    save_calibration(output, fusion, [record.lineage for record in records])


@command("fuse", has_record=True, example="dellk fuse eslr.txt gsv.txt fused.txt")
@arguments("SCORES...", "OUT>")
@option("--weights", "W1,W2", "Take a weighted sum in place of the mean.")
@option("--calibration", "FILE", "Apply the output of train-calibration.")
def fuse(
    scores: tuple[str, ...], output: str, weights: str | None, calibration: str | None, columns: ListSettings
) -> None:
    """Without an option, it takes the mean, which needs systems of one scale, such as T-normed ones."""
    if weights is not None and calibration:
        raise DellkError("give --weights or --calibration, not both")
    lineages = None  # of the systems that the calibration is for
    if calibration:
        fusion, lineages = load_calibration(calibration)
    elif weights is not None:
        fusion = Fusion(_parse_weights(weights))
    elif len(scores) > 1:
        fusion = Fusion([1 / len(scores)] * len(scores))
    else:
        raise DellkError("give two or more score files and then the output; nothing was written")
    if len(fusion.weights) != len(scores):
        raise DellkError(f"there are {len(fusion.weights)} weights for {len(scores)} score files; give one for each")
    trials, first, first_record = read_recorded_scores(scores[0], columns)
    compared = np.random.default_rng(0).choice(len(trials), min(len(trials), _COMPARED_TRIALS), replace=False)
    records = [first_record]
    samples = {scores[0]: first[compared]}

    def systems() -> Iterator[np.ndarray]:
        """One at a time, so that memory does not grow with their number."""
        yield first
        for source in scores[1:]:
            values, record, extra = scores_for(trials, source, "score the same list", columns)
            if extra:
                raise DellkError(f"{scores[0]} lacks {extra} trials of {source}; score the same list")
            records.append(record)
            samples[source] = values[compared]
            yield values

    result = fusion(systems())  # in float64, which keeps the order of scores that are close or huge
    if not np.isfinite(result).all():
        raise DellkError("the weighted sum of the scores overflows; scale them or the weights down")
    if weights is None and not calibration:
        scales = set(map(_recorded_scale, records))
        if len(scales) > 1 or None in scales:
            require_one_scale(samples)
    fused = Record("scores", fused_lineage(fusion, [record.lineage for record in records]))
    fused.settings = asdict(fusion) | {"calibrated": bool(calibration)}
    for index, (source, record) in enumerate(zip(scores, records, strict=True)):
        if lineages:
            require_same_system(f"system {index + 1} of {calibration}", lineages[index], source, record.lineage)
        fused.files[f"system {index + 1}"] = FileRef.to(source)
        fused.failed |= record.failed
    write_scores(output, trials.models, trials.tests, result, fused)
    log.info("%d trials done", len(trials))


def _parse_weights(text: str) -> list[float]:
    with suppress(ValueError):
        weights = list(map(float, re.split(r"[,\s]+", text.strip())))
        if np.abs(weights).max() < 1e30:
            return weights
    raise DellkError(f"--weights is {text!r}; give numbers with commas between, such as 0.3,0.7")


def _recorded_scale(record: Record) -> str | None:
    """The unit of the scores, if the step that made them fixes one."""
    if record.lineage.get(NORMALISATION, "none") != "none":
        return "cohort standard deviations"
    if record.settings.get("calibrated"):
        return "log-likelihood ratios"
    return "SVM margins" if record.lineage.get("scorer") == "svm" else None
