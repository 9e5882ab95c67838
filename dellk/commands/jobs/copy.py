"""copy: tables, scores and model files, in dellk's forms and Kaldi's."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import IO, Any

import click
import numpy as np

from dellk.commands.command import arguments, command
from dellk.commands.options import option
from dellk.errors import DellkError, some
from dellk.io.kaldi.gmm import kaldi_gmm_bytes
from dellk.io.kaldi.table_reader import Table, open_table
from dellk.io.kaldi.table_writer import recorded_output
from dellk.io.lists.declared import ListSettings
from dellk.io.lists.text import read_first_column
from dellk.io.store import trained
from dellk.io.store.atomic import write_bytes
from dellk.io.store.container import is_container, parsing
from dellk.io.store.kinds import KALDI_OBJECT, LISTS, SCORES, TABLE, source_kind
from dellk.io.store.records import Record, read_record
from dellk.io.streams import is_stream, open_input, seekable_input
from dellk.runner.loop import Loop, log
from dellk.settings.base import Run

_KALDI_SUFFIXES = (".dubm", ".mdl", ".mat", ".vec")


def _kinds_written(given: Mapping[str, Any]) -> set[str]:
    kind = source_kind(given["source"])
    if kind == TABLE and given["form"]:  # a UBM from a pipe
        return {"ubm"}
    if kind in LISTS:
        return {SCORES}
    convertible = {"nap", "projection", KALDI_OBJECT}
    return convertible if kind in convertible else {kind}


@command(
    "copy", writes=_kinds_written, shards=True, example="dellk copy scp:feats.scp ark,t:-\n  dellk copy ubm final.dubm"
)
@arguments("SOURCE", "TARGET>")
@click.option(
    "--format",
    "form",
    type=click.Choice(["dellk", "kaldi", "kaldi-text"]),
    help="For a UBM, NAP, PLDA or transform. [default: kaldi if TARGET ends in .dubm, .mdl, .mat or .vec]",
)
@option("--keys", "FILE", "Copy only the entries named in this file's first column.")
def copy(source: str, output: str, form: str | None, keys: str | None, run: Run, columns: ListSettings) -> None:
    kind = "ubm" if form and is_stream(source) else source_kind(source)
    selects = keys or run.job
    if kind != TABLE and selects:
        raise DellkError(f"--keys and --job select entries of a table, and {source} is none")
    if form and kind in (TABLE, *LISTS):
        raise DellkError("--format is for model files; write a table as text with ark,t:PATH")
    if kind == TABLE:
        with open_table(source, one_pass=not selects) as table:
            record = replace(table.record, job=run.job) if selects else table.record
            if keys:
                table.entries = table.index[listed_places(table, keys, run)]
            copy_entries(table, output, record, run)
    elif kind in LISTS:
        record = read_record(source, editable=True)
        with recorded_output(output, record) as file:
            append_scores(source, bool(record.kind), file, columns)
    else:
        _copy_model(source, kind, output, form or ("kaldi" if output.endswith(_KALDI_SUFFIXES) else "dellk"))


def listed_places(table: Table, keys: str, run: Run) -> np.ndarray:
    """Where the entries lie that the file `keys` names, in its order."""
    wanted = read_first_column(keys)
    places = table.find(wanted)
    skipped = table.record.failed if run.skip_failed else {}
    absent = [key for key in compress(wanted, places < 0) if key not in skipped]
    if absent:
        raise DellkError(f"{table.name} lacks {len(absent)} keys of {keys}: {some(absent)}; check both files")
    return places[places >= 0]


def copy_entries(table: Table, target: str, record: Record, run: Run) -> None:
    loop = Loop(run, "entries")
    loop.write_table(target, record, loop.each(table, lambda value: value))


def append_scores(source: str, has_record: bool, file: IO[bytes], columns: ListSettings) -> None:
    """Other tools' files are parsed, as each may have its own header and order of columns."""
    from dellk.io.lists.trial_files import read_recorded_scores, write_columns

    if has_record or (os.path.isfile(source) and not os.path.getsize(source)):
        with open_input(source, by_content=True) as part:
            shutil.copyfileobj(part, file)
    else:
        trials, scores, _ = read_recorded_scores(source, columns)
        write_columns(file, [trials.models, trials.tests, scores])


def _copy_model(source: str, kind: str, target: str, form: str) -> None:
    from dellk.io.kaldi.plda import kaldi_stage_bytes
    from dellk.io.store.stages import read_stage, save_stage

    if form == "dellk" and not is_stream(source):
        with seekable_input(source, by_content=True) as file:
            if is_container(file):
                with parsing(file, source):  # damage must not be handed on
                    file.seek(0)
                    content = file.read()
                return write_bytes(target, content)
    as_text = form == "kaldi-text"
    if kind == "ubm":
        ubm = trained.load_ubm(source)
        if form == "dellk":
            return trained.save_ubm(target, ubm)
        if ubm.shortlists:
            log.warning("a DiagGMM cannot hold the shortlists; they are left out")
        return write_bytes(target, kaldi_gmm_bytes(ubm.gmm, as_text))
    if kind in ("nap", "plda", "projection", KALDI_OBJECT):
        _, stage, _ = read_stage(source)
        assert stage
        if form == "dellk":
            return save_stage(target, stage)
        return write_bytes(target, kaldi_stage_bytes(stage, as_text))
    if form == "dellk":
        raise DellkError(f"{source} ({kind}) is no table, score file or model file; copy it with cp")
    raise DellkError(f"Kaldi has no form for {source} ({kind}); give --format dellk")
