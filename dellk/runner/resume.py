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

STAMP_SUFFIX = ".stamp"


def run_unless_done(action: Callable[[], None], command: str, parameters: dict[str, Any], output: str) -> None:
    """The stamp lies hidden beside `output`, and is written only after every output."""
    spec = parse_write(output)
    if is_output_stream(path := spec.scp or spec.ark):
        with ledger.tracing():
            return action()
    folder, name = os.path.split(os.path.abspath(path.replace("{}/", "")))  # {} stands for several folders
    os.makedirs(folder, exist_ok=True)
    request = json.loads(json.dumps({"dellk": __version__, "command": command, "parameters": parameters}))
    with open(os.path.join(folder, f".{name}{STAMP_SUFFIX}"), "a+") as stamp:
        with contextlib.suppress(OSError):  # wait for a task that outlived a killed recipe, where locks exist
            fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if _is_current(stamp.read(), request):
            logging.getLogger("dellk").info("%s is up to date", path)
            return None
        started = time.monotonic()
        with ledger.tracing() as seen:
            action()
        stamp.truncate(0)
        if seen.repeatable:
            files = seen.inputs | {output: ledger.signature(output) for output in seen.outputs}
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            cost = {"seconds": round(time.monotonic() - started, 2), "peak_mb": round(peak)}
            json.dump({"request": request, "files": files} | cost, stamp)
    return None


def _is_current(text: str, request: dict[str, Any]) -> bool:
    try:
        stamp = json.loads(text)
    except ValueError:  # never finished, or killed while writing the stamp
        return False
    return stamp["request"] == request and all(ledger.unchanged(path, seen) for path, seen in stamp["files"].items())
