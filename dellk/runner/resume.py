"""Skip a step whose settings, inputs and outputs are as they were when it last finished."""

import json
import os
import resource
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from dellk import __version__
from dellk.errors import log
from dellk.io.kaldi.specifiers import parse_write
from dellk.io.store import ledger
from dellk.io.store.atomic import hidden_beside, is_output_stream
from dellk.io.store.locks import lock


class FinishedStep(NamedTuple):
    command: str
    parameters: dict[str, Any]
    seconds: float
    peak_mb: int


def resumable(name: str, parameters: dict[str, Any], output: str, action: Callable[[], None]) -> None:
    """Run `action`, unless the hidden stamp beside `output` shows that this would change nothing."""
    if not (path := _stamp_path(output)):
        with ledger.tracing():
            action()
        return
    request = json.loads(json.dumps({"dellk": __version__, "command": name, "parameters": parameters}))
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "a") as file:
        lock(file)  # waits for a task that outlived a killed recipe
        earlier = _read_stamp(path)
        is_retry = not earlier.get("repeatable", True)
        if earlier.get("request") == request and not is_retry and _is_current(earlier):
            log.info("%s is up to date", output)
            ledger.absorb(earlier["files"])
            return
        Path(path).write_text(json.dumps(earlier | {"started": name}))
        started = time.monotonic()
        with ledger.tracing(resumable=True, is_retry=is_retry) as seen:
            action()
        files = seen.inputs | {written: ledger.state_of(written) for written in seen.outputs}
        stamp = {
            "request": request,
            "files": files,
            "repeatable": seen.repeatable,
            "seconds": round(time.monotonic() - started, 2),
            "peak_mb": _peak_megabytes(),
        }
        Path(path).write_text(json.dumps(stamp))


def has_started(name: str, output: str) -> bool:
    """Whether this step has written `output` before, or was stopped while it did."""
    stamp = _read_stamp(_stamp_path(output))
    return name in (stamp.get("started"), stamp.get("request", {}).get("command"))


def finished_steps(folder: str) -> list[FinishedStep]:
    """Those whose files are still as they left them, in the order that they finished."""
    with ledger.untraced():
        paths = sorted(Path(folder).rglob(".*.stamp"), key=os.path.getmtime)
    return [
        FinishedStep(stamp["request"]["command"], stamp["request"]["parameters"], stamp["seconds"], stamp["peak_mb"])
        for stamp in map(_read_stamp, paths)
        if "request" in stamp and _is_current(stamp)
    ]


def _read_stamp(path: str | Path) -> dict[str, Any]:
    """Empty if there is none, or if the step was killed while it wrote the stamp."""
    with ledger.untraced(), suppress(OSError, ValueError, TypeError):
        return dict(json.loads(Path(path).read_text()))
    return {}


def _stamp_path(output: str) -> str:
    """Empty for a stream."""
    spec = parse_write(output)
    path = spec.scp or spec.ark
    return "" if is_output_stream(path) else hidden_beside(path.replace("{}/", ""), "stamp")  # {} is several folders


def _is_current(stamp: dict[str, Any]) -> bool:
    return all(ledger.unchanged(path, seen) for path, seen in stamp["files"].items())


def _peak_megabytes() -> int:
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 2**20)
