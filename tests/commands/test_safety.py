"""Options, mismatched files and failed writes."""

import os
import pty
from pathlib import Path

import numpy as np
import pytest

from dellk.commands.command import Command
from dellk.errors import DellkError
from dellk.io.kaldi.table_reader import read_table
from dellk.io.kaldi.table_writer import write_table
from dellk.runner.loop import Loop
from dellk.settings.base import Run
from support import COMMANDS, dellk, refused, scores_in, sh, write


@pytest.mark.parametrize("name", [name for name, found in COMMANDS.items() if isinstance(found, Command)])
def test_every_command_has_an_example_and_the_common_options(name):
    text = dellk(name, "--help").stdout
    assert f"Example:\n    dellk {name} " in text and "--config" in text and "--threads" in text


class TestConfig:
    def columns(self, *options):
        dellk("finish-feats", *options, "feats.ark", "out.ark")
        return next(read_table("out.ark"))[1].shape[1]

    @pytest.mark.parametrize(
        "text",
        ["--delta-order=1", "\ufeff# c\r\n\r\n  --Delta_Order=1  # one\r\n", "--delta-order 1", "delta_order = '1'"],
    )
    def test_spellings(self, feats, text):
        assert self.columns("--config", write("c.conf", text)) == 10

    def test_conf_is_another_spelling_and_a_file_may_hold_only_comments(self, feats):
        files = write("a.conf", "delta_order=0"), write("b.conf", "# nothing\n"), write("c.conf", "delta_order=1")
        assert self.columns("--config", files[0], "--conf", files[1]) == 5
        assert self.columns("--config", files[0], f"--conf={files[2]}") == 10

    def test_the_command_line_wins_wherever_it_stands(self, feats):
        assert self.columns("--delta_order=0", "--config=" + write("c.conf", "--delta-order=1")) == 5

    def test_booleans(self, ubm):
        write("on.conf", "--first-order=T\n")
        for options, axes in (
            [["--config", "on.conf"], 2],
            [["--first-order=false", "--config", "on.conf"], 1],
            [["--first-order", "true"], 2],
        ):
            dellk("accumulate-stats", *options, ubm, "feats.ark", "out.ark")
            assert next(read_table("out.ark"))[1].ndim == axes

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            ("\n--delta-ordr=1", "c.conf, line 2"),
            ("--delta-order=two", "c.conf, line 1"),
            ("--rasta-pole=nan", "from 0 to"),
        ],
    )
    def test_mistakes_are_named(self, feats, text, message):
        assert message in refused("finish-feats", "--config", write("c.conf", text), "feats.ark", "out.ark")


class TestMismatches:
    @pytest.fixture
    def made(self, ubm):
        dellk("train-ubm", "--num-gauss", 32, "--seed", 1, "feats.scp", "other")
        dellk("accumulate-stats", ubm, "feats.scp", "counts.scp")
        write("utt2spk", "".join(f"utt{i:02d} s{i % 4}\n" for i in range(12)))
        for kernel in ("el", "eslr"):
            dellk("make-supervectors", "--kernel", kernel, ubm, "counts.scp", f"{kernel}.scp")
            dellk("train-nap", "--rank", 2, f"{kernel}.scp", "utt2spk", f"{kernel}.nap")
            dellk("train-svm", f"{kernel}.scp", f"{kernel}.scp", "utt2spk", f"{kernel}.models.ark")
            dellk("score", f"{kernel}.models.ark", f"{kernel}.scp", f"{kernel}.txt")

    def test_files_that_do_not_belong_together(self, made):
        write("part.scp", Path("el.scp").read_text().splitlines()[0])
        for command, message in {
            "make-supervectors --kernel el other counts.scp out.ark": "the UBM differs",
            "make-supervectors --kernel gsv ubm counts.scp out.ark": "--first-order",
            "make-supervectors --kernel rank ubm counts.scp out.ark": "needs --background",
            "make-supervectors --kernel el ubm el.scp out.ark": "holds vectors, not statistics",
            "make-supervectors --kernel el ubm feats.scp out.ark": "expected the 32 counts",
            "train-svm el.scp eslr.scp utt2spk out.ark": "kernel el against eslr",
            "train-svm --nap el.nap eslr.scp eslr.scp utt2spk out.ark": "the kernel differs",
            "train-svm --nap ubm el.scp el.scp utt2spk out.ark": "this is a ubm file",
            "score eslr.models.ark part.scp out.txt": "the kernel differs",
            "score el.scp el.models.ark out.txt": "holds vectors, not models",
            "tnorm el.txt eslr.txt out.txt": "the kernel differs",
            "accumulate-stats feats.ark ubm out.ark": "neither a dellk UBM nor",
        }.items():
            assert message in refused(*command.split()), command

    def test_a_table_replaced_by_another_tool_sheds_its_record(self, made):
        write("el.ark", Path("eslr.ark").read_bytes())
        dellk("score", "eslr.models.ark", "el.ark", "out.txt")
        assert scores_in("out.txt") == scores_in("eslr.txt")

    def test_another_front_end(self, corpus):
        dellk("extract-mfcc", corpus / "data/cohort", "a.ark")
        dellk("extract-mfcc", "--low-freq", 300, corpus / "data/cohort", "b.ark")
        dellk("train-ubm", "--num-gauss", 4, "a.ark", "ubm")
        assert "low_freq 100.0 against 300.0" in refused("accumulate-stats", "ubm", "b.ark", "out.ark")

    def test_another_dimension_stops_at_once(self, ubm):
        write_table("wide.ark", ((f"u{i}", np.ones((9, 7))) for i in range(50)))
        error = refused("accumulate-stats", "--skip-failed", ubm, "wide.ark", "out.ark")
        assert "key u0: the features have dimension 7 but the UBM has 5" in error and error.count("\n") == 1


def test_nan_and_empty_features_fail_by_name(feats, ubm):
    feats["utt03"][5, 1], feats["utt04"] = np.nan, np.zeros((0, 0))
    write_table("bad.ark", feats.items())
    error = refused("accumulate-stats", ubm, "bad.ark", "out.ark")
    assert "utt03: bad.ark: it holds NaN" in error and "utt04: bad.ark: it has no frames" in error
    assert "utt03" in refused("train-ubm", "--num-gauss", 2, "bad.ark", "out")


@pytest.mark.parametrize("can_skip", [False, True])
def test_skipping_is_advised_only_where_it_can_be_asked_for(can_skip):
    with pytest.raises(DellkError) as caught, Loop(Run(can_skip=can_skip)) as loop:
        loop.fail("utt", "it is silent")
    assert ("--skip-failed" in str(caught.value)) == can_skip


def test_a_failed_utterance_is_tracked_into_the_error_rate(vectors):
    vectors["test"]["t2-1"][0] = np.inf
    write_table("test.ark", [item for item in vectors["test"].items() if item[0] != "t3-0"])
    dellk("train-svm", "background.ark", "enroll.ark", "utt2model", "models.ark")
    command = ["score", "--trials", "trials", "models.ark", "test.ark", "scores.txt"]
    assert "t3-0: not in test.ark" in refused(*command)
    dellk(*command, "--skip-failed")
    error = refused("eval", "scores.txt", "trials")
    assert "lacks 12 of the 180 trials" in error and "skipped earlier: t3-0, t2-1" in error
    assert "missing" in dellk("eval", "--missing", "reject", "scores.txt", "trials").stdout


@pytest.mark.parametrize(
    "command", ["copy feats.scp out.scp", "train-ubm --num-gauss 64 feats.scp out.ark", "fuse s s2 out.ark"]
)
def test_a_full_disk_leaves_earlier_output_intact(feats, command):
    dellk("copy", "feats.scp", "out.scp")
    command += " --overwrite"
    for name in ("s", "s2"):
        write(name, "".join(f"m t{i} 1\n" for i in range(500)))
    dellk("train-ubm", "--num-gauss", 2, "feats.scp", "warm")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = sh(f"ulimit -f 1; dellk {command}", check=False)
    assert done.returncode == 1 and "cannot write" in done.stderr and "free space" in done.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_full_device_and_a_closed_pipe(feats):
    assert "No space left" in refused("copy", "feats.scp", "ark:/dev/full")
    assert sh("dellk copy feats.scp ark,t:- | head -c 5", check=False).stderr == ""


def test_inputs_are_never_overwritten(feats, ubm):
    assert "also an input" in refused("finish-feats", "feats.ark", "feats.scp")
    assert "also an input" in refused("accumulate-stats", ubm, "feats.scp", "./feats.ark")
    assert "also an input" in refused("accumulate-stats", ubm, "feats.scp", ubm)
    write("theirs.ark", "made by another tool")
    assert "dellk did not make" in refused("copy", "feats.scp", "theirs.scp")


def test_progress_shows_on_a_terminal_only(corpus):
    write("wav.scp", "".join(f"u{i} sleep 0.0{i}; cat {next((corpus / 'audio').rglob('*.wav'))} |\n" for i in range(3)))
    assert "/3" not in sh("dellk extract-mfcc --threads 1 wav.scp f.ark").stderr
    screen, terminal = pty.openpty()
    name = os.ttyname(terminal)
    sh(f"export TERM=xterm; stty cols 100 rows 20 <{name}; dellk extract-mfcc --threads 1 wav.scp f.ark 2>{name}")
    assert "3/3" in os.read(screen, 9999).decode(errors="replace")
