"""The program's help, and the options and commands that messages name."""

import ast
import importlib
import re

import click
import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from call_graph import definitions, reachable
from dellk.cli import deploy, main
from dellk.cli.kaldi_options import named_options
from dellk.errors import offering, suggest
from support import refused

COMMANDS = main.program.commands
PAPER = "extract-mfcc train-ubm accumulate-stats make-supervectors train-nap train-svm score tnorm eval"
OPTION = r"(?<![\w-])--[a-z][\w-]*"
# Where an option is named, but not as advice to a command that lacks it.
NOT_ADVICE = {
    ("dellk.frontend.features", "FrontEnd.__init__"): "a stored front end has passed this check",
    ("dellk.frontend.mfcc", "Mfcc.__init__"): "a stored front end has passed this check",
    ("dellk.scoring.normalise", "Normaliser.__init__"): "only --zt leads here",
    ("dellk.gmm.fit", "require_fit"): "it describes Kaldi's options",
    ("dellk.gmm.fit", "_misfit"): "it describes how the features were made",
    ("dellk.io.lists.corpora", "_compiled"): "only --pattern leads here",
    ("dellk.io.lists.corpora", "_by_pattern"): "only --pattern leads here",
    ("dellk.io.store.gallery", "Gallery._enroll"): "only enroll leads here",
    ("dellk.steps.recipe_settings", "read_settings"): "it is the usage of a recipe",
}


def listed(program, width):
    text = CliRunner().invoke(program, ["--help"], terminal_width=width).stdout
    assert max(map(len, text.splitlines())) <= width
    entries = re.findall(r"^  ([a-z][\w-]*)  +(.*(?:\n   +.*)*)", text, re.MULTILINE)
    return {name: "".join(summary.split()) for name, summary in entries}


@pytest.mark.parametrize("width", [60, 80, 110])
def test_help_leads_with_the_paper_and_cuts_no_summary(width):
    summaries = listed(main.program, width)
    assert list(summaries)[:9] == PAPER.split()
    assert summaries == {name: "".join(one.help.split("\n\n")[0].split()) for name, one in COMMANDS.items()}
    assert all(summary.endswith(".") and len(summary) < 90 for summary in summaries.values())


def test_a_new_command_gets_a_section(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(deploy, "COMMANDS", [*deploy.COMMANDS, click.Command("novel", help="New (cf. old).")])
        fresh = importlib.util.module_from_spec(main.__spec__)
        main.__spec__.loader.exec_module(fresh)
    assert listed(fresh.program, 80)["novel"] == "New(cf.old)."


def messages(node):
    """Its strings, less docstrings, the help of options, and the advice that `suggest` checks as it runs."""
    skipped = {one.value for one in ast.walk(node) if isinstance(one, ast.Expr)}
    for call in (one for one in ast.walk(node) if isinstance(one, ast.Call)):
        if getattr(call.func, "id", "") == "suggest":
            skipped.update(ast.walk(call.args[0]))
        if getattr(call.func, "id", "") == "setting":
            skipped.update(call.args)
    constants = (one for one in ast.walk(node) if isinstance(one, ast.Constant) and one not in skipped)
    return [one.value for one in constants if isinstance(one.value, str) and " " in one.value]


def misplaced(text, callers):
    """An option must be of a command that its clause names before it, or else of every command that can say it."""
    for clause in re.split(r"[;()]", text):
        for option in re.finditer(OPTION, clause):
            named = [word for word in re.findall(r"[\w-]+", clause[: option.start()]) if word in COMMANDS]
            lacking = [name for name in callers if option[0] not in named_options(COMMANDS[name])]
            if lacking and not any(option[0] in named_options(COMMANDS[name]) for name in named):
                yield f"{option[0]} from {', '.join(lacking)}"


def test_a_message_suggests_only_what_its_command_can_do():
    """To mend one, name the command that has the option, or put the advice in `errors.suggest`."""
    reached, problems = {name: reachable(one.callback) for name, one in COMMANDS.items()}, []
    assert ("dellk.io.audio.recording", "Recording.stretch") in reached["verify"] - reached["tnorm"]
    assert list(misplaced("no good; pass --skip-failed (or eval --det)", ["score", "eval"])) == [
        "--skip-failed from eval"
    ]
    for place, (node, _) in definitions().items():
        # The command line and settings speak of their own options, and the runner of Slurm's.
        if place not in NOT_ADVICE and not place[0].startswith(("dellk.cli", "dellk.settings", "dellk.runner.slurm_")):
            callers = [name for name in COMMANDS if place in reached[name]]
            problems += [(*place, found) for text in messages(node) for found in misplaced(text, callers)]
    assert not problems, "\n".join(map(str, problems))


def test_suggested_options_exist():
    known = {name for one in COMMANDS.values() for name in named_options(one)}
    calls = (one for node, _ in definitions().values() for one in ast.walk(node) if isinstance(one, ast.Call))
    advice = " ".join(ast.unparse(call.args[0]) for call in calls if getattr(call.func, "id", "") == "suggest")
    assert {"--skip-failed"} < set(re.findall(OPTION, advice)) <= known


def test_advice_follows_the_command():
    with offering({"--one", "--two"}):
        assert [suggest(text, "no") for text in ("--one or --two", "--one or --two-more")] == ["--one or --two", "no"]
    soundfile.write("stereo.wav", np.random.default_rng(0).uniform(-0.5, 0.5, (16000, 2)), 8000)
    with open("wav.scp", "w") as file:
        file.write("one stereo.wav\n")
    message = refused("extract-mfcc", "wav.scp", "feats.ark")
    assert "--channel" in message and "--skip-failed" in message
