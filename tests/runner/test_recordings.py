"""Passes over audio give the same results on any number of workers."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

from dellk.corpus.voices import Voice
from dellk.errors import DellkError
from dellk.io.lists.data_dir import Utterance, read_utterances
from dellk.io.store import ledger
from dellk.runner import recordings
from dellk.runner.loop import Loop
from dellk.runner.recordings import map_listed
from dellk.runner.workers import forked_map
from dellk.settings.augmentation import PerturbSettings
from dellk.settings.base import Run
from support import dellk, sh, write

forks = pytest.mark.skipif(sys.platform != "linux", reason="workers are processes only on Linux")


@pytest.fixture
def data(random):
    """Six recordings, whose two segments each lie far apart in the list."""
    for number in range(6):
        soundfile.write(f"{number}.wav", Voice.draw(random).speak(4, random), 8000)
    write("data/wav.scp", "".join(f"r{number} {number}.wav\n" for number in range(6)))
    write("data/segments", "".join(f"{start}-{n} r{n} {start} {start + 2}\n" for start in (0, 2) for n in range(6)))
    return "data"


def lengths(data, threads=2, **keywords):
    def compute(key, blocks, rate):
        return [np.array([sum(map(len, blocks)), os.getpid(), int(key[-1])])]

    with Loop(Run(threads=threads, skip_failed=True)) as loop:
        results = dict(map_listed(compute, read_utterances(data), None, PerturbSettings(), loop, **keywords))
    return {key: arrays[0] for key, arrays in results.items()}, loop.failed


def test_commands_write_the_same_bytes_with_workers(data):
    sh("""
        for threads in 1 3; do
            dellk extract-mfcc --threads $threads data feats$threads.ark
            [ -f ubm ] || dellk train-ubm --num-gauss 4 feats1.ark ubm
            dellk extract-stats --threads $threads ubm data stats$threads.ark
        done
        cmp feats1.ark feats3.ark; cmp stats1.ark stats3.ark
    """)


@forks
def test_forked_workers_keep_the_order_and_report_failures_and_files(data):
    Path("3.wav").write_bytes(b"not audio")
    with ledger.tracing() as seen:
        results, failed = lengths(data, fork=True)
    assert list(results) == [f"{start}-{number}" for start in (0, 2) for number in (0, 1, 2, 4, 5)]
    assert all(length == 16000 and worker != os.getpid() for length, worker, _ in results.values())
    assert list(failed) == ["0-3", "2-3"] and "3.wav" in failed["0-3"]
    assert {f"{number}.wav" for number in range(6)} <= seen.inputs.keys()


def test_an_utterance_that_fails_in_a_batch_fails_alone(data):
    sizes = []

    def finish(batch):
        sizes.append(len(batch))
        if len(sizes) in (1, 3):  # the first recording's two segments, and then the second of them
            raise DellkError("it is too short")
        return batch

    results, failed = lengths(data, threads=1, finish=finish)
    assert failed == {"2-0": "it is too short"} and len(results) == 11 and sizes == [2, 1, 1, 2, 2, 2, 2, 2]


def test_results_that_come_early_need_no_room_in_the_temporary_folder(data, monkeypatch):
    dellk("extract-mfcc", data, "held.ark")
    monkeypatch.setattr(recordings, "_HELD_BYTES", 1)
    monkeypatch.setattr(tempfile, "tempdir", "full")  # a folder that takes no file at all
    dellk("extract-mfcc", data, "out/spilled.ark")
    assert Path("out/spilled.ark").read_bytes() == Path("held.ark").read_bytes()
    assert sorted(os.listdir("out")) == ["spilled.ark", "spilled.ark.json"]


def test_a_worker_can_read_standard_input(data):
    write("list.scp", "a 0.wav\nb -\n")
    assert "2 utterances done" in sh("cat 1.wav | dellk extract-mfcc --threads 2 list.scp out.ark").stderr


@forks
def test_a_killed_worker_is_an_error():
    with (
        pytest.raises(DellkError, match="worker process was killed"),
        forked_map(lambda _: os.kill(os.getpid(), signal.SIGKILL), range(4), 2) as results,
    ):
        list(results)


@forks
def test_workers_end_when_their_parent_is_killed():
    program = """
import os, signal, time
from dellk.runner.workers import forked_map
with forked_map(time.sleep, [0, 600, 600], 2) as results:
    next(results)
    os.kill(os.getpid(), signal.SIGKILL)
"""
    # The pipes close, and so the call returns, only when the workers have gone too.
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60).returncode == -9


def run_program(program):
    program = "import os, signal\nfrom dellk.runner.workers import forked_map\n" + program
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)


@forks
def test_a_worker_that_is_killed_while_it_sends_its_result_is_an_error():
    done = run_program("""
from multiprocessing.connection import Connection

def die_halfway(connection, content):
    os.write(connection.fileno(), (1000).to_bytes(4) + bytes(500))
    os.kill(os.getpid(), signal.SIGKILL)

def work(task):
    if task == 2:
        Connection._send_bytes = die_halfway

with forked_map(work, range(8), 2) as results:
    list(results)
""")
    assert "worker process was killed" in done.stderr.splitlines()[-1]


@forks
@pytest.mark.parametrize(
    "obstacle",
    [
        "import multiprocessing; multiprocessing.current_process().daemon = True",
        "import multiprocessing.synchronize as s; s.SemLock.__init__ = lambda *_, **__: open('/no/shm')",
        "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24))",
    ],
    ids=["daemonic", "no semaphores", "few descriptors"],
)
def test_workers_are_threads_where_the_process_cannot_fork(obstacle):
    done = run_program(f"""
{obstacle}
with forked_map(lambda task: (task, os.getpid()), range(32), 16) as results:
    assert list(results) == [(task, os.getpid()) for task in range(32)]
""")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_pipe_that_fails_after_its_audio_fails_the_utterance():
    soundfile.write("a.wav", np.zeros(8000), 8000)
    pipes = [Utterance("bad", "cat a.wav; exit 3 |"), Utterance("good", "cat a.wav |")]

    def count(key, blocks, rate):
        return [np.array(sum(map(len, blocks)))]

    with Loop(Run(skip_failed=True)) as loop:
        done = dict(recordings.map_listed(count, pipes, None, PerturbSettings(), loop, finish=list))
    assert list(done) == ["good"] and list(loop.failed) == ["bad"]


def test_a_recordings_later_error_outlasts_the_finishing_of_its_batch():
    error = DellkError("the recording failed as a whole")
    assert dict(recordings._finished(list, [("a", [np.ones(1)]), ("a", error)])) == {"a": error}
