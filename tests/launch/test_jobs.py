"""Shards, the launcher and --resume."""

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
from support import dellk, refused, scores_in, sh, write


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


def test_a_task_takes_only_its_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    for name in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NSLOTS"):
        monkeypatch.delenv(name, raising=False)
    assert (granted_cores(), granted_cores(unless_stated=1)) == (8, 1)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    assert granted_cores(unless_stated=1) == 3


def test_one_thread_means_one_thread(vectors):
    script = "import os, sys; from dellk.commands.main import program; program(sys.argv[1:], standalone_mode=False)"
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

    def test_only_a_whole_word_is_an_operator_as_the_help_says(self):
        dellk("run", "--gpu", 1, "--mem", "4G", "x.log", "echo", "a", ">out", "$(touch x)", "b|")
        assert "\na >out $(touch x) b|\n" in Path("x.log").read_text() and os.listdir() == ["x.log"]
        assert "'>' out, not '>out'" in " ".join(dellk("run", "--help").stdout.split())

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

    def test_failed_utterances_are_tried_again_and_later_steps_only_if_that_helps(self, corpus):
        audio = sorted((corpus / "audio").rglob("*.wav"))[0]
        write("wav.scp", f"a {audio}\nb sh decoder.sh |\n"), write("decoder.sh", f"./installed {audio}")
        first, second = ["extract-mfcc", "--skip-failed", "wav.scp", "f.scp"], ["copy", "f.scp", "g.ark"]
        assert self.redone(*first) and self.redone(*second)
        assert self.redone(*first) and not self.redone(*second)
        os.symlink(shutil.which("cat"), "installed")
        assert self.redone(*first) and self.redone(*second)
        assert list(dict(read_table("g.ark"))) == ["a", "b"]

    def test_a_failure_that_the_inputs_explain_is_not_tried_again(self, feats, ubm):
        feats["utt03"][0, 0] = np.nan
        write_table("bad.ark", feats.items())
        command = ["accumulate-stats", "--skip-failed", ubm, "bad.ark", "out.ark"]
        assert self.redone(*command) and not self.redone(*command)
