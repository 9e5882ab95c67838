"""`train`: the best recipe's steps, in order. Each is skipped while its inputs and settings stay the same."""

import os
from dataclasses import replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from dellk.deploy.files import load_verifier
from dellk.deploy.verifier import Verifier
from dellk.errors import DellkError, log, naming
from dellk.extractors.network import Network
from dellk.io.lists.config import read_config, settings_from
from dellk.io.lists.experiment import write_experiment_lists
from dellk.io.lists.validation import validate_data
from dellk.io.store.records import write_json
from dellk.io.store.references import FileRef
from dellk.io.store.stages import open_stage, save_stage
from dellk.parallel import granted_cores
from dellk.runner.resume import resumable
from dellk.settings.augmentation import PerturbSettings
from dellk.settings.base import Run
from dellk.settings.training import TrainSettings
from dellk.training.experiment import check_for_launcher, plain_path
from dellk.training.extractors import front_end_settings, train_extractors
from dellk.training.job import DURATION, EXTRACTOR_SETTINGS, MODEL_SETTINGS, NETWORK, Job, Tables
from dellk.training.plan import Plan, make_plan
from dellk.training.publishing import publish, update
from dellk.training.results import score_trials
from dellk.training.systems import Copies, train_systems
from dellk.workspace_files import workspace

Pathlike = str | os.PathLike[str]

_MAX_DEFAULT_THREADS = 16


class Stopped(DellkError):
    """The run has reached its stop_stage."""


def train(
    data: Pathlike,
    exp: Pathlike,
    network: Pathlike | Network | None = None,
    settings: TrainSettings | None = None,
    *,
    channel: int | None = None,
    skip_failed: bool = False,
    threads: int | None = None,
) -> Verifier:
    """Train the best system on DATA/train, and leave the scores of DATA/trials and a report in EXP.

    `network` is an imported network, or its file. Call it again to resume.
    """
    run = Run(threads or granted_cores(_MAX_DEFAULT_THREADS), None, skip_failed, can_skip=True)
    return load_verifier(run_recipe(data, exp, network, settings or TrainSettings(), channel, run))


def run_recipe(
    data: Pathlike,
    exp: Pathlike,
    network: Pathlike | Network | None,
    settings: TrainSettings,
    channel: int | None,
    run: Run,
) -> str:
    """The best model's file. Bad settings and data are refused before any work."""
    settings = replace(settings, conf_dir=settings.conf_dir or str(workspace() / "conf"))
    _check(settings)
    data, exp = plain_path(data), plain_path(exp)
    check_for_launcher(exp, settings.cmd)
    if isinstance(network, str | os.PathLike):
        network = open_stage(os.fspath(network), Network).stage
    if network and not network.gives_vectors:
        raise DellkError("the network gives features, not embeddings; import one that gives a vector an utterance")
    job = Job(data, exp, network.fingerprint if network else "", settings, channel, run)
    if settings.stage <= 1:
        validate_data(data, run.skip_failed, channel=channel, threads=run.threads)

    def stage(number: int, title: str) -> None:
        if number > settings.stop_stage:
            raise Stopped("stop_stage ended the run before its model was finished")
        log.info("stage %d: %s", number, title)

    # Folds and extractors run side by side, so that the scores do not depend on the number of cores.
    with job.experiment.locked(), threadpool_limits(1, "blas"):
        stage(1, "lists, chunks and folds")
        resumable("make-lists", {"data": data}, job.lists, lambda: write_experiment_lists(data, job.lists))
        plan = make_plan(job)
        stage(2, "extractors, sized to the speech")
        _store_extractors(plan, network, job)
        stage(3, "vectors of the chunks, and of their augmented copies")
        tables = _vectors("chunks", f"{plan.folder}/all", f"{plan.folder}/network", True, job)
        copies = _augmented(plan, job)
        stage(4, "cross-validation, and the fused systems")
        systems = _systems(plan, tables, copies, job)
        stage(5, "scores of the real trials")
        evaluated = f"{job.lists}/evaluated"
        scores = _scores(systems, _vectors("evaluated", evaluated, evaluated, run.skip_failed, job), job)
        stage(6, "results")
        return _report(scores, job)


def _check(settings: TrainSettings) -> None:
    if not settings.extractor_names:
        raise DellkError("--extractors is empty; name some, such as mel_gsv")
    for name in settings.front_end_names:
        front_end_settings(name, 8000, settings)
    for name in settings.copy_names(is_long=True) + settings.copy_names(is_long=False):
        _perturbation(settings.copy_config(name))


def _store_extractors(plan: Plan, network: Network | None, job: Job) -> None:
    """As files, which the tasks of each pass over the audio read."""
    job.step("extractors", f"{job.vectors}/extractors", lambda: train_extractors(plan, job), EXTRACTOR_SETTINGS, plan)
    if not network:
        return
    # On a corpus of telephone speech, say, the folds calibrate the network for upsampled audio.
    if plan.sample_rate < network.sample_rate:
        network = Network(network.graph, network.input, network.output, replace(network.listening, allow_upsample=True))
    path = job.extractor_file(NETWORK)
    job.step(NETWORK, path, lambda: save_stage(path, network), [], network.state().fingerprint)


def _vectors(name: str, data: str, for_network: str, skip_failed: bool, job: Job) -> Tables:
    """A network has a pass of its own, so that adding one repeats no other."""
    option = f"--skip-failed={skip_failed}"
    tables = job.extract(name, [DURATION, *job.settings.extractor_names], data, option)
    if NETWORK in job.extractors:
        tables |= job.extract(f"{name}_{NETWORK}{job.experiment.variant(NETWORK)}", [NETWORK], for_network, option)
    return tables


def _augmented(plan: Plan, job: Job) -> Copies:
    settings, copies = job.settings, []
    for name in settings.copy_names(plan.is_long):
        config = settings.copy_config(name)
        perturbation, options = _perturbation(config), ["--skip-failed", f"--config={config}"]
        if perturbation.room:
            options += [f"--{kind}={folder}" for kind in ("rooms", "noises") if (folder := getattr(settings, kind))]
            name += job.experiment.variant("rooms", "noises")
        copies.append((job.extract(name, settings.extractor_names, f"{plan.folder}/train", *options), perturbation))
    return copies


def _perturbation(config: str) -> PerturbSettings:
    assignments = read_config(config)
    with naming(config):
        return settings_from(PerturbSettings, assignments)


def _systems(plan: Plan, tables: Tables, copies: Copies, job: Job) -> list[str]:
    """Their names."""
    job.step(
        "systems", job.models, lambda: train_systems(plan, tables, copies, job), MODEL_SETTINGS, (plan, tables, copies)
    )
    log.info("%s", Path(job.models, "choices.txt").read_text())
    systems = ["best"]
    if any(name.endswith("_eslr") for name in job.extractors):
        systems.append("discrete")
    if NETWORK in tables:
        systems.append(NETWORK)
    return systems


def _scores(systems: list[str], tables: Tables, job: Job) -> dict[str, str]:
    """Each system's file."""
    scores = {system: f"{job.models}/scores/{system}.txt" for system in systems}
    job.step("scores", f"{job.models}/scores", lambda: score_trials(scores, tables, job), [], tables)
    return scores


def _report(scores: dict[str, str], job: Job) -> str:
    """Publish the results, and return the best model's file."""
    exp, model = job.experiment.folder, f"{job.models}/best.dellk"
    update(f"{exp}/choices.txt", Path(job.models, "choices.txt").read_text())
    publish(job.experiment, job.data, scores, ["--missing=reject"] if job.run.skip_failed else [])
    write_json(f"{exp}/system.json", "manifest", {"model": FileRef.to(model).to_json(os.path.realpath(exp))})
    return model
