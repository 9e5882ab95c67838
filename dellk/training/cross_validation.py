"""Score the held-out trials with back ends that were trained without their speakers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dellk.augmentation import drawn_speed
from dellk.errors import naming
from dellk.io.lists.enrolments import read_enrolments
from dellk.io.lists.text import read_map
from dellk.io.lists.trial_files import read_key
from dellk.parallel import ordered_map
from dellk.scoring.curve import require_both_classes
from dellk.training.back_ends import BackEnd, Fitted, Trained, TrainingVectors, fit
from dellk.training.passes import Augmented
from dellk.training.vectors import TrialSides, read_vectors

Extractor = tuple[str, TrainingVectors, list[BackEnd]]  # its name, its vectors, and the back ends to try on them

_NEW_SPEAKER_SPEED_CHANGE = 0.05


@dataclass(frozen=True, eq=False)
class Candidate:
    """An extractor with a back end."""

    extractor: str
    back_end: BackEnd
    scores: np.ndarray  # of the held-out trials
    stored_bytes: int

    def __str__(self) -> str:
        return f"{self.extractor} ({self.back_end})"


class CrossValidation:
    """Of the plan in a folder. Chunks that are not `usable`, such as those without speech, are left out."""

    def __init__(self, plan: str, usable: set[str]) -> None:
        speaker_of, fold_of = read_map(f"{plan}/all/utt2spk"), read_map(f"{plan}/spk2fold", "SPEAKER FOLD")
        self.speaker_names = sorted(set(speaker_of.values()))
        numbers = {name: number for number, name in enumerate(self.speaker_names)}
        self._speaker_of = {key: numbers[name] for key, name in speaker_of.items()}
        self._cohort = list(read_map(f"{plan}/cohort/utt2spk"))

        key, is_target = read_key(f"{plan}/trials")
        listed = read_enrolments(f"{plan}/enroll/utt2spk")
        enrolments = [listed[name] for name in key.models.names]
        self.sides, kept = TrialSides.of(key, enrolments, key.tests.names, usable)
        self.is_target = is_target[kept]
        with naming(f"{plan}/trials"):
            require_both_classes(self.is_target)
        of_models = np.array([self._speaker_of[listed[name][0]] for name in key.models.names])
        self.speakers = of_models[self.sides.models]  # of each trial's model
        fold_of_speaker = np.array([int(fold_of.get(name, -1)) for name in self.speaker_names])
        self.folds = fold_of_speaker[self.speakers]  # of each trial
        self.held_out = {fold: np.flatnonzero(fold_of_speaker == fold) for fold in np.unique(self.folds).tolist()}
        self._trained: dict[tuple[str, int | None], Trained] = {}

    def training_vectors(self, table: str, augmented: Sequence[Augmented] = ()) -> TrainingVectors:
        """From the table of the chunks' vectors, and those of their augmented versions."""
        keys, vectors = read_vectors([table, *(path for path, _ in augmented)])
        row_of = {key: row for row, key in enumerate(keys[0])}
        speakers = np.array([self._speaker_of[key] for listed in keys for key in listed])
        speeds = [1.0] * len(row_of)
        for listed, (_, perturbation) in zip(keys[1:], augmented, strict=True):
            is_new_voice = perturbation.speed_change >= _NEW_SPEAKER_SPEED_CHANGE
            speeds += [drawn_speed(key, perturbation)[0] if is_new_voice else 1.0 for key in listed]
        labels = np.unique(np.column_stack([speakers, speeds]), axis=0, return_inverse=True)[1].ravel()
        cohort = np.array([row_of[key] for key in self._cohort if key in row_of])
        return TrainingVectors(vectors, speakers, labels, row_of, cohort)

    def candidates(self, extractors: Iterable[Extractor], threads: int) -> list[Candidate]:
        """Only a few extractors' vectors are in memory at a time."""
        found: dict[tuple[str, BackEnd], Candidate] = {}
        tasks = ((extractor, fold) for extractor in extractors for fold in self.held_out)
        for name, sizes, fold, scores in ordered_map(self._score_fold, tasks, min(threads, len(self.held_out))):
            for back_end, size in sizes.items():
                empty = Candidate(name, back_end, np.zeros(len(self.folds)), size)
                found.setdefault((name, back_end), empty).scores[self.folds == fold] = scores[back_end]
        return list(found.values())

    def fitted(self, extractor: Extractor, fold: int | None) -> Iterator[Fitted]:
        """Without that fold's speakers, or on all. Augmented back ends cost the most to train, so they are kept."""
        name, data, back_ends = extractor
        trained = self._trained.setdefault((name, fold), {}) if back_ends[0].augmented else {}
        return fit(data, back_ends, () if fold is None else self.held_out[fold], trained)

    def _score_fold(
        self, task: tuple[Extractor, int]
    ) -> tuple[str, dict[BackEnd, int], int, dict[BackEnd, np.ndarray]]:
        (name, data, back_ends), fold = task
        sides, scores = self.sides.part(self.folds == fold), {}

        def vectors_of(keys: Sequence[str]) -> np.ndarray:
            return data.vectors[[data.row_of[key] for key in keys]]

        with naming(f"{name}, fold {fold + 1}"):
            for back_end, fitted in zip(back_ends, self.fitted(task[0], fold), strict=True):
                scores[back_end] = sides.scores(vectors_of, fitted)
        sizes = {back_end: back_end.stored_bytes(data.vectors.shape[1], len(data.cohort)) for back_end in back_ends}
        return name, sizes, fold, scores
