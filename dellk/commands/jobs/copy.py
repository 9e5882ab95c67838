"""copy: tables, scores and model files, in dellk's forms and Kaldi's."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import click

from dellk.commands.command import arguments, command
from dellk.errors import DellkError, naming, some
from dellk.io.kaldi.gmm import kaldi_gmm_bytes
from dellk.io.kaldi.objects import BINARY, binary_object, text_object
from dellk.io.kaldi.table_reader import Table, open_table
from dellk.io.kaldi.table_writer import recorded_output, table_writer
from dellk.io.lists.declared import ListSettings
from dellk.io.lists.text import read_first_column
from dellk.io.store import trained
from dellk.io.store.atomic import open_output, write_bytes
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
@click.option("--keys", metavar="FILE", help="Copy only the entries named in this file's first column.")
def copy(source: str, output: str, form: str | None, keys: str | None, run: Run, columns: ListSettings) -> None:
    kind = "ubm" if form and is_stream(source) else source_kind(source)
    if kind != TABLE and (keys or run.job):
        raise DellkError(f"--keys and --job select entries of a table, and {source} is none")
    if form and kind in (TABLE, *LISTS):
        raise DellkError("--format is for model files; write a table as text with ark,t:PATH")
    if kind == TABLE:
        with open_table(source, one_pass=not (run.job or keys)) as table:
            record = replace(table.record, job=list(run.job) if run.job else None if keys else table.record.job)
            copy_entries(selected(table, keys, run) if keys else table, output, record, run)
    elif kind in LISTS and (record := read_record(source, editable=True)).kind:  # dellk wrote it, so it is clean
        with open_input(source, by_content=True) as original, recorded_output(output, record) as file:
            shutil.copyfileobj(original, file)
    elif kind in LISTS:
        from dellk.io.lists.trial_files import read_recorded_scores, write_scores

        trials, scores, record = read_recorded_scores(source, columns=columns)
        write_scores(output, trials.models, trials.tests, scores, record)
    else:
        _copy_model(source, kind, output, form or ("kaldi" if output.endswith(_KALDI_SUFFIXES) else "dellk"))


def selected(table: Table, keys: str, run: Run) -> Table:
    """The entries that the file `keys` names, in its order."""
    entries = table.by_key()
    wanted = read_first_column(keys)
    skipped = table.record.failed if run.skip_failed else {}
    if absent := [key for key in wanted if key not in entries and key not in skipped]:
        raise DellkError(f"{table.name} lacks {len(absent)} keys of {keys}: {some(absent)}; check both files")
    return replace(table, entries=[entries[key] for key in wanted if key in entries])


def copy_entries(table: Table, target: str, record: Record, run: Run) -> None:
    with table_writer(target, record) as write, Loop(run, record, "entries") as loop:
        for key, value in loop.values(table, lambda value: value):
            write(key, value)
            loop.done += 1


def _copy_model(source: str, kind: str, target: str, form: str) -> None:
    if form == "dellk" and not is_stream(source) and _copied_as_it_is(source, target):
        return
    text = form == "kaldi-text"
    if kind == "ubm":
        _convert_ubm(source, target, form)
    elif kind == "nap":
        nap = trained.load_nap(source)[0]
        write_bytes(target, text_object(nap) if text else b"".join([BINARY, *binary_object(nap)]))
    elif kind in ("plda", "projection", KALDI_OBJECT):
        _convert_stage(source, target, form)
    elif form == "dellk":
        raise DellkError(f"{source} ({kind}) is no table, score file or model file; copy it with cp")
    else:
        raise DellkError(f"Kaldi has no form for {source} ({kind}); give --format dellk")


def _copied_as_it_is(source: str, target: str) -> bool:
    with seekable_input(source, by_content=True) as file:
        if not is_container(file):
            return False
        with parsing(file, source):  # damage must not be handed on
            pass
        file.seek(0)
        with open_output(target) as output:
            shutil.copyfileobj(file, output)
    return True


def _convert_ubm(source: str, target: str, form: str) -> None:
    ubm = trained.load_ubm(source)
    if form == "dellk":
        return trained.save_ubm(target, ubm)
    if ubm.shortlists:
        log.warning("a DiagGMM cannot hold the shortlists; they are left out")
    return write_bytes(target, kaldi_gmm_bytes(ubm.gmm, text=form == "kaldi-text"))


def _convert_stage(source: str, target: str, form: str) -> None:
    from dellk.backend.plda import Plda
    from dellk.backend.projection import Projection
    from dellk.io.kaldi.plda import kaldi_stage_bytes, read_kaldi_stage
    from dellk.io.store.stages import open_stage, save_stage
    from dellk.stage import Stage

    with seekable_input(source, by_content=True) as file:
        if is_container(file):
            stage = open_stage(source, Stage).stage  # type: ignore[type-abstract]
        else:
            with naming(source):
                stage = read_kaldi_stage(file)
    assert isinstance(stage, Plda | Projection)
    if form == "dellk":
        return save_stage(target, stage)
    return write_bytes(target, kaldi_stage_bytes(stage, text=form == "kaldi-text"))
