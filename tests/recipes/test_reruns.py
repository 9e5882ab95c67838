"""`dellk train` again in a finished EXP, after all that users change in between."""

import multiprocessing
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

import dellk as api
from support import ROOT, dellk, refused, scores_in, sh, write

SMALL = {"extractors": "mel_pooled", "folds": 2, "nap_rank": "4", "copies": "both", "pieces": 100}
TRAIN = ["train", *(f"--{name.replace('_', '-')}={value}" for name, value in SMALL.items())]
MINE = [*TRAIN, "--conf-dir=conf", "--noises=noises", "--nj=2"]

pytestmark = pytest.mark.xdist_group("reruns")


def add_noise(name, hertz):
    Path("noises", name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(f"noises/{name}", 0.3 * np.sin(np.arange(8000) * hertz / 1273), 8000)


@pytest.fixture(scope="module")
def folder(corpus, tmp_path_factory):
    """Its `exp` is finished, by the installed program and beside a file that shadows a standard module."""
    folder = tmp_path_factory.mktemp("reruns")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        shutil.copytree(corpus / "data", "data")
        shutil.copytree(ROOT / "conf", "conf")
        add_noise("hum.wav", 100)
        write("select.py", "raise SystemExit('imported')\n")
        sh(f"dellk {' '.join(MINE)} data exp")
    return folder


@pytest.fixture
def finished(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_a_refused_run_changes_nothing(finished):
    assert "typo" in refused(*MINE, "typo", "exp")
    assert "typo" in refused(*MINE, "typo", "new") and not os.path.exists("new")
    assert "lower --folds" in sh(f"dellk {' '.join(MINE)} --folds 50 data exp", check=False).stderr
    dellk("export", "exp", "exported")


@pytest.mark.parametrize("exp", ["a{}b", "a/{}/b", "JOBS"])
@pytest.mark.parametrize("jobs", [1, 2])
def test_an_exp_that_holds_a_placeholder_is_refused_first(corpus, exp, jobs):
    assert "EXP must not contain" in refused(*TRAIN, "--nj", jobs, corpus / "data", exp)
    assert not os.listdir()


def _train_anew():
    api.train("data", "fresh", settings=api.TrainSettings(**SMALL, conf_dir="conf", noises="noises", nj=2), threads=2)


def vectors_in(exp):
    return frozenset(path.read_bytes() for path in Path(exp).rglob("*.ark"))


def test_edited_confs_and_other_noises_give_the_scores_of_a_new_exp(finished):
    """The new EXP is trained in a pool's worker, which may have no child processes."""
    seen = {vectors_in("exp")}
    for conf, line in (("front_ends/mel.conf", "--num-ceps=12"), ("copies/both.conf", "--perturb-seed=77")):
        write(f"conf/{conf}", f"{Path('conf', conf).read_text()}\n{line}\n")
        dellk(*MINE, "--stop-stage=4", "data", "exp")
        seen.add(vectors_in("exp"))
    add_noise("more/whistle.wav", 900)
    dellk(*MINE, "data", "exp")
    assert len(seen | {vectors_in("exp")}) == 4
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply(_train_anew)
    assert vectors_in("exp") == vectors_in("fresh")
    assert Path("exp/choices.txt").read_text() == Path("fresh/choices.txt").read_text()
    assert scores_in("exp/scores/best.txt") == pytest.approx(scores_in("fresh/scores/best.txt"), abs=1e-4)


def test_scores_holds_one_runs_files_and_the_variants_show_their_settings(finished):
    def published():
        return {path: path.read_bytes() for path in [*Path("exp/scores").glob("*.txt"), Path("exp/choices.txt")]}

    write("exp/scores/mine.txt", "a b 1\n")
    first = published()
    dellk(*MINE, "--extractors=mel_eslr", "--codebooks=1", "--copies=", "data", "exp")
    assert Path("exp/scores/discrete.txt") in published().keys() - first.keys()
    dellk(*MINE, "--stage=6", "data", "exp")
    assert published() == first and not os.path.exists("exp/scores/discrete.txt.json")
    settings = Path("exp/variants.txt").read_text().partition("Settings\n")[2]
    rows = {name: set(words) for name, *words in map(str.split, settings.splitlines())}
    assert rows.pop("best:") == {"extractors=mel_pooled", "codebooks=8", "copies=both"}
    assert list(rows.values()) == 2 * [{"extractors=mel_eslr", "codebooks=1", "copies=''"}]
