"""Score the real trials with the finished verifiers."""

from collections.abc import Sequence
from dataclasses import asdict

from dellk.deploy.files import load_verifier
from dellk.io.lists.trial_files import write_scores
from dellk.io.store.records import Record, read_record
from dellk.io.store.references import FileRef
from dellk.stage import Stage
from dellk.training.extractors import stages_to_vectors
from dellk.training.job import DURATION, Job, Tables
from dellk.training.vectors import TrialSides, entries_of


def score_trials(scores: dict[str, str], tables: Tables, job: Job) -> None:
    """`scores` has the file to write for each system. Trials that lack a vector are left out."""
    sides = TrialSides(job.lists, tables)
    name_of = {_identity(stages_to_vectors(name, job)): name for name in job.extractors}
    for system, output in scores.items():
        model = f"{job.models}/{system}.dellk"
        verifier = load_verifier(model)
        parts, members = [], []
        for subsystem in verifier.subsystems:
            name = name_of[_identity([subsystem.audio, subsystem.extractor])]
            parts.append(sides.scores(subsystem, entries_of(tables[name])))
            members.append({"extractor": name, "back end": subsystem.scorer.kind})
        fused = verifier.fusion.floored(verifier.fusion(parts, sides.measures))
        lineage = {"model": verifier.id, "fusion": asdict(verifier.fusion) | {"systems": members}}
        record = Record("scores", lineage, {"calibrated": verifier.calibrated}, files={"model": FileRef.to(model)})
        record.failed = read_record(tables[DURATION]).failed
        write_scores(output, sides.models, sides.tests, fused, record)


def _identity(stages: Sequence[Stage | None]) -> str:
    """An extractor is known by its kind and its front end's settings."""
    return repr([(stage.kind, stage.state().settings) for stage in stages if stage])
