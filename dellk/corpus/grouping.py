"""Group things, and let groups take turns."""

import itertools
from collections.abc import Iterable
from operator import attrgetter


def grouped[Label, Item](pairs: Iterable[tuple[Label, Item]]) -> dict[Label, list[Item]]:
    """The items of each label, in the order in which they come."""
    groups: dict[Label, list[Item]] = {}
    for label, item in pairs:
        groups.setdefault(label, []).append(item)
    return groups


def grouped_by[Item](field: str, utterances: Iterable[Item]) -> dict[str, list[Item]]:
    """By "speaker" or "session", in the order of the ids, so that no seeded draw depends on the order of a list."""
    ordered = sorted(utterances, key=attrgetter("key"))
    return grouped((getattr(utterance, field), utterance) for utterance in ordered)


def in_turns[Item](groups: Iterable[list[Item]]) -> list[Item]:
    """Every group's first item, then every second one, and so on."""
    return [item for turn in itertools.zip_longest(*groups) for item in turn if item]
