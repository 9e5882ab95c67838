"""Counts of n-grams: any symbol sequence in place of a UBM's Gaussians."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dellk.errors import DellkError
from dellk.settings.extractors import VocabularySettings
from dellk.sparse import SparseVector


def ngrams(text: str, settings: VocabularySettings) -> Counter[str]:
    """Tokens are joined by spaces. Among characters, any run of white space counts as one space."""
    symbols: Sequence[str] = text.split()
    joiner = " "
    if settings.unit == "char":
        symbols = " ".join(symbols)
        joiner = ""
    counts: Counter[str] = Counter()
    for order in range(settings.min_order, settings.order + 1):
        shifted = [symbols[shift:] for shift in range(order)]
        counts.update(map(joiner.join, zip(*shifted, strict=False)))
    return counts


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The events and their prior. Without `settings` it names no n-grams: its events are posteriors' indices."""

    prior: np.ndarray
    events: list[str]
    settings: VocabularySettings | None = None

    @classmethod
    def from_texts(cls, texts: Iterable[str], settings: VocabularySettings) -> Vocabulary:
        totals: Counter[str] = Counter()
        for text in texts:
            totals.update(ngrams(text, settings))
        ranked = sorted((-count, event) for event, count in totals.items() if count >= settings.min_count)
        if not ranked:
            raise DellkError(f"no n-gram occurs {settings.min_count} times; add text or lower --min-count")
        counts, events = zip(*ranked[: settings.max_size], strict=True)
        return cls(np.array(counts) / sum(counts), list(events), settings)

    @classmethod
    def from_posteriors(cls, sums: Iterable[SparseVector]) -> Vocabulary:
        totals = np.zeros(0)
        for counts in sums:
            if counts.dim > len(totals):
                totals = np.pad(totals, (0, counts.dim - len(totals)))
            totals[counts.indices] += counts.values
        if not totals.any():
            raise DellkError("the posteriors are empty; check the step that wrote them")
        return cls(totals / totals.sum(), [])

    @cached_property
    def fingerprint(self) -> str:
        described = f"{self.settings}\n" + "\n".join(self.events)
        return hashlib.sha256(self.prior.tobytes() + described.encode()).hexdigest()[:16]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {event: place for place, event in enumerate(self.events)}

    def count(self, sequence: str | SparseVector) -> SparseVector:
        """Events outside the vocabulary are left out."""
        if isinstance(sequence, SparseVector):
            known = sequence.indices < len(self.prior)
            return SparseVector(len(self.prior), sequence.indices[known], sequence.values[known])
        assert self.settings
        counts = ngrams(sequence, self.settings)
        places = np.array([self._places.get(event, -1) for event in counts], np.int32)
        order = np.argsort(places)[np.count_nonzero(places < 0) :]
        return SparseVector(len(self.prior), places[order], np.fromiter(counts.values(), np.float32)[order])
