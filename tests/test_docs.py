import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import dellk
from dellk import __version__
from support import ROOT, need, sh, toy_network, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(text, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE))


def page(name):
    return (ROOT / name).read_text()


def released(name):
    shown = sh(f"git -C {shlex.quote(str(ROOT))} show dc3c371:{name}", check=False)
    need(not shown.returncode, "the repository's history is not here")
    return shown.stdout


# What each page's examples take for granted, made from what the tutorial leaves in $work.
DATA = 'cp -r "$work"/{data,recipes,conf} .; ln -s "$work"/{recordings,people,lobby} .\n'
VECTORS = 'for part in train enroll test; do dellk copy "$work/$part.ark" $part.scp; done\n'
SET_UP = {
    "decisions.md": """
        take=$work/people/synthetic000/take
        cp "${take}0.wav" monday.wav; cp "${take}1.wav" friday.flac; cp "${take}3.wav" today.wav
        mkdir exp calls; cp today.wav calls; ln -s "$work/exp/best" exp/best; ln -s lobby front_desk
    """,
    "backends.md": f"""{VECTORS}ln -s "$work/feats" .; cp data/trials data/pairs
        ln -s test.projected.scp unlabelled.projected.scp
    """,
    "scores.md": """ln -s "$work"/{exp,raw.txt,cohort.txt,{models,cohort_models,train,enroll,test}.ark} .
        mkdir dev; cp data/trials dev; cp exp/paper/scores/eslr.txt cosine.txt; cp exp/paper/scores/gsv.txt plda.txt
        cp cosine.txt plda.txt dev
    """,
    "kaldi.md": """echo --sample-frequency=8000 >conf/mfcc.conf; echo --vad-energy-threshold=5.5 >conf/vad.conf
        compute-mfcc-feats --config=conf/mfcc.conf scp:data/test/wav.scp ark,scp:raw.ark,data/test/feats.scp
        compute-vad --config=conf/vad.conf ark:raw.ark ark,scp:vad.ark,data/test/vad.scp
        add-deltas --delta-window=3 ark:raw.ark ark:- | apply-cmvn-sliding --center=true --cmn-window=300 ark:- ark:- |
            select-voiced-frames ark:- ark:vad.ark ark:voiced.ark
        gmm-global-init-from-feats --num-gauss=8 --num-iters=4 ark:voiced.ark final.dubm
    """,
    "recipes.md": 'dellk merge "$work"/{train,test}.ark xvectors.scp',
}


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """The folder that it leaves, and what it printed."""
    folder = tmp_path_factory.mktemp("tutorial")
    return folder / "work", sh(blocks(page("docs/tutorial.md"), "sh"), cwd=folder).stdout


@pytest.mark.xdist_group("tutorial")
@pytest.mark.parametrize(
    "name", [path.name for path in PAGES[1:] if blocks(path.read_text(), "sh") and path.name != "tutorial.md"]
)
def test_a_pages_commands_run(tutorial, name):
    """.ci/package.sh runs those of the README."""
    need(name != "kaldi.md" or shutil.which("compute-vad"), "Kaldi is not installed")
    commands = blocks(page(f"docs/{name}"), "sh")
    printed = sh(f"work={shlex.quote(str(tutorial[0]))}\n{DATA}{SET_UP.get(name, '')}\n{commands}").stdout
    assert "dellk verify" not in commands or re.search(r"^[\d.]+ accept$", printed, re.MULTILINE)


@pytest.mark.xdist_group("tutorial")
def test_the_tutorial_gives_what_it_says(tutorial):
    Path("work").symlink_to(tutorial[0])
    printed = tutorial[1]
    rows = Path("work/exp/paper/results.txt").read_text().splitlines()[1:7]
    assert [row.split()[0] for row in rows] == ["el", "elr", "eslr", "rank", "gsv", "eslr+gsv"]
    assert "Paired against eslr" in printed
    assert re.findall(r"^-?[\d.]+ ([a-z]+)$", printed, re.MULTILINE) == ["accept", "reject", "undecided"]
    found = [line.split("\t") for line in printed.splitlines() if line.startswith("people/")]
    assert [fields[2] if fields[1] == "accept" else fields[1] for fields in found] == ["Ann", "Ben", "none"]
    assert scores_agree("work/scores.txt", "work/exp/paper/scores/eslr.txt")


def test_the_released_tutorial_has_the_same_commands():
    assert blocks(released("docs/tutorial.md"), "sh") == blocks(page("docs/tutorial.md"), "sh")


@pytest.mark.xdist_group("tutorial")
@pytest.mark.parametrize("version", [page, released])
def test_the_api_page_runs(tutorial, version):
    for name in ("data", "recordings", "lobby", "people", "voices.dellk"):
        Path(name).symlink_to(tutorial[0] / name)
    toy_network("campplus.onnx")
    printed = sh(f"python {write('page.py', blocks(version('docs/api.md'), 'python'))}").stdout
    assert float(re.findall(r"'eer': ([\d.]+)", printed)[-1]) < 12
    assert "verdict: accept" in printed and "found: Ann accept" in printed and "the same speaker" not in printed


def test_dir_lists_the_api():
    assert {"train", "import_network", "read_data", "plot_det", "Verifier"} < set(dir(dellk))
    assert all(callable(getattr(dellk, name)) for name in dir(dellk))


def scores_agree(one, other):
    return np.corrcoef(np.loadtxt(one, usecols=2), np.loadtxt(other, usecols=2))[0, 1] > 0.9


def test_the_command_page_is_current():
    assert sh(f"python '{ROOT}/docs/make_commands.py'").stdout == (ROOT / "docs/commands.md").read_text()


@pytest.mark.parametrize("linking", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(linking):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", linking.read_text()):
        target = linking.parent / (path or linking.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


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
