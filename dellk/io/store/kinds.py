"""Tell what kind of thing a file holds, from its start."""

import re

from dellk.io.kaldi.htk import read_htk
from dellk.io.kaldi.scp import LOCATION
from dellk.io.kaldi.specifiers import parse_read
from dellk.io.lists.cells import is_number
from dellk.io.streams import is_stream, open_file

TABLE, SCORES, LIST, TEXT, AUDIO, ZIP = "table", "scores", "list", "text", "audio", "zip archive"
KALDI_OBJECT = "Kaldi object"  # a matrix, vector or model in a file of its own
DATABASE, PICTURE = "gallery or other SQLite database", "picture"
LISTS = (SCORES, LIST, TEXT)

_HEAD_BYTES = 8192
_MAX_LIST_FIELDS = 12
_DELLK_HEADER = re.compile(rb'(?:PK\x03\x04.{26}header\.npy.{0,256}?)?\{\s*"format": "dellk-([\w-]+)"', re.DOTALL)
_SIGNATURES = {
    ZIP: rb"PK\x03\x04",
    AUDIO: rb"(RIF[FX]|RF64)....WAVE|riff\x2e\x91|FORM....AIF|caff\0|\.snd\0|NIST_1A\s|ajkg[\x00-\x03]|fLaC|OggS\0"
    rb"|ID3[\x02-\x04]|\xff[\xe0-\xfd]|\0...ftyp|\x1a\x45\xdf\xa3|#!AMR",
    DATABASE: rb"SQLite format 3\0",
    PICTURE: rb"\x89PNG|%PDF-|\xff\xd8\xff|<\?xml |<svg ",
    "web page": rb"(?i)<!doctype html|<html",
    "compressed data": rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd",
    "ubm": rb"(\0B)?\s*<DiagGMM",
    "plda": rb"(\0B)?\s*<Plda>",
    KALDI_OBJECT: rb"\0B|\s*\[\s+[-\d\]]",
    TABLE: rb"(\xef\xbb\xbf)?\s*[^\0- ]+[ \t](\0B|\s*(dim=\d+ )?\[\s)",
}


def source_kind(specifier: str) -> str:
    """A stream cannot be looked at first, so it is taken for a table."""
    is_named_so = parse_read(specifier).source != specifier or specifier.lower().endswith((".ark", ".scp"))
    return TABLE if is_named_so or is_stream(specifier) else file_kind(specifier)


def file_kind(path: str) -> str:
    """One of the constants above, a model file's kind, or a few words for the user."""
    with open_file(path) as file:
        head = file.read(_HEAD_BYTES)
    if header := _DELLK_HEADER.match(head):
        return header[1].decode()
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return kind
    lines = head.decode("utf-8-sig", "replace").splitlines()
    if path.lower().endswith(".ark") or (lines and _has_offset(lines[0])):
        return TABLE
    if b"\0" in head:
        with open_file(path) as file:
            return "binary data" if read_htk(file) is None else TABLE
    if len(head) == _HEAD_BYTES:
        lines = lines[:-1]  # it is cut short
    return LIST if path.lower().endswith(".scp") else _text_kind(lines)


def _has_offset(line: str) -> bool:
    location = " ".join(line.split()[1:])
    return bool(LOCATION.fullmatch(location)["offset"])  # type: ignore[index]


def _text_kind(lines: list[str]) -> str:
    """A list has the same few fields on each line, below any title and header."""
    rows = [line.split() for line in lines if line.strip() and not line.startswith("#")]
    rows = rows[2:] or rows[-1:]
    widths = {len(row) for row in rows}
    if len(widths) != 1 or max(widths) > _MAX_LIST_FIELDS or rows[0][0].startswith("{") or "%" in "".join(rows[0]):
        return TEXT
    last = {row[-1] for row in rows}
    return SCORES if widths == {3} and all(map(is_number, last)) and not last <= {"0", "1"} else LIST
