"""info: what a file holds, and what made it."""

import json
import os
from typing import Any

from dellk.commands.command import arguments, command
from dellk.commands.options import json_option
from dellk.errors import DellkError, naming
from dellk.io.kaldi.objects import read_object
from dellk.io.kaldi.table_reader import open_table
from dellk.io.lists.declared import ListSettings
from dellk.io.store import trained
from dellk.io.store.atomic import write_text
from dellk.io.store.container import is_container, open_container
from dellk.io.store.kinds import AUDIO, KALDI_OBJECT, LISTS, TABLE, ZIP, source_kind
from dellk.io.store.manifest import manifest_model, read_manifest
from dellk.io.store.records import Record
from dellk.io.store.references import as_json
from dellk.io.streams import open_input
from dellk.runner.values import describe


@command("info", example="dellk info ubm")
@arguments("FILE")
@json_option
def info(file: str, as_json: bool, columns: ListSettings) -> None:
    facts = {name: value for name, value in _facts(file, columns).items() if value not in (None, {}, [])}
    lines = []
    for name, value in _brief(facts).items():
        shown = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(f"{name}: {shown}")
    write_text("-", (json.dumps(facts) if as_json else "\n".join(lines)) + "\n")


def _brief(value: Any) -> Any:
    """A list of stages becomes one line, such as `mfcc > supervector (exp/ubm) > svm`. --json has their settings."""
    match value:
        case dict():
            return {name: _brief(part) for name, part in value.items()}
        case [{"kind": _, "settings": _}, *_]:
            return " > ".join(map(_stage_name, value))
        case list():
            return list(map(_brief, value))
    return value


def _stage_name(stage: dict[str, Any]) -> str:
    paths = ", ".join(file["path"] or "a pipe" for file in stage.get("files", {}).values())
    return f"{stage['kind']} ({paths})" if paths else stage["kind"]


def _facts(source: str, columns: ListSettings) -> dict[str, Any]:
    kind = source_kind(source)
    if kind == TABLE:
        return _table_facts(source)
    if not os.path.getsize(source):
        return {"kind": "empty file"}
    kaldi_names = {"ubm": "Kaldi DiagGMM", "plda": "Kaldi PLDA"}
    facts = {"kind": kaldi_names.get(kind, kind), "bytes": os.path.getsize(source)}
    try:
        if kind in LISTS:
            return _list_facts(source, columns)
        if kind == AUDIO:
            return _audio_facts(source)
        if kind == "manifest":
            return _manifest_facts(source)
        with open_input(source) as file:
            if is_container(file):
                facts = _model_facts(source)
            elif kind == KALDI_OBJECT:
                facts["holds"] = describe(read_object(file))
    except DellkError as error:
        if kind not in (*LISTS, AUDIO, ZIP, KALDI_OBJECT):  # these need not be of a sort that dellk reads
            raise
        facts["problem"] = str(error)
    return facts | _ubm_facts(source) if facts["kind"] in ("ubm", "Kaldi DiagGMM") else facts


def _table_facts(source: str) -> dict[str, Any]:
    count, rows, first, dims = 0, 0, None, set()
    with open_table(source, one_pass=True) as table:
        for entry in table.entries:
            with naming(entry.key):
                value = entry.load()
            count += 1
            if value.ndim == 2:
                rows += value.shape[0]
            first = first or f"{entry.key}, {describe(value)}"
            dims.add(value.shape[-1])
    sizes = {"entries": count, "rows": rows or None, "dim": dims.pop() if len(dims) == 1 else None, "first": first}
    return as_json(table.record, ".") | {"kind": table.record.kind or "table"} | sizes


def _list_facts(source: str, columns: ListSettings) -> dict[str, Any]:
    from dellk.io.lists.trial_files import read_recorded_scores, read_trials

    try:
        trials, record = read_trials(source, None, columns), Record("trials")
    except DellkError:
        trials, _, record = read_recorded_scores(source, columns)
    targets = None if trials.is_target is None else int(trials.is_target.sum())
    sizes = {
        "trials": len(trials),
        "targets": targets,
        "models": len(trials.models.names),
        "tests": len(trials.tests.names),
        "or": "another list of pairs, such as an utt2spk" if targets is None and trials.scores is None else None,
    }
    return as_json(record, ".") | {"kind": record.kind or "scores", "conditions": list(trials.conditions)} | sizes


def _audio_facts(source: str) -> dict[str, Any]:
    from dellk.io.audio import open_recording

    with open_recording(source, pipes=False) as recording:
        seconds = sum(map(len, recording.stretch(channel=0))) / recording.rate
    return {"kind": AUDIO, "rate": recording.rate, "channels": recording.channels, "seconds": round(seconds, 3)}


def _manifest_facts(source: str) -> dict[str, Any]:
    if model := manifest_model(source):
        with naming(source):
            return _model_facts(model.checked_path()) | {
                "kind": "manifest",
                "model": os.path.relpath(model.path),
            }
    manifest = read_manifest(source)
    subsystems = [as_json(chain.stages, ".") for chain in manifest.chains]
    return {
        "kind": "manifest",
        "subsystems": subsystems,
        "fusion": vars(manifest.fusion),
        "calibrated": manifest.calibrated,
    }


def _model_facts(source: str) -> dict[str, Any]:
    with open_container(source) as container:
        shapes = {name: array.shape for name, array in container.arrays.items()}
        return {"kind": container.kind} | container.header | {"arrays": shapes}


def _ubm_facts(source: str) -> dict[str, Any]:
    ubm = trained.load_ubm(source)
    gmm, lists = ubm.gmm, ubm.shortlists
    facts: dict[str, Any] = {
        "arrays": None,
        "num_gauss": gmm.size,
        "dim": gmm.dim,
        "id": gmm.fingerprint,
        "covariance": "tied" if gmm.tied else "diag",
    }
    if lists:
        facts |= {"hash_size": lists.hash_model.size, "shortlist_size": len(lists.gaussians) // lists.hash_model.size}
    return facts
