"""One line of a list, split into fields."""

from dataclasses import dataclass


@dataclass(slots=True)
class Row:
    source: str
    line: int
    fields: list[str]

    @property
    def where(self) -> str:
        return f"{self.source}, line {self.line}"
