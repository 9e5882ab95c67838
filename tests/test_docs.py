import re
from pathlib import Path

import numpy as np
import pytest

from dellk import __version__
from support import ROOT, sh, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))


def test_the_tutorial_and_the_api_page_run():
    printed = sh(blocks("docs/tutorial.md", "sh")).stdout
    rows = Path("work/exp/paper/results.txt").read_text().splitlines()[1:7]
    assert [row.split()[0] for row in rows] == ["el", "elr", "eslr", "rank", "gsv", "eslr+gsv"]
    assert "Paired against eslr" in printed
    assert re.findall(r"^-?[\d.]+ ([a-z]+)$", printed, re.MULTILINE) == ["accept", "reject", "undecided"]
    found = [line.split("\t") for line in printed.splitlines() if line.startswith("people/")]
    assert [fields[2] if fields[1] == "accept" else fields[1] for fields in found] == ["Ann", "Ben", "none"]
    assert scores_agree("work/scores.txt", "work/exp/paper/scores/eslr.txt")
    printed = sh(f"cd work; python ../{write('page.py', blocks('docs/api.md', 'python'))}").stdout
    assert float(re.search(r"'eer': ([\d.]+)", printed)[1]) < 45
    assert "verdict: accept" in printed and "found: Ann accept" in printed


def scores_agree(one, other):
    return np.corrcoef(np.loadtxt(one, usecols=2), np.loadtxt(other, usecols=2))[0, 1] > 0.9


def test_the_command_page_is_current():
    assert sh(f"python '{ROOT}/docs/make_commands.py'").stdout == (ROOT / "docs/commands.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_method_page_names_real_functions():
    for path, names in re.findall(r"`(\w+/\w+\.py)`: (.*?) \|", (ROOT / "docs/method.md").read_text()):
        for name in re.findall(r"(\w+)`", names):
            assert re.search(rf"(def|class) {name}\b", Path(ROOT, "dellk", path).read_text())


def test_version_and_completion():
    assert sh("dellk --version").stdout == f"dellk, version {__version__}\n"
    assert (
        "--num-gauss"
        in sh("_DELLK_COMPLETE=bash_complete COMP_WORDS='dellk train-ubm --num' COMP_CWORD=2 dellk").stdout
    )
