import re
import sys
from pathlib import Path

import numpy as np

import dellk as api
from dellk.registry import STAGES
from support import ROOT, assert_export_reproduces, dellk, write


def test_the_manuals_example_extractor_runs_and_exports(corpus, monkeypatch):
    write("quantiles.py", re.search(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)[1])
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setitem(STAGES, "quantiles", "quantiles:Quantiles")
    __import__("quantiles")
    api.save_stage("extractor", sys.modules["quantiles"].Quantiles(np.array([0.1, 0.9], "f4")))
    dellk("extract-mfcc", corpus / "data/test", "feats.ark")
    dellk("extract-vectors", "extractor", "feats.ark", "vectors.ark")
    dellk("score", "--scorer", "cosine", "--trials", corpus / "data/trials", "vectors.ark", "vectors.ark", "scores.txt")
    assert_export_reproduces("scores.txt", "scores.txt", corpus / "data")
