"""Kaldi's table specifiers, and the plain paths that stand for them."""

import re
from dataclasses import dataclass

from dellk.errors import DellkError

_FORMS = {"ark", "scp"}
_READ_FLAGS = {"o", "no", "s", "ns", "cs", "ncs", "p", "np", "bg", "b", "t"}
_WRITE_FLAGS = {"b", "t", "f", "nf", "p"}


@dataclass(frozen=True)
class ReadSpecifier:
    source: str
    is_scp: bool
    permissive: bool


@dataclass(frozen=True)
class WriteSpecifier:
    ark: str
    scp: str | None
    text: bool
    flush: bool
    ark_is_implied: bool = False


def parse_read(specifier: str) -> ReadSpecifier:
    options, source = _split(specifier, _READ_FLAGS)
    if _FORMS.issubset(options):
        raise DellkError(f"`{specifier}` is for writing; read it with ark: or with scp:")
    return ReadSpecifier(source, "scp" in options, "p" in options and "np" not in options)


def parse_write(specifier: str) -> WriteSpecifier:
    options, target = _split(specifier, _WRITE_FLAGS)
    text, flush = "t" in options, "f" in options
    if "scp" not in options:
        return WriteSpecifier(target, None, text, flush)
    if "ark" not in options:
        return WriteSpecifier(re.sub(r"(?i)\.scp$", "", target) + ".ark", target, text, flush, ark_is_implied=True)
    ark, _, scp = target.partition(",")
    if not scp or options.index("ark") > options.index("scp"):
        raise DellkError(f"`{specifier}` must have the form ark,scp:ARK,SCP")
    return WriteSpecifier(ark, scp, text, flush)


def _split(specifier: str, flags: set[str]) -> tuple[list[str], str]:
    head, colon, target = specifier.partition(":")
    options = [option.strip() for option in head.split(",")]
    if not colon or _FORMS.isdisjoint(options):
        return ["scp" if specifier.lower().endswith(".scp") else "ark"], specifier
    if unknown := set(options) - flags - _FORMS:
        raise DellkError(f"`{specifier}` has the unknown flag `{min(unknown)}`; known: {', '.join(sorted(flags))}")
    return options, target.strip()
