"""From the chunks to finished verifiers: screen the extractors, augment for those that stay, choose, and fit."""

from collections.abc import Callable, Sequence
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
from dellk.training.cross_validation import Candidate, CrossValidation
from dellk.training.passes import DURATION, NETWORK, Passes
from dellk.training.selection import Design, FusedCandidates, HeldOutTrials, choose, cost, ensemble, finalists
from dellk.training.vectors import read_norms

_NETWORK_NAP_RANKS = (0, 10)
_PILOT_SUBSYSTEMS, _PILOT_DIVISOR = 3, 3  # the pilot augments a third of the chunks
_CALIBRATION_SPEAKERS = 45  # in all the folds


@dataclass(frozen=True, eq=False)
class Choice:
    system: FusedCandidates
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
        self._chunk_count = len(seconds)
        self._tables = {name: [table] for name, table in tables.items()}
        self._folds = folds = CrossValidation(plan, usable)
        self.trials = HeldOutTrials(folds.is_target, folds.speakers, folds.folds, folds.sides.measures(seconds, norms))
        self.screened: list[Candidate] = []  # every extractor's best back ends, without augmentation

    def choose(self) -> dict[str, Choice]:
        """`best`; `discrete`, from the counts alone; and `network`, the plain cosine of its embeddings."""
        is_target, ranks = self.trials.is_target, self._passes.settings.nap_ranks
        candidates = self._candidates(
            {name: self._tables[name] for name in self._names}, lambda _, dim: back_ends_for(dim, ranks)
        )
        self.screened = finalists(candidates, is_target)
        weights = ensemble(self.screened, self.trials)
        useful = [*weights, *ensemble(_discrete(self.screened), self.trials)]
        kept = {candidate.extractor for candidate in useful}
        log.info("of %d extractors, these add to the others: %s", len(self._names), " ".join(sorted(kept)))
        candidates = [candidate for candidate in candidates if candidate.extractor in kept]
        leaders = sorted(weights, key=lambda member: -weights[member] * member.scores.std())[:_PILOT_SUBSYSTEMS]
        if self._augmentation_helps(leaders, candidates):
            tables, augmented = self._augmented(useful, 0)
            self._tables |= tables
            candidates += augmented
        extractors = finalists(candidates, is_target)

        parts, choices = {"extractors": extractors}, {}
        if NETWORK in self._tables:
            plain, *back_ends = self._candidates({NETWORK: self._tables[NETWORK]}, _network_back_ends)
            parts = {"network": [plain], "network's back ends": back_ends} | parts
            choices[NETWORK] = Choice(FusedCandidates([plain], Fusion([1.0])))
            self.screened += [plain, *back_ends]
        if counts := _discrete(extractors):
            without_norms = {name: values for name, values in self.trials.measures.items() if "norm" not in name}
            trials = HeldOutTrials(self.trials.is_target, self.trials.speakers, self.trials.folds, without_norms)
            choices = {"discrete": Choice(*choose({"codebooks": counts}, trials))} | choices
        return {"best": Choice(*choose(parts, self.trials))} | choices

    def _augmentation_helps(self, leaders: list[Candidate], candidates: list[Candidate]) -> bool:
        """By a pilot with the leading subsystems and some of the chunks, as the whole pass takes long."""
        if not self._passes.settings.copies.split():
            return False
        families = {(leader.extractor, leader.back_end.scorer) for leader in leaders}
        rivals = [other for other in candidates if (other.extractor, other.back_end.scorer) in families]
        _, augmented = self._augmented(leaders, self._chunk_count // _PILOT_DIVISOR)
        plain_cost, augmented_cost = (
            cost(
                np.sum([each.scores / each.scores.std() for each in finalists(group, self.trials.is_target)], axis=0),
                self.trials.is_target,
            )
            for group in (rivals, augmented)
        )
        log.info("in a pilot, augmentation takes the cost from %.3f to %.3f", plain_cost, augmented_cost)
        return augmented_cost < plain_cost

    def _augmented(self, members: list[Candidate], limit: int) -> tuple[dict[str, list[str]], list[Candidate]]:
        """Their extractors' tables with those of `limit` augmented chunks (0 for all), and their scorers on these."""
        families = {(member.extractor, member.back_end.scorer) for member in members}
        names = [name for name in self._names if any(member.extractor == name for member in members)]
        passes = list(self._passes.augmented(names, f"{self._plan}/all", limit))
        tables = {name: [self._tables[name][0], *(found[name] for found in passes)] for name in names}

        def back_ends(name: str, dim: int) -> list[BackEnd]:
            possible = back_ends_for(dim, self._passes.settings.nap_ranks, augmented=True)
            return [back_end for back_end in possible if (name, back_end.scorer) in families]

        return tables, self._candidates(tables, back_ends)

    def _candidates(
        self, tables: dict[str, list[str]], back_ends: Callable[[str, int], list[BackEnd]]
    ) -> list[Candidate]:
        """`back_ends` gives those to try, from an extractor's name and dimension."""
        loaded = ((name, self._folds.training_vectors(paths)) for name, paths in tables.items())
        extractors = ((name, data, back_ends(name, data.vectors.shape[1])) for name, data in loaded)
        return self._folds.candidates(extractors, self._run.threads)

    def verifier(self, system: FusedCandidates, calibrated: bool, lists: str | None = None) -> Verifier:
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


def _network_back_ends(_: str, dim: int) -> list[BackEnd]:
    centred = BackEnd("cosine")
    return [PLAIN, centred, *back_ends_for(dim, _NETWORK_NAP_RANKS)]
