"""Cross-validation folds of training speakers, and trials within them that resemble the real ones."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence

from dellk.corpus.grouping import grouped, grouped_by
from dellk.corpus.protocol import Trial, target_speakers
from dellk.io.lists.data_dir import Utterance
from dellk.training.survey import Attribute

_NONTARGETS_PER_TEST = 20
_MIN_IMPOSTORS = 5  # speakers; with fewer of its own kind, a test is tried against the next most alike


def assign_folds(clips: Sequence[Utterance], folds: int, attributes: Sequence[Attribute] = ()) -> dict[str, int]:
    """The fold of each speaker who is held out. The others train every fold.

    Where the evaluation has, say, other languages than the training data, each fold holds out whole languages.
    Otherwise it takes its part of each kind of target speaker, and a few other speakers as further impostors.
    """
    speakers, targets = sorted({clip.speaker for clip in clips}), target_speakers(clips)
    for attribute in attributes:
        sizes = Counter(attribute.values.get(name, "") for name in targets)
        if attribute.is_unseen and max(sizes.values()) <= len(targets) / folds:
            fold_of_value, loads = {}, [0] * folds
            for value, size in sizes.most_common():
                fold_of_value[value] = fold = loads.index(min(loads))
                loads[fold] += size
            values = {name: attribute.values.get(name, "") for name in speakers}
            return {name: fold_of_value[value] for name, value in values.items() if value in fold_of_value}
    sexes = {clip.speaker: clip.sex or "" for clip in clips}

    def by_kind(names: Sequence[str]) -> list[str]:
        return sorted(names, key=lambda name: (sexes[name], *(a.values.get(name, "") for a in attributes), name))

    impostors = by_kind(list(set(speakers) - set(targets)))[::4][: len(targets)]
    return {name: place % folds for place, name in enumerate(by_kind(targets) + impostors)}


def fold_trials(
    models: Mapping[str, Sequence[Utterance]],
    tests: Sequence[Utterance],
    fold_of: Mapping[str, int],
    attributes: Sequence[Attribute],
) -> list[Trial]:
    """Both sides of a trial are in one fold, and never in one session. Impostors share the speaker's attributes."""
    chance, trials = random.Random(0), []
    models_of = grouped((clips[0].speaker, name) for name, clips in models.items())
    for speaker, own_tests in grouped_by("speaker", tests).items():
        if speaker not in fold_of:
            continue
        others = [other for other in models_of if other != speaker and fold_of[other] == fold_of[speaker]]
        impostors = [name for other in _most_alike(speaker, others, attributes) for name in models_of[other]]
        for test in own_tests:
            for name in models_of.get(speaker, []):
                if all(clip.session != test.session for clip in models[name]):
                    trials.append((name, test.key, True))
            for name in chance.sample(impostors, min(len(impostors), _NONTARGETS_PER_TEST)):
                trials.append((name, test.key, False))
    return sorted(trials)


def _most_alike(speaker: str, others: list[str], attributes: Sequence[Attribute]) -> list[str]:
    differences = {
        other: sum(attribute.values.get(other) != attribute.values.get(speaker) for attribute in attributes)
        for other in others
    }
    allowed = max(sorted(differences.values())[:_MIN_IMPOSTORS], default=0)
    return [other for other in others if differences[other] <= allowed]
