"""A real one-node Slurm cluster for tests."""

import os
import shutil

import pytest

from support import ROOT, need, sh, write


def on_slurm(script):
    """Run a bash script beside a private cluster, or skip the test where there can be none."""
    path = f"{os.environ['PATH']}:/usr/sbin"
    programs = all(shutil.which(name, path=path) for name in ("slurmctld", "slurmd", "munged", "ip"))
    need(programs, "Slurm, munge and iproute2 are not installed")
    if sh("unshare -n true", check=False).returncode:
        pytest.skip("a private Slurm cluster needs the right to make a network namespace")
    return sh(f"'{ROOT}/tests/with_slurm.sh' bash -euo pipefail {write('inside.sh', script)}")
