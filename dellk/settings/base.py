"""What all settings share."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, Self, dataclass_transform

from dellk.errors import DellkError

MAX_SEED = 2**32 - 1


def setting(default: Any, help: str, *, low: float = 0, high: float = math.inf, choices: tuple[str, ...] = ()) -> Any:
    return dataclasses.field(default=default, metadata={"help": help, "low": low, "high": high, "choices": choices})


def flag_name(field_name: str) -> str:
    return "--" + field_name.lower().replace("_", "-")


@dataclass(frozen=True)
class Run:
    """How to run a step, as opposed to what it computes."""

    threads: int = 1
    job: tuple[int, int] | None = None
    skip_failed: bool = False
    can_skip: bool = False  # whether a message may advise --skip-failed


@dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclass(frozen=True)
class Settings:
    """Each subclass is a frozen dataclass of keywords, whose fields are made by `setting`."""

    def __init_subclass__(cls) -> None:
        dataclass(cls, frozen=True, kw_only=True)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, rules, flag = getattr(self, field.name), field.metadata, flag_name(field.name)
            if rules["choices"] and value not in rules["choices"]:
                raise DellkError(f"{flag} is {value!r}; choose one of {', '.join(rules['choices'])}")
            if isinstance(value, int | float) and not rules["low"] <= value <= rules["high"]:
                raise DellkError(f"{flag} is {value}; give a value from {rules['low']:g} to {rules['high']:g}")
        self._check_together()

    def _check_together(self) -> None:
        """Refuse what the range of each setting alone lets through."""

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        """A setting that is newer than the file takes its default, so give a new setting the old behaviour."""
        if unknown := stored.keys() - {field.name for field in dataclasses.fields(cls)}:
            raise DellkError(f"it uses {flag_name(min(unknown))}, which this dellk lacks; upgrade dellk to read it")
        return cls(**stored)
