from pathlib import Path

import pytest

from support import ROOT, sh

DEMO = f"bash '{ROOT}/recipes/demo/run.sh'"


@pytest.mark.parametrize("words", ["--help", "-h", "exp --help"])
def test_help_is_printed_and_nothing_is_made(words):
    assert "num_gauss=1024" in sh(f"{DEMO} {words}").stdout
    assert not list(Path().iterdir())


def test_an_option_is_not_taken_for_the_folder():
    assert "give DIR before any option" in sh(f"{DEMO} --num-gauss 256", check=False).stderr
    assert not list(Path().iterdir())
