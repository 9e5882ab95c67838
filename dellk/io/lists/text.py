"""Lists as people save them. A line that can be data is data, and a header's names decide the columns."""

import csv
import io
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice

from dellk.errors import DellkError, log, refuse, some
from dellk.io.lists.cells import column_kinds
from dellk.io.lists.column_names import named_columns, plain_name
from dellk.io.lists.headings import NOT_DATA, SAMPLE_LINES, Places, find_headings
from dellk.io.lists.rows import Row
from dellk.io.streams import open_input

Line = tuple[int, str]

_JSON_START = re.compile(r'(\[\s*)?\{\s*("|$)|\[$')
_NOT_UTF8 = re.compile("[\udc80-\udcff]")  # bytes that are not UTF-8 are decoded as these surrogates
_LABELLING_FORMS = ("UTT SPEAKER", "UTT CLASS", "UTT RECORDING")
_COMMENT = re.compile(r"#+(\s|$)|sep=.?$")
_PART_OF_A_FILE = re.compile(r"(start|begin|end|stop|onset|offset)(time|sample|frame|sec|second|ms)?s?|channel|side")


def read_lines(source: str) -> Iterator[Line]:
    with open_input(source, by_content=True) as stream:
        return decode(stream.read(), source)


def decode(raw: bytes, source: str, first_line: int = 1) -> Iterator[Line]:
    """The numbered lines that are neither blank nor comments, such as Excel's `sep=;`."""
    if raw.startswith(b"\x1f\x8b"):
        raise DellkError(f"{source} is gzipped; dellk reads plain Kaldi lists, so unpack or convert it")
    at_top = first_line == 1
    lines = io.TextIOWrapper(io.BytesIO(raw), "utf-8", errors="surrogateescape")
    for number, line in enumerate(lines, first_line):
        if "\0" in line or (not line.isascii() and _NOT_UTF8.search(line)):
            raise DellkError(f"{source}, line {number}: this is not UTF-8 text; if it is a list, save it as UTF-8")
        line = line.lstrip("\ufeff").strip()  # a BOM also turns up inside lists that were joined with cat
        if not line.strip(",;") or (line.startswith(("#", "sep=")) and _COMMENT.match(line)):
            continue
        if at_top and _JSON_START.match(line):
            raise DellkError(
                f"{source} is JSON or JSON lines, as the manifests of NeMo, WeSpeaker and lhotse are, which dellk does "
                "not read; write it as plain lists of columns, such as Kaldi's wav.scp, utt2spk and segments"
            )
        at_top = False
        yield number, line


def find_separator(lines: list[Line]) -> str:
    """The separator that follows the first field on most lines; a space stands for any white space."""
    found = (re.match(r'(?:"[^"]*"|[^\s,;]*)(?:\s*([,;])|\s)', line) for _, line in lines)
    marks = Counter(match[1] for match in found if match)
    separator = max(",;", key=marks.__getitem__)
    if marks[separator] >= max(marks[None], 1):
        return separator
    below_headings = lines[2:] or lines[-1:]
    if any("\t\t" in line for _, line in below_headings):  # the tabs line the columns up
        return " "
    # A few lines that do not fit must be refused as they are, and not make the others be read in another way.
    fitting = sum(bool(re.match(r"\S+\t\S+(\t\S|$)", line)) for _, line in lines)
    return "\t" if 2 * fitting >= len(below_headings) else " "


def split_fields(line: str, separator: str, limit: int = 0) -> list[str]:
    """Without empty cells at the end. Between white space, field number `limit` takes the rest of the line."""
    if separator == " " or separator not in line:
        fields = line.split(None, limit - 1)
        return [re.sub(r'^"([^"]+)"$', r"\1", field) for field in fields] if '"' in line else fields
    line = line.rstrip(separator + " ")
    unpaired = line.count('"') % 2 == 1
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=unpaired))
    except csv.Error:
        return [line, ""]  # no list takes an empty field
    return [cell.strip() for cell in cells] or [line]


def parse_channel(text: str) -> int | None:
    """Counted from 0, or NIST's A and B. As in Kaldi, -1 chooses none."""
    channel = int({"a": "0", "b": "1"}.get(text.lower(), text))
    if channel < -1:
        raise ValueError(text)
    return None if channel == -1 else channel


def read_rows(
    source: str,
    form: str,
    lines: Iterable[Line] | None = None,
    *,
    rest: bool = False,
    report: Callable[[str], None] = refuse,
    joiner: str = "",
) -> list[Row]:
    """`form` names the columns, as in "UTT RECORDING START END [CHANNEL]". Give the `lines` if they are read already.

    With `rest`, the last takes the rest of the line; several cells are joined by `joiner`, or else as they stood.
    If `report` returns, the bad row is left out.
    """
    max_fields = len(form.split())
    min_fields = max_fields - form.count("[")
    lines = read_lines(source) if lines is None else iter(lines)
    sample = list(islice(lines, SAMPLE_LINES))
    separator = find_separator(sample)
    if "PATH" in form:
        _refuse_ranges(sample, separator, source)
    limit = max_fields if rest else 0
    id_fields = max_fields - 1 if rest else max_fields
    top = [Row(source, number, split_fields(line, separator, limit), line) for number, line in sample]
    below = (Row(source, number, split_fields(line, separator, limit)) for number, line in lines)
    kinds = column_kinds(top[len(top) // 2 :], min_fields) if "START" in form else ""
    widths = range(min_fields, sys.maxsize if rest else max_fields + 1)
    start, places = find_headings(top, kinds, widths, partial(_header_places, form=form))
    entries = chain(top[start:], below)
    valid: list[Row] = []
    for row in _in_order(top[start - 1], entries, form) if places else entries:
        if rest and len(row.fields) > max_fields:
            row.fields[max_fields - 1 :] = [(joiner or separator).join(row.fields[max_fields - 1 :])]
        if not (min_fields <= len(row.fields) <= max_fields and all(row.fields)):
            found = " ".join(row.fields)[:100]
            report(f"{row.where}: expected {form} but found {found!r}{'' if valid else NOT_DATA}")
        elif separator != " " and any(len(field.split()) > 1 for field in row.fields[:id_fields]):
            report(f"{row.where}: an id holds a space; use another character")
        else:
            valid.append(row)
    return valid


def _refuse_ranges(sample: list[Line], separator: str, source: str) -> None:
    """A header's other columns go unused, which would be wrong for those that pick a part of each file."""
    for number, line in sample[:10]:
        row = Row(source, number, split_fields(line, separator))
        ranges = [name for name in row.fields if _PART_OF_A_FILE.fullmatch(plain_name(name))]
        if ranges and _header_places(row, "RECORDING PATH"):
            raise DellkError(
                f"{row.where}: this table picks a part of each file with {' and '.join(ranges)}, as SpeechBrain's CSV "
                "files do, but a wav.scp names whole files; list the files in wav.scp, and the parts in a segments "
                "file with lines of UTT RECORDING START END [CHANNEL], in seconds"
            )


def _header_places(row: Row, form: str) -> Places:
    """A header names two or more columns, and all that are required."""
    if any(field[:1].isdigit() for field in row.fields):
        return {}
    places = named_columns(row.fields, re.findall(r"[^][ ]+", form), row.where)
    complete = len(places) > 1 and all(word in places or "[" in word for word in form.split())
    return places if complete else {}


def _in_order(header: Row, rows: Iterator[Row], form: str) -> Iterator[Row]:
    order = list(_header_places(header, form).values())
    notes = "".join(f"; {name} is not used" for place, name in enumerate(header.fields) if name and place not in order)
    log.warning("%s: taking %r for a header%s", header.where, header.text, notes)
    names = sorted(header.fields)
    for row in rows:
        if sorted(row.fields) == names:  # lists joined with cat
            order = list(_header_places(row, form).values())
        elif order == list(range(len(names))):
            yield row
        elif len(row.fields) > len(names):
            raise DellkError(f"{row.where}: expected the header's {len(names)} fields but found {len(row.fields)}")
        else:
            row.fields = [row.fields[place] if place < len(row.fields) else "" for place in order]
            yield row


def unique(rows: list[Row], report: Callable[[str], None] = refuse) -> list[Row]:
    first: dict[str, Row] = {}
    for row in rows:
        earlier = first.setdefault(row.fields[0], row)
        if earlier is not row:
            report(f"{row.where}: the id {row.fields[0]} is already on line {earlier.line}; ids must be unique")
    return list(first.values())


def require_one_spelling(names: Iterable[str], source: str) -> None:
    """Ids are compared as they are, so two spellings of a name would make two speakers of one.

    Accents that macOS encodes its own way are refused. Other near misses may be meant, so they get a warning.
    """
    exact: dict[str, str] = {}
    loose: dict[str, list[str]] = {}
    for name in sorted(names):
        if exact.setdefault(unicodedata.normalize("NFC", name), name) != name:
            raise DellkError(f"{source}: the accents of {name} are encoded in two ways; retype it alike on every line")
        loose.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), []).append(name)
    if alike := [" and ".join(spellings) for spellings in loose.values() if len(spellings) > 1]:
        log.warning("%s: these count as different labels, so spell them alike if they are one: %s", source, some(alike))


@contextmanager
def catching(report: Callable[[str], None]) -> Iterator[None]:
    try:
        yield
    except DellkError as error:
        report(str(error))


def required_rows(source: str, form: str, report: Callable[[str], None], rest: bool = False) -> list[Row]:
    """If `report` returns, a list that cannot be read has no rows."""
    with catching(report):
        if rows := read_rows(source, form, rest=rest, report=report):
            return rows
        raise DellkError(f"{source} is empty: it has no entries, and should hold lines of {form}")
    return []


def read_map(
    source: str, form: str = "UTT SPEAKER", report: Callable[[str], None] = refuse, rest: bool = False
) -> dict[str, str]:
    rows = required_rows(without_ark(source), form, report, rest)
    values = dict(row.fields for row in unique(rows, report))
    if form in _LABELLING_FORMS:
        with catching(report):
            require_one_spelling(set(values.values()), source)
    return values


def without_ark(source: str) -> str:
    """Kaldi's scripts put ark: before their lists."""
    return re.sub("^ark(,t)?:", "", source)


def read_first_column(source: str) -> list[str]:
    """Each key once, in order, whatever else its line holds."""
    return list(dict.fromkeys(row.fields[0] for row in read_rows(source, "KEY [ANYTHING]", rest=True)))
