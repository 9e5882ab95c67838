"""One line of a list, split into fields."""

from dataclasses import dataclass


@dataclass(slots=True)
class Row:
    source: str
    line: int
    fields: list[str]
    text: str = ""  # as it was typed; kept only near the top, where headings are

    @property
    def where(self) -> str:
        return f"{self.source}, line {self.line}"
