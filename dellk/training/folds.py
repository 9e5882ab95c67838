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
    """Each speaker's fold. Those who can be targets are dealt out evenly, and so are the sexes.

    An attribute with many values, such as the language, keeps its speakers together, or they would lack impostors.
    """
    targets = target_speakers(clips)
    group_of = {clip.speaker: clip.speaker for clip in clips}
    for attribute in attributes:
        if max(Counter(map(attribute.values.get, targets)).values()) <= len(targets) / folds:
            group_of = {speaker: attribute.values.get(speaker, "") for speaker in group_of}
    sizes = Counter(group_of[speaker] for speaker in targets)
    sexes = {group_of[clip.speaker]: clip.sex or "" for clip in clips}
    groups = sorted(sexes, key=lambda group: (-sizes[group], sexes[group], group))
    place_of = {group: place for place, group in enumerate(groups)}
    return {speaker: place_of[group] % folds for speaker, group in group_of.items()}


def fold_trials(
    models: Mapping[str, Sequence[Utterance]],
    tests: Sequence[Utterance],
    fold_of: Mapping[str, int],
    attributes: Sequence[Attribute],
) -> list[Trial]:
    """Both sides of a trial are in one fold, and never in one session. Impostors are as alike as the real ones."""
    chance, trials = random.Random(0), []
    models_of = grouped((clips[0].speaker, name) for name, clips in models.items())
    for speaker, own_tests in grouped_by("speaker", tests).items():
        differences = {
            other: sum(attribute.sets_apart(speaker, other) for attribute in attributes)
            for other in models_of
            if other != speaker and fold_of[other] == fold_of[speaker]
        }
        allowed = max(sorted(differences.values())[:_MIN_IMPOSTORS], default=0)
        impostors = [name for other in differences if differences[other] <= allowed for name in models_of[other]]
        for test in own_tests:
            for name in models_of.get(speaker, []):
                if all(clip.session != test.session for clip in models[name]):
                    trials.append((name, test.key, True))
            for name in chance.sample(impostors, min(len(impostors), _NONTARGETS_PER_TEST)):
                trials.append((name, test.key, False))
    return sorted(trials)
