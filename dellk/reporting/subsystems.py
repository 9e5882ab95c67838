"""What each system is made of, from the records of its scores."""

import re
from typing import Any

from dellk.reporting.results import System, Table

_FRONT_END = ("front end", "VAD", "feature finishing")


def subsystem_table(systems: list[System]) -> Table:
    """Of the front ends' many settings, a row has only those in which the subsystems differ."""
    members = [(system.name, *member) for system in systems for member in _members(system.lineage, 1.0)]
    front_ends = [_flat({topic: lineage.get(topic, {}) for topic in _FRONT_END}) for _, _, lineage in members]
    known = [front_end for front_end in front_ends if front_end]
    common = (
        {name: value for name, value in known[0].items() if all(one.get(name) == value for one in known)}
        if known
        else {}
    )
    rows = []
    for (name, weight, lineage), front_end in zip(members, front_ends, strict=True):
        rest = _flat({topic: value for topic, value in lineage.items() if topic not in _FRONT_END})
        own = {setting: value for setting, value in front_end.items() if setting not in common}
        rows.append({"system": name, "weight": weight, "front_end": _listed(own) or None, "stages": _listed(rest)})
    columns = {"system": ("system", "s"), "weight": ("weight", ".3f")}
    columns |= {"stages": ("stages", "s"), "front_end": ("front end", "s")}
    return Table("Subsystems", columns, rows, f"Every front end has {_listed(common)}." if common else "")


def _members(lineage: dict[str, Any], weight: float) -> list[tuple[float, dict[str, Any]]]:
    if "fusion" not in lineage:
        return [(weight, lineage)] if lineage else []
    parts = zip(lineage["fusion"]["systems"], lineage["fusion"]["weights"], strict=True)
    return [member for part, own in parts for member in _members(part, weight * own)]


def _flat(topics: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for topic, value in topics.items():
        flat |= _flat(value) if isinstance(value, dict) else {topic.replace("_", "-"): value}
    return flat


def _listed(settings: dict[str, Any]) -> str:
    """A trained stage is known by its checksum, whose start is enough to see which subsystems share it."""

    def shown(value: Any) -> str:
        text = f"{value:g}" if isinstance(value, float) else str(value).lower()
        return re.sub(r"\b([0-9a-f]{4})[0-9a-f]{4,}\b", r"#\1", text) if isinstance(value, str) else text

    return "; ".join(f"{name} {shown(value)}" for name, value in settings.items())
