"""From the chunks to finished verifiers: screen the extractors, augment for those that stay, choose, and fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dellk.deploy.calibration_trials import read_trials, with_calibration
from dellk.deploy.subsystem import Subsystem
from dellk.deploy.verifier import Verifier
from dellk.errors import DellkError, log
from dellk.frontend.features import FrontEnd
from dellk.io.lists.parts import read_part
from dellk.io.store.lineage import front_end_settings
from dellk.io.store.stages import open_stage
from dellk.parallel import ordered_map
from dellk.scoring.calibration import Fusion
from dellk.settings.base import Run
from dellk.stage import AudioStage, Stage
from dellk.training.back_ends import PLAIN, BackEnd, Fitted, back_ends_for, fit
from dellk.training.cross_validation import Candidate, CrossValidation, Extractor
from dellk.training.passes import DURATION, NETWORK, Passes
from dellk.training.selection import Design, HeldOutTrials, System, choose, ensemble, finalists
from dellk.training.vectors import read_norms

_NETWORK_NAP_RANKS = (0, 10)
_CALIBRATION_SPEAKERS = 45  # in all the folds


@dataclass(frozen=True, eq=False)
class Choice:
    system: System
    design: Design | None = None
    alternatives: Sequence[Design] = ()


class Trainer:
    def __init__(self, plan: str, passes: Passes, run: Run) -> None:
        self._plan, self._passes, self._run = plan, passes, run
        self._names = passes.settings.extractor_names
        tables = passes.of_chunks(plan)
        seconds, norms = read_norms(tables.pop(DURATION)), {}
        usable = {key for key, duration in seconds.items() if duration}
        if NETWORK in tables:
            norms = read_norms(tables[NETWORK])
            usable &= norms.keys()
        self._tables = {name: [table] for name, table in tables.items()}
        self._folds = folds = CrossValidation(plan, usable)
        self.trials = HeldOutTrials(folds.is_target, folds.speakers, folds.folds, folds.sides.measures(seconds, norms))
        self.screened: list[Candidate] = []  # every extractor's best back ends, without augmentation

    def choose(self) -> dict[str, Choice]:
        """`best`; `discrete`, from the counts alone; and `network`, the plain cosine of its embeddings."""
        candidates = self._candidates(self._names, augmented=False)
        self.screened = finalists(candidates, self.trials.is_target)
        useful = [*ensemble(self.screened, self.trials), *ensemble(_discrete(self.screened), self.trials)]
        kept = [name for name in self._names if any(candidate.extractor == name for candidate in useful)]
        log.info("of %d extractors, these add to the others: %s", len(self._names), " ".join(kept))
        candidates = [candidate for candidate in candidates if candidate.extractor in kept]
        for tables in self._passes.augmented(kept, f"{self._plan}/all"):
            for name, table in tables.items():
                self._tables[name].append(table)
        if len(self._tables[kept[0]]) > 1:
            candidates += self._candidates(kept, augmented=True)
        extractors = finalists(candidates, self.trials.is_target)

        parts, choices = {"extractors": extractors}, {}
        if NETWORK in self._tables:
            plain, *back_ends = self._candidates([NETWORK], augmented=False)
            parts = {"network": [plain], "network's back ends": back_ends} | parts
            choices[NETWORK] = Choice(System([plain], Fusion([1.0])))
            self.screened += [plain, *back_ends]
        if counts := _discrete(extractors):
            without_norms = {name: values for name, values in self.trials.measures.items() if "norm" not in name}
            trials = HeldOutTrials(self.trials.is_target, self.trials.speakers, self.trials.folds, without_norms)
            choices = {"discrete": Choice(*choose({"codebooks": counts}, trials))} | choices
        return {"best": Choice(*choose(parts, self.trials))} | choices

    def _candidates(self, names: Sequence[str], augmented: bool) -> list[Candidate]:
        def extractors() -> Iterator[Extractor]:
            for name in names:
                data = self._folds.training_vectors(self._tables[name][: None if augmented else 1])
                dim = data.vectors.shape[1]
                if name == NETWORK:
                    centred = BackEnd("cosine")
                    yield name, data, [PLAIN, centred, *back_ends_for(dim, _NETWORK_NAP_RANKS)]
                else:
                    yield name, data, back_ends_for(dim, self._passes.settings.nap_ranks, augmented)

        return self._folds.candidates(extractors(), self._run.threads)

    def verifier(self, system: System, calibrated: bool, lists: str | None = None) -> Verifier:
        """Trained on all speakers. With `lists`, its decisions are calibrated on the folds' speakers there."""
        held_out = [np.zeros(0, int), *(self._folds.held_out.values() if lists else ())]
        fitted = [self._fitted(member, held_out) for member in system.members]
        fronts = {member.extractor: self._front(member.extractor) for member in system.members}
        verifiers = []
        for back_ends in zip(*fitted, strict=True):
            subsystems = []
            for member, back_end in zip(system.members, back_ends, strict=True):
                stages = [*fronts[member.extractor], *back_end.transforms, back_end.scorer, back_end.normaliser]
                subsystems.append(Subsystem.of([stage for stage in stages if stage]))
            verifiers.append(Verifier.of(subsystems, system.fusion, calibrated))
        if not lists:
            return verifiers[0]
        clips, trials = [clip for clip, _ in read_part(f"{lists}/train")], []
        max_speakers = max(_CALIBRATION_SPEAKERS // len(held_out[1:]), 10)
        try:
            for verifier, numbers in zip(verifiers[1:], held_out[1:], strict=True):
                speakers = {self._folds.speaker_names[number] for number in numbers}
                spoken = [clip for clip in clips if clip.speaker in speakers]
                trials.append(read_trials(verifier, spoken, max_speakers, self._passes.channel, self._run))
            return with_calibration(verifiers[0], trials)
        except DellkError as error:
            log.warning("the model will need dellk adapt, as the training speakers cannot set its threshold: %s", error)
            return verifiers[0]

    def _fitted(self, member: Candidate, held_out: list[np.ndarray]) -> list[Fitted]:
        data = self._folds.training_vectors(self._tables[member.extractor][: None if member.back_end.augmented else 1])
        threads = min(self._run.threads, len(held_out))
        return list(ordered_map(lambda speakers: next(fit(data, [member.back_end], speakers)), held_out, threads))

    def _front(self, name: str) -> list[Stage]:
        """The stages from audio to an extractor's vectors."""
        stored = open_stage(self._passes.extractors[name], Stage)  # type: ignore[type-abstract]
        if isinstance(stored.stage, AudioStage):
            return [stored.stage]
        return [FrontEnd(*front_end_settings(name, stored.lineage)), stored.stage]


def _discrete(candidates: Sequence[Candidate]) -> list[Candidate]:
    return [candidate for candidate in candidates if candidate.extractor.endswith("_eslr")]
