import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from dellk.io.kaldi.table_writer import write_table
from support import dellk, need, shared, write

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.register_profile("fuzz", settings.get_profile("quick"), derandomize=False, max_examples=10_000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def formats():
    return shared("formats")


@pytest.fixture(scope="session")
def kaldi():
    need(shutil.which("gmm-global-acc-stats"), "Kaldi's programs are not on the PATH")


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Synthetic voices in `audio`, and their DATA directory in `data`."""
    folder = tmp_path_factory.mktemp("corpus")
    dellk("synthesize", "--distinctness", 2, "--speakers", 24, "--recordings", 4, "--seconds", 6, folder / "audio")
    dellk("prepare-data", folder / "audio", folder / "data")
    return folder


@pytest.fixture
def feats(random):
    """feats.scp: 12 utterances of 5-dimensional frames around 6 centres."""
    centres = 3 * random.standard_normal((6, 5))
    table = {
        f"utt{i:02d}": (centres[random.integers(6, size=n)] + random.standard_normal((n, 5))).astype("f4")
        for i, n in enumerate(random.integers(100, 400, 12))
    }
    write_table("feats.scp", table.items())
    return table


@pytest.fixture
def ubm(feats):
    dellk("train-ubm", "--num-gauss", 32, "--hash-size", 4, "--shortlist-size", 16, "feats.scp", "ubm")
    return "ubm"


@pytest.fixture
def vectors(random):
    """background.ark, enroll.ark and test.ark of 40-dimensional speakers, with utt2spk, utt2model and trials."""
    voices = random.standard_normal((36, 40))

    def take(speaker):
        return (5 + voices[speaker] + 0.7 * random.standard_normal(40)).astype("f4")

    tables = {
        "background": {f"b{s}-{i}": take(s) for s in range(6, 36) for i in range(4)},
        "enroll": {f"e{s}-{i}": take(s) for s in range(6) for i in range(1 + s % 3)},
        "test": {f"t{s}-{i}": take(s) for s in range(6) for i in range(5)},
    }
    for name, table in tables.items():
        write_table(f"{name}.ark", table.items())
    write("utt2spk", "".join(f"{key} {key.split('-')[0]}\n" for key in tables["background"]))
    write("utt2model", "".join(f"{key} m{key[1]}\n" for key in tables["enroll"]))
    label = {True: "target", False: "nontarget"}
    write("trials", "".join(f"m{s} {key} {label[key[1] == str(s)]}\n" for s in range(6) for key in tables["test"]))
    return tables
