"""The paper's recipe, scaled down: on any engine, killed at random, and after changes."""

import json
import os
import random as chance
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import ROOT, dellk, need, scores_in, sh, write

SMALL = "--num-gauss 128 --hash-size 8 --shortlist-size 48 --nap-rank 5 --gsv-num-gauss 16 --kernels 'eslr gsv'"
RECIPE = f"'{ROOT}/recipes/paper/run.sh' {SMALL}"
SYSTEMS = ["eslr", "gsv", "eslr+gsv"]

pytestmark = pytest.mark.xdist_group("recipes")


@pytest.fixture(scope="module")
def finished(corpus, tmp_path_factory):
    """A folder with `data` and the finished `my exp`, run in two jobs."""
    folder = tmp_path_factory.mktemp("paper")
    shutil.copytree(corpus / "data", folder / "data")
    printed = sh(f"{RECIPE} --nj 2 data 'my exp'", cwd=folder).stdout
    assert printed == (folder / "my exp/results.txt").read_text()
    return folder


def assert_same_scores(exp, finished):
    for system in ("eslr", "gsv"):
        expected = scores_in(finished / f"my exp/scores/{system}.txt")
        assert scores_in(f"{exp}/scores/{system}.txt") == pytest.approx(expected, abs=0.05)


def outputs(exp):
    return {
        str(path.relative_to(exp)): path.stat().st_mtime_ns
        for path in exp.rglob("*")
        if path.is_file() and "log" not in path.parts
    }


def test_the_recipe_leaves_the_table_and_the_plot(finished):
    exp = finished / "my exp"
    rows = [line.split() for line in (exp / "results.txt").read_text().splitlines()[1:4]]
    assert [row[0] for row in rows] == SYSTEMS
    assert 0 < float(rows[1][1]) < 45
    assert (exp / "det.png").stat().st_size > 10_000
    assert "--num-gauss=128" in (exp / "report.html").read_text()
    assert json.loads(dellk("info", "--json", exp / "scores/eslr+gsv.txt").stdout)["trials"] == len(
        (finished / "data/trials").read_text().splitlines()
    )


def test_twenty_kills_change_nothing(finished):
    """Each kill lands at a random moment soon after the run has done something new."""
    Path("data").symlink_to(finished / "data")
    exp, moments, done = Path("exp"), chance.Random(0), {}

    def stamps():
        return {path: path.stat().st_mtime_ns for path in exp.rglob(".*.stamp") if path.stat().st_size}

    for kill in range(20):
        recipe = subprocess.Popen(
            f"exec {RECIPE} --nj 2 data exp", shell=True, start_new_session=True, stderr=subprocess.DEVNULL
        )
        while recipe.poll() is None and len(stamps()) < 3 * kill:
            time.sleep(0.05)
        time.sleep(moments.uniform(0, 0.3))
        assert recipe.poll() is None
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
    write("run.pl", 'IFS==: read -r _ first last <<<"$2"; log=$3; shift 3\n'
          'for job in $(seq "$first" "$last"); do bash -c "${*//JOB/$job}" &>"${log//JOB/$job}" & tasks+=($!); done\n'
          'for task in "${tasks[@]}"; do wait "$task" || exit 1; done\n')  # fmt: skip
    sh(f"{RECIPE} --nj 3 --cmd 'bash run.pl --quiet' {finished}/data exp")
    assert_same_scores("exp", finished)


@pytest.fixture
def slurm():
    programs = all(
        shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") for name in ("slurmctld", "slurmd", "munged", "ip")
    )
    need(programs, "Slurm, munge and iproute2 are not installed")
    if sh("unshare -n true", check=False).returncode:
        pytest.skip("a private Slurm cluster needs the right to make a network namespace")
    return lambda script: sh(f"'{ROOT}/tests/with_slurm.sh' bash -euo pipefail {write('inside.sh', script)}")


def test_the_recipe_on_slurm(finished, slurm):
    jobs = slurm(f"""
        {RECIPE} --nj 2 --cmd 'dellk run --slurm --mem 1G --time 5 --partition main' {finished}/data exp
        scontrol --oneliner show jobs
    """).stdout
    assert "ArrayTaskId=2 JobName=features" in jobs and "MinMemoryNode=1G" in jobs and "TimeLimit=00:05:00" in jobs
    assert_same_scores("exp", finished)


def test_slurm_failures_and_interrupts(slurm):
    done = slurm("""
        dellk run --slurm JOB=1:3 'my 100%/x.JOB.log' bash -c 'echo task JOB says; [ JOB != 2 ]' || echo "status $?"
        dellk run --slurm --partition nowhere x.log true || true
        dellk run --slurm JOB=1:9 y.JOB.log sleep 100 &
        until [ -s y.1.log ]; do sleep 0.1; done
        kill -TERM $!; wait $! || true
        echo "left: [$(squeue --noheader --states=PENDING,RUNNING)]"
    """)
    assert "status 1" in done.stdout and "left: []" in done.stdout
    assert (
        "1 of 3 tasks failed: 2" in done.stderr and "task 2 says" in done.stderr and "nvalid partition" in done.stderr
    )


def test_a_change_redoes_exactly_what_depends_on_it(finished):
    exp = finished / "my exp"

    def redone(options=""):
        before = outputs(exp)
        sh(f"{RECIPE} --nj 2 {options} data 'my exp'", cwd=finished)
        return {
            name
            for name, moment in outputs(exp).items()
            if before[name] != moment and "/." not in f"/{name}" and not name.endswith((".json", "systems.txt"))
        }

    assert redone() == set()
    changed = redone("--conf " + os.path.abspath(write("my.conf", "\ufeff# mine\r\ngsv_relevance = 16  # was 4\r\n")))
    summaries = {"scores/gsv.txt", "scores/eslr+gsv.txt", "results.txt", "det.png", "report.html"}
    assert changed == summaries | {f"gsv/{path.name}" for path in (exp / "gsv").glob("[!.]*") if path.suffix != ".json"}
    trials = (finished / "data/trials").read_text()
    write(finished / "data/trials", trials.partition("\n")[2])
    changed = redone("--gsv-relevance 16")
    assert changed == summaries | {
        name for system in SYSTEMS[:2] for name in (f"{system}/raw_scores.txt", f"scores/{system}.txt")
    }
    write(finished / "data/trials", trials)
    redone()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--nap-rnk 3 d e", "no setting nap-rnk"),
        ("d", "usage"),
        ("--nj 0 d e", "--nj"),
        ("d JOBS", "JOB"),
        ("d e", "not a folder"),
    ],
)
def test_mistaken_arguments(arguments, message):
    done = sh(f"{RECIPE} {arguments}", check=False)
    assert done.returncode and message in done.stderr
