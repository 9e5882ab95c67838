"""What was evaluated: the parts of the corpus, and what each system is made of."""

import re
from typing import Any

import numpy as np

from dellk.io.lists.inventory import Inventory
from dellk.io.store.lineage import FRONT_END_TOPICS
from dellk.reporting.results import ResultTable, System


def corpus_table(inventory: Inventory) -> ResultTable:
    rows = []
    for name, part in inventory.items():
        sexes = list({utterance.speaker: utterance.sex for utterance in part}.values())
        utterances = {utterance.key: utterance for utterance in part}.values()
        seconds = [utterance.seconds for utterance in utterances if utterance.seconds]
        rows.append(
            {
                "part": name,
                "labels": len(sexes),
                "female": sexes.count("f") if any(sexes) else None,
                "male": sexes.count("m") if any(sexes) else None,
                "recordings": len({utterance.session for utterance in utterances}),
                "utterances": len(utterances),
                "timed": len(seconds),
                "hours": np.mean(seconds) * len(utterances) / 3600 if seconds else None,
                "median_seconds": np.median(seconds) if seconds else None,
            }
        )
    columns = {
        "part": ("part", "s"),
        "labels": ("speakers", "d"),
        "female": ("female", "d"),
        "male": ("male", "d"),
        "recordings": ("sessions", "d"),
        "utterances": ("utterances", "d"),
        "timed": ("timed", "d"),
        "hours": ("hours", ".2f"),
        "median_seconds": ("median seconds", ".1f"),
    }
    note = "In enroll and cohort, each model counts as a speaker. Hours are scaled up from the timed utterances."
    return ResultTable("The corpus", columns, rows, note)


def subsystem_table(systems: list[System]) -> ResultTable:
    """Of the front ends' many settings, a row has only those in which the subsystems differ."""
    rows, front_ends = [], []
    for system in systems:
        for weight, lineage in _members(system.lineage, 1.0):
            stages = dict(lineage)
            front_ends.append(_flat({topic: stages.pop(topic, {}) for topic in FRONT_END_TOPICS.values()}))
            rows.append({"system": system.name, "weight": weight, "stages": _listed(_flat(stages))})
    first, *others = [settings for settings in front_ends if settings] or [{}]
    common = {name: value for name, value in first.items() if all(other.get(name) == value for other in others)}
    for row, settings in zip(rows, front_ends, strict=True):
        own = {name: value for name, value in settings.items() if name not in common}
        row["front_end"] = _listed(own) or None
    columns = {
        "system": ("system", "s"),
        "weight": ("weight", ".3f"),
        "stages": ("stages", "s"),
        "front_end": ("front end", "s"),
    }
    return ResultTable("Subsystems", columns, rows, f"Every front end has {_listed(common)}." if common else "")


def _members(lineage: dict[str, Any], weight: float) -> list[tuple[float, dict[str, Any]]]:
    if "fusion" not in lineage:
        return [(weight, lineage)] if lineage else []
    parts = zip(lineage["fusion"]["systems"], lineage["fusion"]["weights"], strict=True)
    return [member for part, part_weight in parts for member in _members(part, weight * part_weight)]


def _flat(topics: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for topic, value in topics.items():
        flat |= _flat(value) if isinstance(value, dict) else {topic.replace("_", "-"): value}
    return flat


def _listed(settings: dict[str, Any]) -> str:
    """A trained stage is known by its checksum, whose start is enough to see which subsystems share it."""

    def shown(value: Any) -> str:
        if isinstance(value, str):
            return re.sub(r"\b([0-9a-f]{4})[0-9a-f]{4,}\b", r"#\1", value)
        return f"{value:g}" if isinstance(value, float) else str(value).lower()

    return "; ".join(f"{name} {shown(value)}" for name, value in settings.items())
