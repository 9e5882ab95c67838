"""The end of every recipe: scores/, the table, the plot and the report become this run's, and variants/ keeps a copy.

Nothing else touches these files, so a run that is refused or stopped leaves the last finished run's results whole.
"""

import contextlib
import filecmp
import json
import os
import re
import shlex
import shutil
import time
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dellk.errors import DellkError, log, naming
from dellk.io.kaldi.table_writer import recorded_output
from dellk.io.store.atomic import hidden_beside, write_bytes
from dellk.io.store.records import read_record, record_path
from dellk.io.streams import open_input
from dellk.runner.resume import resumable
from dellk.training.experiment import Experiment

_VARIED = re.compile(r"\+([a-z_]+)=[a-z0-9.]*")  # as `Experiment.variant` spells a setting


def publish(experiment: Experiment, data: str, scores: Mapping[str, str], options: Sequence[str]) -> None:
    """`scores` has each system's file in EXP, whose path names its variant. `options` are for eval and report.

    The caller then writes system.json, which marks a finished experiment.
    """
    exp = experiment.folder
    for source in scores.values():
        if not os.path.isfile(source):
            raise DellkError(f"these settings have no scores in {source}; run the earlier stages too")
        with naming(source):  # --stage may have skipped the step that would have made them again
            for used in read_record(source).files.values():
                used.checked_path()
    for marker in ("system.json", "systems.txt"):
        Path(exp, marker).unlink(missing_ok=True)
    files = [f"{exp}/scores/{name}.txt" for name in scores]
    _remove_other_runs_scores(exp, files)
    _set_aside_variants_of_other_lists(exp)
    for (name, source), file in zip(scores.items(), files, strict=True):
        variant = "".join(found[0] for found in _VARIED.finditer(source.removeprefix(exp).removesuffix(".txt")))
        kept = f"{exp}/variants/{name}{variant}.txt"
        _copy(source, file)
        _copy(source, kept)
        update(hidden_beside(kept, "settings"), json.dumps(experiment.settings))

    trials, sexes = f"{data}/trials", f"{exp}/lists/enroll/spk2gender"
    report = ["--bootstrap=500", *options, f"--exp={exp}", f"--data={data}"]
    if os.path.isfile(sexes):
        report.append(f"--spk2gender={sexes}")
    table = [*options, f"--det={exp}/det.png", f"--output={exp}/results.txt"]
    with ThreadPoolExecutor(1) as pool:
        reported = pool.submit(experiment.run, "report", "report", *report, *files, trials, f"{exp}/report.html")
        experiment.run("results", "eval", *table, *files, trials)
        _compare_variants(experiment, trials, options, len(files))
        reported.result()
    update(f"{exp}/settings", experiment.settings_text())


def update(path: str, text: str) -> None:
    """A file that has this text already is left alone."""
    if not os.path.isfile(path) or Path(path).read_bytes() != os.fsencode(text):
        write_bytes(path, os.fsencode(text))


def _copy(source: str, target: str) -> None:
    def copy() -> None:
        with recorded_output(target, read_record(source)) as file, open_input(source, by_content=True) as original:
            shutil.copyfileobj(original, file)

    resumable("publish", {"source": source}, target, copy)


def _remove_other_runs_scores(exp: str, files: Sequence[str]) -> None:
    """A run's file has a copy in variants/. A file of the user's own has none, and stays."""
    variants = list(Path(exp, "variants").glob("*.txt"))
    for path in set(Path(exp, "scores").glob("*.txt")) - set(map(Path, files)):
        if any(filecmp.cmp(path, kept, shallow=False) for kept in variants):
            for file in (record_path(str(path)), path, hidden_beside(str(path), "stamp")):
                Path(file).unlink(missing_ok=True)


def _set_aside_variants_of_other_lists(exp: str) -> None:
    """Their scores cannot be compared with this run's."""
    paths = [Path(exp, "lists/trials"), *sorted(Path(exp, "lists").glob("*/utt2spk"))]
    mark = " ".join(str(zlib.crc32(path.read_bytes())) for path in paths)
    marked = Path(exp, "variants/.lists")
    if marked.is_file() and marked.read_text() != mark:
        marked.parent.rename(f"{exp}/variants.before_{time.strftime('%F_%H%M%S')}")
    update(str(marked), mark)


def _compare_variants(experiment: Experiment, trials: str, options: Sequence[str], latest: int) -> None:
    """variants.txt: the table of all and their settings, if there are more than the `latest` run's."""
    exp = experiment.folder
    variants = sorted(Path(exp, "variants").glob("*.txt"))
    if len(variants) == latest:
        Path(exp, "variants.txt").unlink(missing_ok=True)
        return
    table, paths = f"{exp}/variants/.table", [f"{exp}/variants/{path.name}" for path in variants]
    experiment.run("variants", "eval", *options, "--missing=reject", f"--output={table}", *paths, trials)
    varied = {name for path in variants for name in _VARIED.findall(path.stem)}
    lines = [Path(table).read_text(), "Settings"]
    for path in variants:
        with contextlib.suppress(FileNotFoundError):  # earlier releases did not store them
            settings = json.loads(Path(hidden_beside(str(path), "settings")).read_text())
            words = [f"{name}={shlex.quote(value)}" for name, value in settings.items() if name in varied]
            lines.append(" ".join([f"{path.stem}:", *words]))
    update(f"{exp}/variants.txt", "\n".join(lines) + "\n")
    log.info("%s/variants.txt compares all %d variants", exp, len(variants))
