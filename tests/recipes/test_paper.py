"""The paper's recipe, scaled down: on any layout and engine, killed at random, and after changes."""

import json
import os
import random as chance
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from bsd_tools import bsd_environment
from slurm_support import on_slurm
from support import ROOT, assert_export_reproduces, dellk, eer_of, need, refused, scores_in, sh, shared, write

SMALL = "--num-gauss 256 --hash-size 8 --shortlist-size 96 --nap-rank 5 --gsv-num-gauss 32 --kernels 'eslr gsv'"
RECIPE = f"'{ROOT}/recipes/paper/run.sh' {SMALL}"
SYSTEMS = ["eslr", "gsv", "eslr+gsv"]

pytestmark = pytest.mark.xdist_group("recipes")


@pytest.fixture(scope="module")
def finished(corpus, tmp_path_factory):
    """A folder with `data` and the finished `my exp`, run in two jobs with the tools that macOS has."""
    folder = tmp_path_factory.mktemp("paper")
    shutil.copytree(corpus / "data", folder / "data")
    done = sh(f"{RECIPE} --nj 2 data 'my exp'", cwd=folder, env=bsd_environment(folder))
    assert "not found" not in done.stderr and "illegal option" not in done.stderr
    assert done.stdout == (folder / "my exp/results.txt").read_text()
    return folder


def assert_same_scores(exp, finished):
    expected = scores_in(finished / "my exp/scores/gsv.txt")
    assert scores_in(f"{exp}/scores/gsv.txt") == pytest.approx(expected, abs=0.05)


def results(path):
    return [line.split()[0] for line in Path(path).read_text().partition("\n\n")[0].splitlines()[1:]]


def test_the_recipe_leaves_the_table_and_the_plot(finished):
    exp = finished / "my exp"
    assert results(exp / "results.txt") == SYSTEMS
    assert (exp / "det.png").stat().st_size > 10_000
    assert "--num-gauss=256" in (exp / "report.html").read_text()
    trials = json.loads(dellk("info", "--json", exp / "scores/eslr+gsv.txt").stdout)["trials"]
    assert trials == len((finished / "data/trials").read_text().splitlines())


def test_an_export_gives_the_recipes_scores_even_after_a_move(finished):
    shutil.copytree(finished / "my exp", "moved")
    assert_export_reproduces("moved", "moved/scores/eslr+gsv.txt", finished / "data")


def test_a_calibration_must_be_of_the_exported_systems_in_their_order(finished):
    exp, trials = finished / "my exp", finished / "data/trials"
    eslr, gsv, fused = (exp / f"scores/{name}.txt" for name in SYSTEMS)
    write("foreign.txt", fused.read_text())
    for scores, message in (
        ([gsv, eslr], "do not belong"),
        ([gsv], "calibrates 1"),
        (["foreign.txt"], "without a record"),
    ):
        dellk("train-calibration", "--overwrite", *scores, trials, "calibration")
        assert message in refused("export", "--calibration", "calibration", exp, "model")
    for scores in ([eslr, gsv], [fused]):
        dellk("train-calibration", "--overwrite", *scores, trials, "calibration")
        dellk("fuse", "--overwrite", "--calibration", "calibration", *scores, "llrs.txt")
        assert_export_reproduces(exp, "llrs.txt", finished / "data", "--calibration", "calibration")
    assert "do not belong" in refused("fuse", "--calibration", "calibration", gsv, "other.txt")


def test_kills_change_nothing(finished):
    """Each kill lands at a random moment soon after the run has done something new."""
    Path("data").symlink_to(finished / "data")
    exp, moments, done = Path("exp"), chance.Random(0), {}

    def stamps():
        return {path: path.stat().st_mtime_ns for path in exp.rglob(".*.stamp") if b"request" in path.read_bytes()}

    for kill in range(6):
        recipe = subprocess.Popen(
            f"exec {RECIPE} --nj 2 data exp", shell=True, start_new_session=True, stderr=subprocess.DEVNULL
        )
        while recipe.poll() is None and len(stamps()) < 5 * kill:
            time.sleep(0.05)
        time.sleep(moments.uniform(0, 0.3))
        assert recipe.poll() is None
        if kill == 1:
            recipe.send_signal(signal.SIGSTOP)
            assert "another run is working in exp" in sh(f"{RECIPE} data exp", check=False).stderr
        for entry in Path("/proc").glob("[0-9]*"):  # tasks have process groups of their own, so go by session
            try:
                if os.getsid(int(entry.name)) == recipe.pid:
                    os.kill(int(entry.name), signal.SIGKILL)
            except ProcessLookupError:
                pass
        recipe.wait()
        assert done.items() <= (done := stamps()).items()  # nothing finished is done again
    sh(f"{RECIPE} --nj 2 data exp")
    for system in SYSTEMS:
        assert (exp / f"scores/{system}.txt").read_bytes() == (finished / f"my exp/scores/{system}.txt").read_bytes()
    assert not list(exp.rglob("*.partial"))


def test_a_sites_own_launcher(finished):
    """Like run.pl, it substitutes JOB in the text of the command and hands that to bash."""
    write(
        "run.pl",
        'IFS==: read -r _ first last <<<"$2"; log=$3; shift 3\n'
        'for job in $(seq "$first" "$last"); do bash -c "${*//JOB/$job}" &>"${log//JOB/$job}" & tasks+=($!); done\n'
        'for task in "${tasks[@]}"; do wait "$task" || exit 1; done\n',
    )
    Path("JOB $(touch x)").symlink_to(finished / "data")
    sh(f"{RECIPE} --kernels gsv --nj 3 --cmd 'bash run.pl --quiet' 'JOB $(touch x)' exp")
    assert_same_scores("exp", finished)
    assert not Path("x").exists()


def test_the_recipe_on_slurm(finished):
    launcher = "dellk run --slurm --mem 1G --time 5 --partition main"
    jobs = on_slurm(
        f"{RECIPE} --kernels gsv --nj 2 --cmd '{launcher}' '{finished}/data' exp; scontrol -o show jobs"
    ).stdout
    assert "ArrayTaskId=2 JobName=features" in jobs and "MinMemoryNode=1G" in jobs and "TimeLimit=00:05:00" in jobs
    assert_same_scores("exp", finished)


def test_variants_share_earlier_stages_and_land_in_one_table(finished):
    exp = finished / "my exp"

    def written():
        files = (path for path in exp.rglob("*") if path.is_file() and "log" not in path.parts)
        return {path: path.stat().st_mtime_ns for path in files if path.suffix != ".json" and path.name[0] != "."}

    def redone(options=""):
        before = written()
        sh(f"{RECIPE} --nj 2 {options} data 'my exp'", cwd=finished)
        return {str(path.relative_to(exp)) for path, moment in written().items() if before.get(path) != moment}

    first = (exp / "scores/gsv.txt").read_text()
    assert redone() == set()
    conf = os.path.abspath(write("my.conf", "\ufeff# mine\r\n--nap-rank = 0  # was 5\r\nkernels='gsv rank'\r\n"))
    changed = redone(f"--conf '{conf}' --nap-rank 0 --kernels 'gsv rank' --norm none")
    assert not any("split" in name or "ubm." in name or name.endswith("gsv/all.ark") for name in changed)
    assert not any(name.endswith(("/nap", "cohort_models.ark")) for name in changed)
    assert results(exp / "results.txt") == ["gsv", "rank"] == sorted(path.stem for path in exp.glob("scores/*.txt"))
    assert "gsv+nap_rank=0+norm=none: nap_rank=0 norm=none\n" in (exp / "variants.txt").read_text()
    assert_export_reproduces(exp, exp / "scores/rank.txt", finished / "data")
    redone("--norm zt --norm-top 10 --gsv-num-gauss 8")
    assert_export_reproduces(exp, exp / "scores/eslr+gsv.txt", finished / "data")
    later = ["gsv+nap_rank=0+norm=none", "rank+nap_rank=0+norm=none", "gsv+gsv_num_gauss=8+norm=zt+norm_top=10"]
    later += ["eslr+norm=zt+norm_top=10", "eslr+gsv+norm=zt+norm_top=10+gsv_num_gauss=8"]
    assert sorted(results(exp / "variants.txt")) == sorted(SYSTEMS + later)
    assert not list(exp.rglob("*.txt.txt"))
    assert not any(name.startswith("features") for name in redone())
    assert (exp / "scores/gsv.txt").read_text() == first


def test_train_test_and_a_pair_list_with_features_in_place_of_audio(corpus):
    """The ids of the two parts collide, as those of two corpora may."""
    for part in ("train", "test"):
        lines = [line.split() for line in (corpus / f"data/{part}/wav.scp").read_text().splitlines()]
        speakers = {f"utt{i}": key.split("-")[0] for i, (key, _) in enumerate(lines)}
        write(f"{part}.scp", "".join(f"utt{i} {path}\n" for i, (_, path) in enumerate(lines)))
        write(f"data/{part}/utt2spk", "".join(f"{key} {speaker}\n" for key, speaker in speakers.items()))
        dellk("extract-mfcc", "--kaldi", "--sample-frequency", 8000, f"{part}.scp", f"data/{part}/feats.scp")
    pairs = [(a, b) for a in speakers for b in speakers if a < b]
    write("data/trials", "".join(f"{int(speakers[a] == speakers[b])} {a} {b}\n" for a, b in pairs))
    sh(f"{RECIPE} --kernels gsv data exp")
    assert list(scores_in("exp/scores/gsv.txt")) == pairs
    assert eer_of("exp/scores/gsv.txt", "data/trials") < 24
    assert "does not say how to make its features" in refused("export", "exp", "model")


def test_real_speech(monkeypatch, tmp_path):
    """Every other training utterance of a corpus in the usual layout."""
    data = shared("ocean16k") / "data"
    for name in ("wav.scp", "utt2spk"):
        write(f"data/train/{name}", "".join((data / "train" / name).read_text().splitlines(True)[::2]))
    for name in ("test", "trials"):
        Path("data", name).symlink_to(data / name)
    monkeypatch.chdir(ROOT)
    options = "--mfcc-opts '--sample-frequency 16000 --num-ceps 20 --rasta-pole 0 --cmvn none --delta-order 1'"
    sh(f"{RECIPE} {options} --num-gauss 1024 --hash-size 32 --shortlist-size 256 '{tmp_path}/data' '{tmp_path}/exp'")
    found = [eer_of(tmp_path / f"exp/scores/{name}.txt", data / "trials") for name in SYSTEMS]
    assert found[0] < 17.5 and found[1] < 11.6 and found[2] < 12.4, found


def test_a_copy_of_the_paper_recipe_of_0_2_0_gives_the_same_scores(finished):
    archived = sh(f"git -C '{ROOT}' archive dc3c371 recipes conf | tar -x", check=False)
    need(not archived.returncode, "the repository's history is not here")
    Path("data").symlink_to(finished / "data")
    sh(f"recipes/paper/run.sh {SMALL} --nj 2 data exp", env=bsd_environment("."))
    for system in SYSTEMS:
        assert scores_in(f"exp/scores/{system}.txt") == scores_in(finished / f"my exp/scores/{system}.txt")
    assert_export_reproduces("exp", "exp/scores/eslr+gsv.txt", "data")


def test_a_refused_run_changes_nothing(finished):
    def times():
        return {path: path.stat().st_mtime_ns for path in finished.rglob("*")}

    before = times()
    for recipe in ("paper", "baselines", "best", "language_id"):
        for exp in ("'my exp'", "new"):
            assert sh(f"'{ROOT}/recipes/{recipe}/run.sh' typo {exp}", check=False, cwd=finished).returncode
    assert times() == before


def test_another_recipe_keeps_out_of_an_experiment(finished):
    done = sh(f"'{ROOT}/recipes/baselines/run.sh' data 'my exp'", check=False, cwd=finished)
    assert done.returncode and "belongs to the recipe paper" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--nap-rnk 3 d e", "no setting nap-rnk"),
        ("d", "usage"),
        ("--nj 0 d e", "--nj"),
        ("d JOBS", "JOB"),
        ("d 'a/{}'", "must not contain {}"),
        ("--ubm-passes 'nj[$(touch x)0]' d e", "give a whole number"),
        ("--nap-rank 20000 d e", "--rank is 20000"),
        ("--mfcc-opts '--num-ceps 99' d e", "--num-ceps 99"),
        ("--kernels 'eslr svm' d e", "no kernel svm"),
        ("--norm q d e", "norm is q"),
        ("--cmd utils/run.pl d 'my exp'", "through a shell"),
    ],
)
def test_mistaken_arguments_are_refused_before_any_work(arguments, message):
    done = sh(f"{RECIPE} {arguments}", check=False)
    assert done.returncode and message in done.stderr
    assert not os.listdir()


def test_an_old_bash_is_refused_first():
    """BASH_VERSINFO cannot be set, so a copy reads another variable."""
    write("recipes/common.sh", (ROOT / "recipes/common.sh").read_text().replace("BASH_VERSINFO", "old"))
    assert "need bash 4.4" in sh("old=(4 3); source recipes/common.sh", check=False).stderr
