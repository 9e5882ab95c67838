"""Time whole commands on a fixed number of cores."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
CORES = sorted(os.sched_getaffinity(0))
# These hold dellk's routines, NumPy, and the BLAS of both sides to AVX2. Kaldi's own code uses nothing wider.
AVX2 = {
    "DELLK_CPU": "haswell",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}
TARGETS = {"": {}}  # by the ending of a row's name
if "--quick" not in sys.argv and "avx512f" in Path("/proc/cpuinfo").read_text():
    TARGETS[", AVX2"] = AVX2


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # the peak of the largest process
    output: str


def timed(script, cores=1, repeats=1, variables=None):
    """The fastest of some runs of a bash script, pinned to `cores`."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = {name: value for name, value in os.environ.items() if name not in AVX2}
    environment |= {"OMP_NUM_THREADS": str(cores), "PATH": path, "PEERS": str(HERE / "peers.py")}
    environment |= variables or {}
    pinned = ["taskset", "-c", ",".join(map(str, CORES[:cores]))]
    costs = []
    for _ in range(repeats):
        Path("out.ark").unlink(missing_ok=True)  # replacing a file makes ext4 flush the new one
        if "--quick" not in sys.argv:
            os.sync()  # earlier writes must not be charged to this command
        with tempfile.NamedTemporaryFile("r") as memory:
            # GNU time starts the command afresh; a child of this process would inherit its peak memory.
            command = ["time", "-f", "%M", "-o", memory.name, *pinned, "bash", "-euo", "pipefail", "-c", script]
            started = time.perf_counter()
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"status {done.returncode}: {script}\n{done.stderr[-3000:]}")
            costs.append(Cost(time.perf_counter() - started, int(memory.read()) / 1024, done.stdout))
    return min(costs, key=lambda cost: cost.seconds)


def make(path, script):
    """Make an input, unless an earlier run left it."""
    if not os.path.exists(path):
        timed(script, len(CORES))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def enter(work):
    os.makedirs(work, exist_ok=True)
    os.chdir(work)
    names = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    print(f"{names[0].partition(': ')[2] if names else os.uname().machine}, {len(CORES)} cores")
