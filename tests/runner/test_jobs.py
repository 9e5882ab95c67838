"""Shards, the launcher, --resume and the kernel cache."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dellk.io.kaldi.table_reader import read_table
from dellk.io.kaldi.table_writer import write_table
from dellk.parallel import granted_cores
from dellk.runner.loop import shard
from support import ROOT, dellk, refused, scores_in, sh, write


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def sharded(count, command, output):
    """Run the command as `count` jobs and merge them, given in reverse order."""
    parts = [f"{job}.{output}" for job in range(1, count + 1)]
    for job, part in enumerate(parts, 1):
        dellk(*command, "--job", f"{job}/{count}", "--threads", 1 + job % 2, part)
    dellk("merge", *reversed(parts), output)


@given(st.integers(0, 50), st.integers(1, 60))
def test_shards_are_contiguous_and_even(length, count):
    found = [list(shard(range(length), (job, count))) for job in range(1, count + 1)]
    assert found == [part.tolist() for part in np.array_split(np.arange(length), count)]


@pytest.mark.parametrize("count", [3, 20])
def test_per_utterance_commands_give_the_same_bytes_for_any_job_count(corpus, count):
    dellk("extract-mfcc", corpus / "data/cohort", "f.ark")
    dellk("train-ubm", "--num-gauss", 32, "--hash-size", 4, "f.ark", "ubm")
    dellk("accumulate-stats", "--first-order", "ubm", "f.ark", "s.ark")
    for command in (
        ["extract-mfcc", corpus / "data/cohort"],
        ["finish-feats", "f.ark"],
        ["accumulate-stats", "ubm", "ark:cat f.ark |"],
        ["accumulate-stats", "--exact", "--first-order", "ubm", "f.ark"],
        ["make-supervectors", "--kernel", "rank", "--background", "s.ark", "ubm", "s.ark"],
        ["make-supervectors", "--kernel", "gsv", "ubm", "s.ark"],
    ):
        dellk(*command, "whole.ark")
        sharded(count, command, "merged.ark")
        assert Path("merged.ark").read_bytes() == Path("whole.ark").read_bytes()


@pytest.mark.parametrize("count", [2, 9])
def test_per_model_commands_agree_for_any_job_count(vectors, count):
    train = ["train-svm", "background.ark", "enroll.ark", "utt2model"]
    dellk(*train, "whole.ark")
    sharded(count, train, "models.scp")
    for options in ([], ["--trials", "trials"]):
        dellk("score", *options, "whole.ark", "test.ark", "whole.txt")
        sharded(count, ["score", *options, "models.scp", "test.ark"], "merged.txt")
        assert scores_in("merged.txt") == pytest.approx(scores_in("whole.txt"), abs=1e-3)


def test_merge_refuses_gaps_strays_and_duplicates(feats):
    for job in ("1/3", "2/3", "3/3", "2/2"):
        dellk("copy", "--job", job, "feats.scp", job.replace("/", "of") + ".scp")
    assert "missing: 2" in refused("merge", "1of3.scp", "3of3.scp", "out.scp")
    assert "cannot read 4of3.scp" in refused("merge", "1of3.scp", "4of3.scp", "out.scp")
    assert "not the shards of one" in refused("merge", "1of3.scp", "2of2.scp", "3of3.scp", "out.scp")
    assert "is a shard" in refused("merge", "1of3.ark", "2of3.ark", "3of3.ark")
    shutil.copy("feats.ark", "twin.ark")
    assert "duplicate keys" in refused("merge", "feats.ark", "twin.ark", "out.scp")
    assert "duplicate trials: m t" in refused("merge", write("a.txt", "m t 1"), write("b.txt", "m t 2\n"), "out.txt")


def test_a_task_takes_only_its_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    for name in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NSLOTS"):
        monkeypatch.delenv(name, raising=False)
    assert (granted_cores(), granted_cores(unless_stated=1)) == (8, 1)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    assert granted_cores(unless_stated=1) == 3


def test_one_thread_means_one_thread(vectors):
    script = "import os, sys; from dellk.cli.main import program; program(sys.argv[1:], standalone_mode=False)"
    script += "; print(len(os.listdir('/proc/self/task')))"
    assert sh(f'python -c "{script}" train-svm --threads 1 background.ark enroll.ark utt2model m.ark').stdout == "1\n"


class TestLauncher:
    def test_words_stay_text_and_operators_work(self):
        odd = "a b $HOME `date` 'q' \"d\" * ; JOB"
        dellk("run", "JOB=2:4", "my logs/x.JOB.log", "echo", odd, "|", "tr", "a", "A", ">", "out JOB")
        assert [Path(f"out {job}").read_text() for job in (2, 4)] == [
            odd.replace("JOB", j).replace("a", "A") + "\n" for j in "24"
        ]
        assert "# Ended (code 0)" in Path("my logs/x.3.log").read_text()

    def test_a_failed_task_is_named_with_the_end_of_its_log(self):
        done = sh("dellk run JOB=1:3 x.JOB.log bash -c 'echo task JOB says; [ JOB != 2 ]' '|' cat", check=False)
        assert done.returncode == 1
        assert "1 of 3 tasks failed: 2" in done.stderr and "x.2.log" in done.stderr and "\ntask 2 says" in done.stderr

    def test_tasks_may_not_share_a_log(self):
        assert "must contain JOB" in refused("run", "JOB=1:2", "x.log", "true")

    @pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
    def test_stopping_the_launcher_stops_the_array(self, stop):
        task = "sleep 100 & echo $! >pid.JOB; wait"
        launcher = subprocess.Popen(
            ["dellk", "run", "--max-jobs-run", "1", "JOB=1:3", "x.JOB.log", "bash", "-c", task],
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        wait_until(lambda: Path("pid.1").exists() and Path("pid.1").read_text())
        launcher.send_signal(stop)
        assert launcher.wait(20) != 0
        state = Path(f"/proc/{Path('pid.1').read_text().strip()}/stat")
        wait_until(lambda: sh(f"grep -s '(sleep) [^Z]' {state}", check=False).returncode)
        assert not Path("pid.2").exists()


class TestResume:
    def redone(self, *arguments):
        return "up to date" not in dellk(arguments[0], "--resume", *arguments[1:]).stderr

    def test_settings_inputs_and_outputs_all_count(self, feats, ubm):
        command = ["accumulate-stats", ubm, "feats.scp", "counts.scp"]
        assert self.redone(*command)
        assert not self.redone(*command, "--threads", 1)
        assert self.redone(*command, "--exact") and self.redone(*command)
        write("feats.scp", Path("feats.scp").read_text())
        assert not self.redone(*command)
        write_table("feats.scp", ((key, -value) for key, value in feats.items()))
        assert self.redone(*command)
        os.unlink("counts.ark")
        assert self.redone(*command)
        dellk(*command, "--exact")
        assert self.redone(*command)

    @pytest.mark.parametrize("source", ["a.wav", "cat 'a.wav'|"])
    def test_changed_audio_counts_even_with_its_old_size_and_date(self, corpus, source):
        first, second = sorted((corpus / "audio").rglob("*.wav"))[:2]
        shutil.copy2(first, "a.wav"), write("data/wav.scp", f"u {source}\n")
        assert self.redone("extract-mfcc", "data", "f.ark") and not self.redone("extract-mfcc", "data", "f.ark")
        shutil.copy(second, "a.wav"), shutil.copystat(first, "a.wav")
        assert self.redone("extract-mfcc", "data", "f.ark")
        write("data/segments", "s u 0 1\n")
        assert self.redone("extract-mfcc", "data", "f.ark")
        assert list(dict(read_table("f.ark"))) == ["s"]

    def test_what_came_from_a_pipe_is_never_reused(self, feats):
        assert all(self.redone("copy", "ark:cat feats.ark |", "out.ark") for _ in range(2))


@pytest.mark.parametrize("cache", ["cold", "unwritable", "damaged"])
def test_many_tasks_start_at_once_whatever_the_cache(feats, cache):
    """The install is a copy, and must be left as it was."""
    shutil.copytree(ROOT / "dellk", "install/dellk", ignore=shutil.ignore_patterns("__pycache__"))
    write("unwritable", "a file, where a folder would have to be")
    setup = f"export PYTHONPATH=install PYTHONDONTWRITEBYTECODE=1 DELLK_CACHE={cache}/dellk\n"
    if cache == "damaged":
        sh(setup + "dellk finish-feats feats.ark first.ark; truncate --size=500 damaged/dellk/*")
    before = sorted(Path("install").rglob("*"))
    sh(setup + "dellk run --max-jobs-run 4 JOB=1:4 x.JOB.log dellk finish-feats --job JOB/4 feats.ark JOB.ark")
    dellk("merge", "1.ark", "2.ark", "3.ark", "4.ark", "merged.ark"), dellk("finish-feats", "feats.ark", "whole.ark")
    assert Path("merged.ark").read_bytes() == Path("whole.ark").read_bytes()
    assert sorted(Path("install").rglob("*")) == before


def test_a_warm_start_does_not_import_numba(feats):
    dellk("finish-feats", "feats.ark", "out.ark")
    assert "numba" not in sh("python -X importtime -m dellk finish-feats feats.ark out.ark").stderr
    assert "numpy" not in sh("python -X importtime -m dellk --help").stderr
