"""dellk run --slurm, against mock Slurm programs and a real private cluster."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from bsd_tools import bsd_environment
from dellk.commands.main import program
from dellk.launch import slurm
from slurm_support import on_slurm
from support import dellk, write

RUN_TASKS = "for i in 1 2; do SLURM_ARRAY_TASK_ID=$i bash script; done >/dev/null 2>&1"
ARRAY = ["JOB=1:2", "log/x.JOB.log"]


@pytest.fixture
def site(monkeypatch):
    """Mock programs, which are all that is on the PATH but for basic tools. Each notes how it was called."""
    patience = slurm.Patience((0.01, 0.02), (0.05, 0.1), lag=3, first_answer=0.3, outage=1.5)
    monkeypatch.setattr(slurm, "PATIENCE", patience)
    Path("bin").mkdir()
    for tool in "bash cat date uname mkdir sleep mv cp seq touch ls rm head".split():
        Path("bin", tool).symlink_to(shutil.which(tool))
    shutil.copy(Path(bsd_environment(".")["PATH"], "wc"), "bin")
    monkeypatch.setenv("PATH", os.path.abspath("bin"))

    def install(sbatch=f"{RUN_TASKS}; echo 77", squeue="true", scancel="true"):
        for name, body in {"sbatch": f"cat >script; {sbatch}", "squeue": squeue, "scancel": scancel}.items():
            if body:
                os.chmod(write(f"bin/{name}", f'#!{shutil.which("bash")}\necho "$*" >>{name}.calls\n{body}\n'), 0o755)

    return install


def calls(name):
    return Path(f"{name}.calls").read_text().splitlines() if Path(f"{name}.calls").exists() else []


def later(seconds, script=RUN_TASKS):
    return f"(sleep {seconds}; {script}; touch ended) >/dev/null 2>&1 </dev/null &"


def failure(*words):
    result = CliRunner().invoke(program, ["run", *words], catch_exceptions=False)
    assert result.exit_code == 1
    return result.stderr


@pytest.mark.parametrize(
    ("given", "passed"),
    [
        ("--account lab --qos=high", "--account=lab --qos=high"),
        ("--gpu 2", "--gres=gpu:2"),
        ("--exclusive --mem 4G --nice", "--exclusive --nice"),
        ("-A lab -pcpu -O", "-Alab -pcpu -O"),
        ("--comment a=b --option-of-a-later-slurm", "--comment=a=b --option-of-a-later-slurm"),
        ("--config site.conf", "--constraint=avx2"),
    ],
)
def test_any_sbatch_option_passes(site, given, passed):
    site(), write("site.conf", "--sbatch=--constraint=avx2\n")
    dellk("run", "--slurm", *given.split(), *ARRAY, "echo", "--qos", "JOB")
    assert passed in calls("sbatch")[0]
    assert "\n--qos 2\n" in Path("log/x.2.log").read_text()
    assert sorted(os.listdir("log")) == ["x.1.log", "x.2.log"] and not calls("scancel")


def test_options_that_cannot_work_are_refused_first(site):
    site()
    assert "add --slurm" in failure("--slrum", *ARRAY, "true")
    assert "leave it out" in failure("--slurm", "--array=1-9", *ARRAY, "true")
    os.unlink("bin/squeue")
    assert "squeue is not on the PATH" in failure("--slurm", *ARRAY, "true")
    assert not calls("sbatch")


@pytest.mark.parametrize(
    "answer", ["Welcome! 2 days left\\n77;far\\nBilled 12 SU", "Submitted batch job 77 on cluster far"]
)
def test_banners_clusters_and_variables(site, monkeypatch, answer):
    monkeypatch.setenv("SQUEUE_PARTITION", "other")
    queue = '[[ $SQUEUE_PARTITION || $* != *--clusters=far*--jobs=77 ]] && touch lost; echo "CLUSTER: far"'
    site(f"{later(0.4)} echo -e '{answer}'", f"{queue}; [ -e ended ] || echo '77_[1-2] PENDING Priority'")
    dellk("run", "--slurm", *ARRAY, "true")
    assert calls("squeue") and not Path("lost").exists()


def test_an_answer_without_a_job_id(site):
    site("echo Maintenance today")
    assert "no job id, but 'Maintenance today" in failure("--slurm", *ARRAY, "true")


def test_the_log_does_not_decide(site):
    site(f"{RUN_TASKS}; seq 40 >>log/x.1.log; seq 40 >>log/x.2.log; echo 77")
    error = failure("--slurm", *ARRAY, "bash", "-c", "echo '# Ended (code 0)'; echo said JOB; [ JOB = 1 ]")
    assert "1 of 2 tasks failed: 2" in error and "\nsaid 2" in error


def test_files_that_show_late_and_in_part(site):
    hide = "cp -r log real; for f in log/.status.*/* log/*.log; do head -c 1 real/${f#log/} >$f; done"
    show = "cp -r real/.status.* log; sleep 0.3; touch shown; cp real/*.log log"
    site(f"{RUN_TASKS}; {hide}; {later(0.5, show)} echo 77", "echo 'Invalid job id specified' >&2; exit 1")
    dellk("run", "--slurm", *ARRAY, "true")
    assert Path("shown").exists()


def test_a_busy_controller_does_not_end_the_work(site):
    site(f"{later(0.8)} echo 77", "[ -e asked ] && exit 1; touch asked; echo 77_1 RUNNING None")
    dellk("run", "--slurm", *ARRAY, "true")
    assert not calls("scancel")


def test_a_requeued_task_may_still_succeed(site):
    site(f"{RUN_TASKS}; {later(0.3, f'touch again; {RUN_TASKS}')} echo 77", "echo 77_1 PENDING BeginTime")
    dellk("run", "--slurm", *ARRAY, "bash", "-c", "[ -e again ] || exit 143")
    assert Path("again").exists()


@pytest.mark.parametrize(
    ("squeue", "message"),
    [
        ("echo Unable to contact >&2; exit 1", "squeue failed: Unable to contact"),
        ("[ -e asked ] && exit 1; touch asked; echo 77_1 PENDING Priority", "Job 77 is left in the queue"),
        ("true", "it left no exit status"),
    ],
)
def test_a_job_that_cannot_be_followed_is_reported_and_left_alone(site, squeue, message):
    site("echo 77", squeue)
    assert message in failure("--slurm", *ARRAY, "true")
    assert not calls("scancel")


def test_only_a_job_that_slurm_says_will_never_start_is_cancelled(site):
    site("echo '77;far'", "echo '77_[1-2] PENDING DependencyNeverSatisfied'")
    assert "DependencyNeverSatisfied" in failure("--slurm", *ARRAY, "true")
    assert calls("scancel") == ["--clusters=far 77"]


def test_a_killed_task_is_explained(site):
    site("SLURM_ARRAY_TASK_ID=1 bash script; echo 77", "echo 77_1 COMPLETED None; echo 77_2 TIMEOUT TimeLimit")
    assert "failed: 2\n--- task 2: log/x.2.log (Slurm says TIMEOUT)" in failure("--slurm", *ARRAY, "true")


def test_an_hour_of_waiting_prints_each_reason_and_asks_the_queue_once_a_minute(site, monkeypatch):
    reasons = ["InvalidAccount", "PartitionNodeLimit", "MaxMemPerLimit", "JobHeldAdmin", "launch failed requeued held"]
    queue = f"reasons=({shlex.join(reasons)}); echo 77_2 PENDING ${{reasons[$(wc -l <squeue.calls) / 18]}}"
    site("echo 77", queue)
    monkeypatch.setattr(slurm, "PATIENCE", slurm.Patience())

    class Clock:
        now = 1.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds
            if self.now > 3600:
                subprocess.run(["bash", "-c", RUN_TASKS], check=True)

    monkeypatch.setattr(slurm, "time", Clock())
    printed = dellk("run", "--slurm", *ARRAY, "true").stderr
    assert printed.splitlines() == [f"dellk run: job 77 is waiting: Slurm says PENDING ({why})" for why in reasons]
    assert 55 < len(calls("squeue")) < 90 and not calls("scancel")


def test_on_a_real_cluster():
    done = on_slurm("""
        export SQUEUE_STATES=FAILED SQUEUE_NAMES=other
        dellk run --slurm --mem 1G --time 5 --comment mine -J named JOB=1:2 'my 100%/ok.JOB.log' echo JOB
        scontrol --oneliner show jobs
        dellk run --slurm JOB=1:3 x.JOB.log bash -c 'echo task JOB says; [ JOB != 2 ]' || echo "status $?"
        dellk run --slurm --partition nowhere x.log true || true
        failed=$(sbatch --parsable --output /dev/null --wrap false)
        dellk run --slurm --dependency "afterok:$failed" never.log true || true
        dellk run --slurm JOB=1:9 y.JOB.log sleep 100 &
        until [ -s y.1.log ]; do sleep 0.1; done
        kill -TERM $!; wait $! || true
        unset SQUEUE_STATES SQUEUE_NAMES
        echo "left: [$(squeue --noheader --states=PENDING,RUNNING)]"
    """)
    for fact in ("ArrayTaskId=2 JobName=named", "MinMemoryNode=1G", "Comment=mine", "status 1", "left: []"):
        assert fact in done.stdout
    for fact in ("1 of 3 tasks failed: 2", "task 2 says", "nvalid partition", "DependencyNeverSatisfied"):
        assert fact in done.stderr
    assert "\n2\n" in Path("my 100%/ok.2.log").read_text()
