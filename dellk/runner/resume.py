"""--resume: skip a command whose settings, inputs and outputs are as they were when it last finished."""

import contextlib
import fcntl
import json
import logging
import os
import resource
import time
from collections.abc import Callable
from typing import Any

from dellk import __version__
from dellk.io.kaldi.specifiers import parse_write
from dellk.io.store import ledger
from dellk.io.store.atomic import is_output_stream
from dellk.io.store.overwrite import Guard

STAMP_SUFFIX = ".stamp"


def run_unless_done(action: Callable[[], None], guard: Guard, parameters: dict[str, Any], output: str) -> None:
    """The stamp lies hidden beside `output`, and is written only after every output."""
    spec = parse_write(output)
    if is_output_stream(path := spec.scp or spec.ark):
        with ledger.tracing(guard):
            return action()
    folder, name = os.path.split(os.path.abspath(path.replace("{}/", "")))  # {} stands for several folders
    os.makedirs(folder, exist_ok=True)
    request = json.loads(json.dumps({"dellk": __version__, "command": guard.command, "parameters": parameters}))
    with open(os.path.join(folder, f".{name}{STAMP_SUFFIX}"), "a+") as stamp:
        with contextlib.suppress(OSError):  # wait for a task that outlived a killed recipe, where locks exist
            fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        earlier = _parsed(stamp.read())
        repeatable = earlier.get("repeatable", True)
        if earlier.get("request") == request and repeatable and _is_unchanged(earlier["files"]):
            logging.getLogger("dellk").info("%s is up to date", path)
            return None
        if earlier and earlier["request"]["command"] in (guard.command, "copy"):  # a copy is no loss
            guard.own.update(os.path.realpath(name) for name in earlier.get("outputs", earlier["files"]))
        started = time.monotonic()
        with ledger.tracing(guard, is_retry=not repeatable) as seen:
            action()
        files = seen.inputs | {output: ledger.signature(output) for output in seen.outputs}
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        done = {"request": request, "files": files, "outputs": seen.outputs, "repeatable": seen.repeatable}
        stamp.truncate(0)
        json.dump(done | {"seconds": round(time.monotonic() - started, 2), "peak_mb": round(peak)}, stamp)
    return None


def _parsed(text: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError):  # never finished, or killed while writing the stamp
        return {}


def _is_unchanged(files: dict[str, str]) -> bool:
    return all(ledger.unchanged(path, seen) for path, seen in files.items())


def resumable(name: str, parameters: dict[str, Any], output: str, action: Callable[[], None]) -> None:
    """For a step that runs in this process, within a folder that belongs to its caller."""
    run_unless_done(action, Guard(name, overwrite=True), parameters, output)
