import re
from pathlib import Path

import numpy as np
import pytest

from dellk import __version__
from support import ROOT, sh, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))


# What each page's examples take for granted, made from what the tutorial leaves in $work.
PEOPLE = """
    take=$work/people/synthetic000/take
    cp ${take}0.wav monday.wav; cp ${take}1.wav friday.flac; cp ${take}3.wav today.wav
    mkdir exp calls; cp today.wav calls
    ln -s $work/exp/best exp/best; ln -s $work/people $work/lobby .; ln -s lobby front_desk
"""
VECTORS = "ln -s $work/data .; for part in train enroll test; do dellk copy $work/$part.ark $part.scp; done"
SETTINGS = {
    "README.md": PEOPLE,
    "docs/decisions.md": PEOPLE,
    "docs/report.md": "ln -s $work/data .; ln -s $work/exp/paper exp",
    "docs/baselines.md": """
        ln -s $work/data $work/feats/{enroll,test}.scp .
        for path in $work/lobby/*/*.wav; do echo "${path#*lobby/} $path"; done >wav.scp
        dellk extract-mfcc wav.scp train.scp
    """,
    "docs/backends.md": f"""{VECTORS}; cp $work/data/trials pairs; rm data; cp -r $work/data .; mv pairs data
        ln -s test.projected.scp unlabelled.projected.scp
    """,
    "docs/scores.md": f"""{VECTORS}; cp data/trials .
        dellk train-projection --pca-dim 20 train.scp data/train/utt2spk pca
        dellk transform pca train.scp cohort.scp; dellk transform pca test.scp x.scp
        dellk train-plda cohort.scp data/train/utt2spk plda
    """,
}


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """The folder that it leaves, and what it printed."""
    folder = tmp_path_factory.mktemp("tutorial")
    return folder / "work", sh(blocks("docs/tutorial.md", "sh"), cwd=folder).stdout


@pytest.mark.xdist_group("tutorial")
@pytest.mark.parametrize("page", SETTINGS)
def test_a_pages_commands_run(tutorial, page):
    commands = blocks(page, "sh")
    if page == "README.md":  # CI runs its first commands itself, and the tutorial its recipes
        commands = commands[commands.index("dellk export") :]
    printed = sh(f"work={tutorial[0]}\n{SETTINGS[page]}\n{commands}").stdout
    assert "dellk verify" not in commands or re.search(r"^[\d.]+ accept$", printed, re.MULTILINE)


@pytest.mark.xdist_group("tutorial")
def test_the_tutorial_and_the_api_page_run(tutorial):
    Path("work").symlink_to(tutorial[0])
    printed = tutorial[1]
    rows = Path("work/exp/paper/results.txt").read_text().splitlines()[1:7]
    assert [row.split()[0] for row in rows] == ["el", "elr", "eslr", "rank", "gsv", "eslr+gsv"]
    assert "Paired against eslr" in printed
    assert re.findall(r"^-?[\d.]+ ([a-z]+)$", printed, re.MULTILINE) == ["accept", "reject", "undecided"]
    found = [line.split("\t") for line in printed.splitlines() if line.startswith("people/")]
    assert [fields[2] if fields[1] == "accept" else fields[1] for fields in found] == ["Ann", "Ben", "none"]
    assert scores_agree("work/scores.txt", "work/exp/paper/scores/eslr.txt")
    printed = sh(f"cd work; python {Path(write('page.py', blocks('docs/api.md', 'python'))).resolve()}").stdout
    assert float(re.search(r"'eer': ([\d.]+)", printed)[1]) < 12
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
