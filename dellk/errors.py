"""The one exception that users see, and the wording that its messages share."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice

log = logging.getLogger("dellk")


class DellkError(Exception):
    """Bad input or a failed operation. The message names the cause and a remedy."""


class BadEntry(DellkError):
    """One utterance or model cannot be used, though the others may be."""


def refuse(problem: str) -> None:
    raise DellkError(problem)


@contextmanager
def naming(subject: object, keep: type[DellkError] | tuple[()] = ()) -> Iterator[None]:
    """Put the file, line or key in front of errors from code that does not know it, but for those to `keep`."""
    try:
        yield
    except keep:
        raise
    except DellkError as error:
        raise type(error)(f"{subject}: {error}") from None


def some(names: Collection[object], limit: int = 5) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(map(str, islice(names, limit)))
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"
