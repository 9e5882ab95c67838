"""From the chunks to finished verifiers: screen the extractors, augment for those that stay, choose, and fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dellk.deploy.calibration_trials import read_trials, with_calibration
from dellk.deploy.subsystem import Subsystem
from dellk.deploy.verifier import Verifier
from dellk.errors import DellkError, log
from dellk.frontend.features import FrontEnd
from dellk.io.lists.data_dir import read_part
from dellk.io.store.lineage import front_end_settings
from dellk.io.store.stages import open_stage
from dellk.parallel import ordered_map
from dellk.scoring.calibration import Fusion
from dellk.settings.base import Run
from dellk.stage import AudioStage, Stage
from dellk.training.back_ends import PLAIN, BackEnd, Fitted, back_ends_for
from dellk.training.cross_validation import Candidate, CrossValidation
from dellk.training.passes import DURATION, NETWORK, Augmented, Passes
from dellk.training.selection import Design, FusedCandidates, HeldOutTrials, choose, ensemble, finalists, leading_scorer
from dellk.training.vectors import read_norms

_NETWORK_NAP_RANKS = (0, 10)
_MAX_LOADED = 3  # extractors whose vectors are in memory at once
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
        self._tables = tables
        self._augmented: dict[str, list[Augmented]] = {name: [] for name in tables}
        self._folds = folds = CrossValidation(plan, usable)
        self.trials = HeldOutTrials(folds.is_target, folds.speakers, folds.folds, folds.sides.measures(seconds, norms))
        self.screened: list[Candidate] = []  # every extractor's best back ends, without augmentation

    def choose(self) -> dict[str, Choice]:
        """`best`; `discrete`, from the counts alone; and `network`, the plain cosine of its embeddings."""
        extractors = self._extractor_finalists()
        parts, choices = {"extractors": extractors}, {}
        if NETWORK in self._tables:
            plain, *back_ends = self._candidates([NETWORK], _network_back_ends)
            parts = {"network": [plain], "network's back ends": back_ends} | parts
            choices[NETWORK] = Choice(FusedCandidates([plain], Fusion([1.0])))
            self.screened += [plain, *back_ends]
        if counts := _discrete(extractors):
            without_norms = {name: values for name, values in self.trials.measures.items() if "norm" not in name}
            trials = HeldOutTrials(self.trials.is_target, self.trials.speakers, self.trials.folds, without_norms)
            choices = {"discrete": Choice(*choose({"codebooks": counts}, trials, self._run.threads))} | choices
        return {"best": Choice(*choose(parts, self.trials, self._run.threads))} | choices

    def _extractor_finalists(self) -> list[Candidate]:
        """Augmentation takes long, so it is only for the leading scorer, and not for extractors that add nothing."""
        is_target, settings = self.trials.is_target, self._passes.settings
        candidates = self._candidates(self._names, lambda dim: back_ends_for(dim, settings.nap_ranks))
        self.screened = finalists(candidates, is_target)
        scorer = leading_scorer(ensemble(self.screened, self.trials))
        if scorer == "cosine":  # the channel is then a nuisance, which PLDA takes for a part of the voice
            candidates = [candidate for candidate in candidates if candidate.back_end.scorer == scorer]
        rivals = finalists(candidates, is_target)
        useful = {member.extractor for member in [*ensemble(rivals, self.trials), *_discrete(rivals)]}
        names = [name for name in self._names if name in useful]
        log.info("%s scoring leads, and these extractors stay: %s", scorer, " ".join(names))
        candidates = [candidate for candidate in candidates if candidate.extractor in useful]

        def augmented_back_ends(dim: int) -> list[BackEnd]:
            return [each for each in back_ends_for(dim, settings.nap_ranks, True) if each.scorer == scorer]

        if copies := settings.copy_names(scorer):
            passes = [self._passes.augmented(copy, names, f"{self._plan}/all") for copy in copies]
            self._augmented |= {name: [tables[name] for tables in passes] for name in names}
            candidates += self._candidates(names, augmented_back_ends)
        return finalists(candidates, is_target)

    def _candidates(self, names: Sequence[str], back_ends: Callable[[int], list[BackEnd]]) -> list[Candidate]:
        """`back_ends` gives those to try, from an extractor's dimension."""
        loaded = ((name, self._folds.training_vectors(self._tables[name], self._augmented[name])) for name in names)
        extractors = ((name, data, back_ends(data.vectors.shape[1])) for name, data in loaded)
        return self._folds.candidates(extractors, self._run.threads)

    def verifier(self, system: FusedCandidates, calibrated: bool, lists: str | None = None) -> Verifier:
        """Trained on all speakers. With `lists`, its decisions are calibrated on the folds' speakers there."""
        folds = [None, *(self._folds.held_out if lists else ())]
        fitted = list(
            ordered_map(lambda member: self._fitted(member, folds), system.members, min(self._run.threads, _MAX_LOADED))
        )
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
        clips, trials = read_part(f"{lists}/train"), []
        max_speakers = max(_CALIBRATION_SPEAKERS // len(self._folds.held_out), 10)
        try:
            for verifier, numbers in zip(verifiers[1:], self._folds.held_out.values(), strict=True):
                speakers = {self._folds.speaker_names[number] for number in numbers}
                spoken = [clip for clip in clips if clip.speaker in speakers]
                trials.append(read_trials(verifier, spoken, max_speakers, self._passes.channel, self._run))
            return with_calibration(verifiers[0], trials)
        except DellkError as error:
            log.warning("the model will need dellk adapt, as the training speakers cannot set its threshold: %s", error)
            return verifiers[0]

    def _fitted(self, member: Candidate, folds: Sequence[int | None]) -> list[Fitted]:
        augmented = self._augmented[member.extractor] if member.back_end.augmented else []
        data = self._folds.training_vectors(self._tables[member.extractor], augmented)
        return [next(self._folds.fitted((member.extractor, data, [member.back_end]), fold)) for fold in folds]

    def _front(self, name: str) -> list[Stage]:
        """The stages from audio to an extractor's vectors."""
        stored = open_stage(self._passes.extractors[name], Stage)  # type: ignore[type-abstract]
        if isinstance(stored.stage, AudioStage):
            return [stored.stage]
        return [FrontEnd(*front_end_settings(name, stored.lineage)), stored.stage]


def _discrete(candidates: Sequence[Candidate]) -> list[Candidate]:
    return [candidate for candidate in candidates if candidate.extractor.endswith("_eslr")]


def _network_back_ends(dim: int) -> list[BackEnd]:
    centred = BackEnd("cosine")
    return [PLAIN, centred, *back_ends_for(dim, _NETWORK_NAP_RANKS)]
