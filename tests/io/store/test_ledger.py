"""Steps that run in one process, on several threads."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from dellk.errors import DellkError
from dellk.io.store import ledger
from dellk.io.store.atomic import write_text
from dellk.io.streams import open_input
from dellk.parallel import ordered_map
from dellk.runner import resume
from support import write


def read(path):
    with open_input(path) as file:
        return file.read().decode()


def test_steps_on_two_threads_keep_their_files_apart():
    together = threading.Barrier(2, timeout=30)

    def step(name):
        with ledger.tracing() as seen:
            together.wait()
            if name == "a":
                with ledger.untraced():
                    together.wait(), together.wait()
            else:
                together.wait(), read(write("b.in", "x")), write_text("b.out", "y"), together.wait()
        return list(seen.inputs), seen.outputs

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(step, "ab")) == [([], []), (["b.in"], ["b.out"])]


def test_only_the_step_itself_is_kept_from_replacing_its_input():
    with ledger.tracing(), ThreadPoolExecutor(1) as pool:
        read(write("file", "first"))
        with pytest.raises(DellkError, match="also an input"):
            write_text("file", "second")
        pool.submit(write_text, "file", "third").result()
    assert Path("file").read_text() == "third"


def test_what_worker_threads_read_counts_for_resuming():
    runs = []

    def join():
        runs.append("".join(ordered_map(read, ["a", "b"], 2)))
        write_text("out", runs[-1])

    write("a", "1"), write("b", "2")
    for change in ("", "", "34"):
        if change:
            write("b", change)
        resume.resumable("join", {}, "out", join)
    assert runs == ["12", "134"]


@pytest.mark.parametrize(("platform", "reported"), [("linux", 300 << 10), ("darwin", 300 << 20)])
def test_peak_memory_is_in_megabytes_on_any_system(monkeypatch, platform, reported):
    monkeypatch.setattr(resume, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr(resume.resource, "getrusage", lambda _: SimpleNamespace(ru_maxrss=reported))
    resume.resumable("step", {"size": 1}, "out", lambda: write_text("out", "x"))
    assert [(step.command, step.parameters, step.peak_mb) for step in resume.finished_steps(".")] == [
        ("step", {"size": 1}, 300)
    ]
    write("out", "changed")
    assert not list(resume.finished_steps("."))
