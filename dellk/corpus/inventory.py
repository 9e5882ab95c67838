"""What the lists of a DATA directory say about each utterance, for explaining results."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class Entry:
    key: str
    label: str  # a speaker, or in enroll and cohort a model
    recording: str
    source: str = ""  # a path or a command; empty if only features are listed
    start: float = 0.0
    end: float | None = None
    seconds: float | None = None

    @property
    def place(self) -> str:
        """Where to listen."""
        if not self.source or not (self.start or self.end):
            return self.source
        return f"{self.source} ({self.start:g}-{self.end:g} s)" if self.end else f"{self.source} ({self.start:g} s on)"


@dataclass
class Part:
    entries: list[Entry] = field(default_factory=list)
    sexes: dict[str, str] = field(default_factory=dict)  # by label


Inventory = dict[str, Part]
