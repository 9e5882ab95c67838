"""How much speech of how many people each part of an experiment has."""

from typing import Any

import numpy as np

from dellk.corpus.inventory import Inventory, Part
from dellk.reporting.results import Table


def corpus_table(inventory: Inventory) -> Table:
    def row(name: str, part: Part) -> dict[str, Any]:
        labels, entries = {entry.label for entry in part.entries}, {one.key: one for one in part.entries}.values()
        seconds = [entry.seconds for entry in entries if entry.seconds]
        sexes = [part.sexes[label][0].lower() for label in labels if label in part.sexes]
        return {
            "part": name,
            "labels": len(labels),
            "female": sexes.count("f") if sexes else None,
            "male": sexes.count("m") if sexes else None,
            "recordings": len({entry.recording for entry in entries}),
            "utterances": len(entries),
            "timed": len(seconds),
            "hours": float(np.mean(seconds)) * len(entries) / 3600 if seconds else None,
            "median_seconds": float(np.median(seconds)) if seconds else None,
        }

    columns = {"part": ("part", "s"), "labels": ("speakers or models", "d")}
    columns |= {name: (name, "d") for name in ("female", "male", "recordings", "utterances", "timed")}
    columns |= {"hours": ("hours", ".2f"), "median_seconds": ("median s", ".1f")}
    note = "enroll and cohort count models. Hours are scaled up from the timed utterances."
    return Table("The corpus", columns, [row(name, part) for name, part in inventory.items()], note)
