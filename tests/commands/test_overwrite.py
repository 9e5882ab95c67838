"""Nothing is lost to a forgotten or misplaced argument, and nothing is run by accident."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from dellk.commands.command import Command, command
from dellk.io.kaldi.table_writer import write_table
from dellk.io.store import ledger, old_marks
from dellk.settings.base import Settings, setting
from support import COMMANDS, ROOT, dellk, refused, scores_in, write


@pytest.fixture
def samples():
    shutil.copytree(ROOT / "tests/fixtures/v1", ".", dirs_exist_ok=True)
    for number in (1, 2, 3):
        write(f"s{number}", f"m t {number}.5\nm u 0.5\n")


@pytest.mark.parametrize(
    "words",
    [
        "fuse s1 s2 s3",
        "fuse --resume s1 s2 s3",
        "fuse llrs.txt s4 scores.txt",
        "merge s1 s4",
        "merge a.ark b.ark",
        "merge a.ark b.scp",
        "sum-ubm-accs acc acc2",
        "update-ubm ubm acc acc2",
        "train-calibration scores.txt trials utt2spk",
        "report scores.txt trials trials2",
        "extract-stats ubm wav.scp other/wav.scp",
        "enroll --min-speech 0.3 model voice.wav other.wav",
        "enroll --min-speech 0.3 model voice.wav model2",
        "enroll --min-speech 0.3 model voice.wav speaker2",
        "copy feats.ark voice.wav",
        "copy feats.ark trials",
        "copy feats.ark ark,scp:new.ark,other/wav.scp",
        "copy scores.txt trials",
        "copy scores.txt feats.ark",
        "copy ubm model",
        "copy scores.txt mine",
        "eval --output trials2 scores.txt trials",
        "eval --det photo.png --output trials2 scores.txt trials",
        "eval --det sound.png scores.txt trials",
        "eval-classes --decisions voice.wav scores.txt utt2spk",
        "extract-stats other/model.ubm ubm wav.scp {}",
        "enroll --min-speech 0.3 model voice.wav gallery",
        "train-ubm --num-gauss 2 missing.ark model",
    ],
)
def test_a_slip_loses_nothing(samples, words):
    for name in ("trials", "model"):
        shutil.copy(name, f"{name}2")
    shutil.copy("voice.wav", "other.wav"), shutil.copy("scores.txt", "s4"), shutil.copy("voice.wav", "sound.png")
    shutil.copy(ROOT / "tests/fixtures/v2/gallery", ".")
    Path("speaker2").write_bytes(Path("speaker").read_bytes() + b"\0")
    write("wav.scp", "u voice.wav\n"), write("other/wav.scp", "v other.wav\n"), write("mine.json", '{"a": 1}')
    write_table("a.ark", [("a", np.ones(2))]), write_table("b.scp", [("b", np.ones(2))]), write(".s3.stamp", "")
    dellk("accumulate-ubm", "--job", "1/2", "ubm", "feats.ark", "acc2")
    error = refused(*words.split())
    assert "--overwrite" in error or "not a speaker file" in error


def test_overwrite_replaces_anything_but_an_input(samples):
    dellk("fuse", "--overwrite", "s1", "s2", "s3"), dellk("copy", "--overwrite", "s3", "voice.wav")
    assert scores_in("voice.wav")["m", "t"] == 2
    assert "also an input" in refused("fuse", "--overwrite", "s1", "s2", "s2")


def test_running_again_works_with_other_inputs_and_options(samples):
    write_table("a.ark", [("a", np.ones(2))]), write_table("b.ark", [("b", np.arange(2, dtype="i4"))])
    dellk("accumulate-ubm", "ubm", "feats.ark", "acc2"), write("fused", "")
    for first, second in {
        "fuse s1 s2 fused": "fuse --weights 2,3 s2 s3 fused",
        "merge a.ark b.ark all.scp": "merge b.ark all.scp",
        "merge a.ark b.ark both.ark": "merge a.ark both.ark",
        "sum-ubm-accs acc sum": "sum-ubm-accs acc acc2 sum",
        "copy b.ark ark,t:integers": "copy a.ark ark,t:integers",
        "copy --format kaldi ubm own": "copy --format dellk ubm own",
        "eval --output out scores.txt trials": "eval --json --output out llrs.txt trials",
        "report scores.txt trials page": "report llrs.txt trials page",
        "format-scores --layout voxsrc scores.txt trials sent": "format-scores --layout sre18 llrs.txt trials sent",
        "fuse --resume s1 s2 mean": "fuse --resume s2 s3 mean",
    }.items():
        dellk(*first.split()), dellk(*second.split())
        dellk(*first.split())


def test_a_step_that_was_killed_as_its_output_landed_is_resumed(samples, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(ledger, "note_output", lambda path: path != "out" or 1 / 0)
        dellk("fuse", "--resume", "s1", "s2", "out")
    assert "one more input" in refused("merge", "--resume", "s1", "out")
    dellk("fuse", "--resume", "s1", "s3", "out")
    assert scores_in("out")["m", "t"] == 2.5


def test_an_output_that_0_2_0_noted_is_replaced(samples):
    note = {"command": "fuse", "content": old_marks.ends("s3"), "inputs": []}
    write(".s3.origin", json.dumps(note))
    dellk("fuse", "s1", "s2", "s3")
    assert scores_in("s3")["m", "t"] == 2


def test_few_commands_declare_no_kind_that_they_write():
    undeclared = {
        name for name, found in COMMANDS.items() if "output" in getattr(found, "hints", ()) and not found.writes
    }
    assert undeclared == {"make-lists", "hold-out", "fuse", "merge", "sum-ubm-accs", "sum-ivector-accs"}


def test_what_another_command_wrote_since_is_kept(samples):
    dellk("fuse", "s1", "s2", "out"), dellk("copy", "s3", "out")
    assert "one more input" in refused("fuse", "s1", "s2", "out")


def test_a_speaker_is_replaced_only_from_some_of_its_recordings(samples):
    sound, rate = soundfile.read("voice.wav")
    soundfile.write("other.wav", sound[::-1], rate)
    dellk("enroll", "--min-speech", 0.3, "model", "voice.wav", "ann")
    assert "other audio files" in refused("enroll", "--min-speech", 0.3, "model", "other.wav", "ann")
    dellk("enroll", "--min-speech", 0.3, "model", "voice.wav", "other.wav", "ann")


@pytest.mark.parametrize(
    "words",
    [
        "verify IN speaker voice.wav",
        "verify TABLE speaker voice.wav",
        "verify model IN voice.wav",
        "verify model speaker IN",
        "finish-feats --config IN feats.ark out.ark",
        "fuse --config pipe.conf s1 out",
        "fuse s1 IN out",
        "fuse s1 s2 OUT",
        "copy ubm OUT",
        "copy feats.ark OUT",
        "copy IN out.ark",
        "eval --output OUT scores.txt trials",
        "info IN",
    ],
)
@pytest.mark.parametrize("exists", [False, True])
def test_only_documented_pipes_reach_a_shell(samples, words, exists):
    pipes = {"IN": "touch ran |", "OUT": "| touch ran", "TABLE": "ark:; touch ran |"}
    write("pipe.conf", "--calibration=touch ran |\n")
    for name in pipes.values() if exists else ():
        write(name, "a file with an odd name")
    refused(*(pipes.get(word, word) for word in words.split()))
    assert not os.path.exists("ran")


def test_a_ubm_may_be_a_pipe_unless_a_file_has_that_name(samples):
    dellk("accumulate-stats", "cat ubm |", "feats.ark", "out.ark")
    assert "not run" in refused("accumulate-stats", write("touch ran |", "x"), "feats.ark", "out.ark")


class TestCheckOptions:
    @pytest.mark.parametrize("name", [name for name, found in COMMANDS.items() if isinstance(found, Command)])
    def test_no_command_needs_its_arguments(self, name):
        required = [param for param in COMMANDS[name].params if param.required and param.opts[0].startswith("--")]
        options = [f"{param.opts[0]}={getattr(param.type, 'choices', [8])[0]}" for param in required]
        dellk(name, "--check-options", *options)
        assert not os.listdir()

    def test_ranges_are_checked(self):
        write("c.conf", "--num-gauss=0")
        assert "--num-gauss is 0" in refused("train-ubm", "--check-options", "--conf", "c.conf")

    def test_a_task_may_have_that_word(self):
        dellk("run", "x.log", "echo", "--check-options")
        assert "\n--check-options\n" in Path("x.log").read_text()


def test_settings_may_extend_other_settings():
    class Base(Settings):
        first: int = setting(1, "")

    class Derived(Base):
        second: int = setting(2, "")

    seen = []

    @command("try", example="")
    def attempt(settings: Derived):
        seen.append(settings)

    attempt(["--first", "5"], standalone_mode=False)
    assert seen == [Derived(first=5)]
