"""`train`: the best recipe's stages, in order. Each step is skipped while its inputs and settings stay the same."""

import json
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from dellk.deploy.files import load_verifier, save_verifier
from dellk.deploy.verifier import Verifier
from dellk.errors import DellkError, log
from dellk.extractors.network import Network
from dellk.io.lists.experiment import write_experiment_lists
from dellk.io.lists.validation import validate_data
from dellk.io.store.atomic import write_text
from dellk.io.store.records import write_json
from dellk.io.store.references import FileRef
from dellk.io.store.stages import open_stage, save_stage
from dellk.parallel import granted_cores
from dellk.runner.resume import resumable
from dellk.settings.base import Run
from dellk.settings.training import TrainSettings
from dellk.training import results
from dellk.training.choices_text import choices_text
from dellk.training.experiment import Experiment, check_for_launcher, plain_path
from dellk.training.extractors import front_end_settings, train_extractors
from dellk.training.passes import NETWORK, Passes, read_perturbation
from dellk.training.plan import read_facts, write_plan
from dellk.training.publishing import publish, update
from dellk.training.systems import Trainer
from dellk.workspace_files import workspace

Pathlike = str | os.PathLike[str]

_PLAN_SETTINGS = ("folds", "pieces", "channel")
_EXTRACTOR_SETTINGS = (
    "num_gauss codebook_size codebooks codebook_columns relevance ubm_utterances mfcc_opts extractors systems".split()
)
_CHOICE_SETTINGS = (NETWORK, "copies", "nap_rank", "rooms", "noises")
_MAX_DEFAULT_THREADS = 16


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
    if not (model := Recipe(data, exp, network, settings or TrainSettings(), channel, run).run()):
        raise DellkError("stop_stage ended the run before its model was finished")
    return load_verifier(model)


class Recipe:
    def __init__(
        self,
        data: Pathlike,
        exp: Pathlike,
        network: Pathlike | Network | None,
        settings: TrainSettings,
        channel: int | None,
        run: Run,
    ) -> None:
        """Bad settings are refused before any work."""
        self._data, self._exp, self._channel, self._run = plain_path(data), plain_path(exp), channel, run
        self._settings = settings = replace(settings, conf_dir=settings.conf_dir or str(workspace() / "conf"))
        if not settings.extractor_names:
            raise DellkError("--extractors is empty; name some, such as mel_gsv")
        for name in settings.extractor_names:
            front_end_settings(name.rpartition("_")[0], 8000, settings)
        for name in [*settings.copy_names("cosine"), *settings.copy_names("plda")]:
            read_perturbation(settings.copy_config(name))
        check_for_launcher(self._exp, settings.cmd)
        if network is not None and not isinstance(network, Network):
            network = open_stage(os.fspath(network), Network).stage
        if network and not network.gives_vectors:
            raise DellkError("the network gives features, not embeddings; import one that gives a vector an utterance")
        self._network = network
        self._chosen = asdict(settings) | {"channel": -1 if channel is None else channel}
        self._chosen[NETWORK] = network.fingerprint if network else ""
        varying = {name: self._chosen[name] for name in (*_PLAN_SETTINGS, *_EXTRACTOR_SETTINGS, *_CHOICE_SETTINGS)}
        self._experiment = experiment = Experiment(self._exp, varying, run.threads)
        self._lists, self._plan = f"{self._exp}/lists", f"{self._exp}/chunks{experiment.variant(*_PLAN_SETTINGS)}"
        self._vectors = f"{self._plan}/vectors{experiment.variant(*_EXTRACTOR_SETTINGS)}"
        self._models = f"{self._vectors}/models{experiment.variant(*_CHOICE_SETTINGS)}"
        files = {name: f"{self._vectors}/extractors/{name}" for name in settings.extractor_names}
        files |= {NETWORK: f"{self._vectors}/extractors{experiment.variant(NETWORK)}/{NETWORK}"} if network else {}
        self._passes = Passes(experiment, self._vectors, files, channel, settings)

    def run(self) -> str | None:
        """The best model's file, unless the run was told to stop early."""
        stages = {
            "lists, and training chunks like the real trials": self._plan_chunks,
            "extractors, sized to the speech": self._train_extractors,
            "vectors of the chunks": lambda: self._passes.of_chunks(self._plan),
            "cross-validation, and the chosen systems": self._choose,
            "scores of the real trials": self._score,
            "results": self._finish,
        }
        if self._settings.stage <= 1:
            validate_data(self._data, self._run.skip_failed, channel=self._channel, threads=self._run.threads)
        # Folds and extractors run side by side, so that the scores do not depend on the number of cores.
        with self._experiment.locked(), threadpool_limits(1, "blas"):
            for number, (title, stage) in enumerate(stages.items(), 1):
                if self._settings.stage <= number <= self._settings.stop_stage:
                    log.info("stage %d: %s", number, title)
                    stage()
        return f"{self._models}/best.dellk" if self._settings.stop_stage >= len(stages) else None

    def _parameters(self, *names: str) -> dict[str, Any]:
        return {name: self._chosen[name] for name in names} | {"skip_failed": self._run.skip_failed}

    def _plan_chunks(self) -> None:
        data, lists, plan = self._data, self._lists, self._plan
        resumable("make-lists", {"data": data}, lists, lambda: write_experiment_lists(data, lists))
        resumable(
            "train (chunks)",
            self._parameters(*_PLAN_SETTINGS),
            plan,
            lambda: write_plan(data, lists, plan, self._channel, self._settings, self._run),
        )

    def _train_extractors(self) -> None:
        plan, folder = self._plan, f"{self._vectors}/extractors"
        resumable(
            "train (extractors)",
            self._parameters(*_EXTRACTOR_SETTINGS),
            folder,
            lambda: train_extractors(plan, read_facts(plan), folder, self._channel, self._settings, self._run),
        )
        if network := self._network:
            # On a corpus of telephone speech, say, the folds calibrate the network for upsampled audio.
            if read_facts(plan).sample_rate < network.sample_rate:
                network = Network(
                    network.graph, network.input, network.output, replace(network.listening, allow_upsample=True)
                )
            path, state = self._passes.extractors[NETWORK], network.state()
            resumable("train (network)", {NETWORK: state.fingerprint}, path, lambda: save_stage(path, network))

    def _choose(self) -> None:
        def choose() -> None:
            trainer = Trainer(self._plan, self._passes, self._run)
            choices, members = trainer.choose(), {}
            for name, choice in choices.items():
                verifier = trainer.verifier(choice.system, name != NETWORK, self._lists if name == "best" else None)
                save_verifier(f"{self._models}/{name}.dellk", verifier)
                members[name] = [{"extractor": m.extractor, "back end": str(m.back_end)} for m in choice.system.members]
            write_text(f"{self._models}/members.json", json.dumps(members, indent=1) + "\n")
            facts, names = read_facts(self._plan), self._settings.extractor_names
            finishing = {
                n: front_end_settings(n.rpartition("_")[0], facts.sample_rate, self._settings)[2] for n in names
            }
            keep_channel = {name for name in names if finishing[name].cmvn == "none"}
            text = choices_text(facts, choices, trainer.screened, trainer.trials.is_target, keep_channel)
            write_text(f"{self._models}/choices.txt", text)

        resumable("train (cross-validation)", self._parameters(*_CHOICE_SETTINGS), self._models, choose)
        log.info("%s", Path(self._models, "choices.txt").read_text())

    def _members(self) -> dict[str, list[dict[str, str]]]:
        return dict(json.loads(Path(self._models, "members.json").read_text()))

    def _score(self) -> None:
        systems = self._members()
        used = {member["extractor"] for members in systems.values() for member in members}
        extractors = [name for name in self._settings.extractor_names if name in used]
        # The sample rate suits all but a few recordings, and those few are scored as they are.
        options = ["--allow-upsample", f"--skip-failed={self._run.skip_failed}"]
        tables = self._passes.of_evaluation(extractors, f"{self._lists}/evaluated", options)

        def score() -> None:
            for system, members in systems.items():
                output = f"{self._models}/scores/{system}.txt"
                results.score_trials(f"{self._models}/{system}.dellk", members, tables, self._lists, output)

        resumable("train (scores)", {}, f"{self._models}/scores", score)

    def _finish(self) -> None:
        scores = {system: f"{self._models}/scores/{system}.txt" for system in self._members()}
        update(f"{self._exp}/choices.txt", Path(self._models, "choices.txt").read_text())
        publish(self._experiment, self._data, scores, ["--missing=reject"] if self._run.skip_failed else [])
        model = FileRef.to(f"{self._models}/best.dellk").to_json(os.path.realpath(self._exp))
        write_json(f"{self._exp}/system.json", "manifest", {"model": model})
