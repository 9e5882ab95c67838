"""fuse and train-calibration."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import numpy as np

from dellk.errors import DellkError, naming, some
from dellk.io.lists.trial_files import read_key, read_recorded_scores, write_scores
from dellk.io.store.lineage import fused_lineage, require_same_system
from dellk.io.store.records import Record
from dellk.io.store.references import FileRef
from dellk.io.store.trained import load_calibration, save_calibration
from dellk.runner.loop import log
from dellk.scoring.calibration import Fusion, train_fusion
from dellk.scoring.trials import Trials, join
from dellk.settings.base import Run
from dellk.settings.scoring import CalibrationSettings


def scores_for(trials: Trials, source: str, remedy: str | None) -> tuple[np.ndarray, Record, int]:
    """A file's scores in the order of `trials`, its record, and how many more trials it has.

    A missing trial is refused with the remedy or, without one, gets NaN.
    """
    scored, scores, record = read_recorded_scores(source)
    rows = join(trials, scored)
    if len(missing := np.flatnonzero(rows < 0)):
        problem = (
            f"{source} lacks {len(missing)} of the {len(trials)} trials in {trials.source}: {trials.describe(missing)}"
        )
        problem += f" (skipped earlier: {some(record.failed)})" if record.failed else ""
        if len(missing) == len(trials):
            remedy = "check that both use the same ids, with the model first"
        if remedy:
            raise DellkError(f"{problem}; {remedy}")
        log.warning("%s", problem)
    ordered = scores[rows]
    ordered[missing] = np.nan
    return ordered, record, len(scored) - len(trials) + len(missing)


def fuse(sources: Sequence[str], target: str, weights: list[float] | None, calibration: str | None) -> None:
    if weights and calibration:
        raise DellkError("give --weights or --calibration, not both")
    if len(sources) < 2 and not (calibration or weights):
        raise DellkError("give two or more score files and then the output; nothing was written")
    fusion, lineages = (
        load_calibration(calibration) if calibration else (Fusion(weights or [1 / len(sources)] * len(sources)), [])
    )
    if len(fusion.weights) != len(sources):
        raise DellkError(f"there are {len(fusion.weights)} weights for {len(sources)} score files; give one for each")
    trials, first, first_record = read_recorded_scores(sources[0])
    fused = Record("scores", settings=asdict(fusion) | {"calibrated": bool(calibration)})
    fused.files = {f"system {number}": FileRef.to(source) for number, source in enumerate(sources, 1)}
    found = []

    def systems() -> Iterator[np.ndarray]:
        for index, source in enumerate(sources):
            scores, record, extra = (
                scores_for(trials, source, "score the same list") if index else (first, first_record, 0)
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


def train_calibration(
    sources: Sequence[str], key_source: str, target: str, settings: CalibrationSettings, run: Run
) -> None:
    key, is_target = read_key(key_source)
    found = [
        scores_for(key, source, None if run.skip_failed else "score them, or pass --skip-failed") for source in sources
    ]
    table = np.array([scores for scores, _, _ in found])
    scored = ~np.isnan(table).any(axis=0)
    with naming(key_source):
        fusion = train_fusion(list(table[:, scored]), is_target[scored], settings)
    log.info("weights %s, offset %.4f", " ".join(f"{weight:.4f}" for weight in fusion.weights), fusion.offset)
    save_calibration(target, fusion, [record.lineage for _, record, _ in found])
