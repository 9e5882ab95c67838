"""The program's help, and the options and commands that messages name."""

import ast
import re

import pytest
from click.testing import CliRunner

from dellk.commands import main
from dellk.commands.kaldi_options import named_options
from support import COMMANDS, ROOT, refused

PAPER = "extract-mfcc train-ubm accumulate-stats make-supervectors train-nap train-svm score tnorm eval"
OPTION = r"(?<![\w-])--[a-z][\w-]*"


def listed(program, width):
    text = CliRunner().invoke(program, ["--help"], terminal_width=width).stdout
    assert max(map(len, text.splitlines())) <= width
    entries = re.findall(r"^  ([a-z][\w-]*)  +(.*(?:\n   +.*)*)", text, re.MULTILINE)
    return {name: "".join(summary.split()) for name, summary in entries}


@pytest.mark.parametrize("width", [60, 80, 110])
def test_help_leads_with_the_paper_and_cuts_no_summary(width):
    summaries = listed(main.program, width)
    assert list(summaries)[:9] == PAPER.split()
    assert summaries == {
        name: "".join(command.help.split("\n\n")[0].split()) for name, command in COMMANDS.items() if name in summaries
    }
    assert "verify" in summaries and not {"read-settings", "lock-experiment", "make-manifest"} & summaries.keys()
    assert all(summary.endswith(".") and len(summary) < 90 for summary in summaries.values())


def test_every_option_that_a_message_names_exists():
    known = {name for command in COMMANDS.values() for name in named_options(command)} | {"--help"}
    for path in (ROOT / "dellk").rglob("*.py"):
        errors = (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Raise))
        if "slurm" not in path.name:  # those name the options of Slurm's commands
            assert set(re.findall(OPTION, " ".join(map(ast.unparse, errors)))) <= known, path


def test_a_mistyped_command_gets_a_suggestion():
    assert "No such command 'scroe'" in (message := refused("scroe"))
    assert "'score'" in message
