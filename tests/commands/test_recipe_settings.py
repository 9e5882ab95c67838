import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dellk.commands.jobs.recipe_settings import _read_settings as read_settings
from dellk.errors import DellkError
from support import write

DEFAULTS = 'count=3\nshare=0.5\nexact=false\nwords="a b"  # text\n'


def settings(*words):
    script = (
        read_settings([write("defaults", DEFAULTS)], words)
        + 'printf "%s\\0" "$count" "$share" "$exact" "$words" "$exp"'
    )
    return subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout.decode().split("\0")[:-1]


@given(st.text(st.sampled_from("$`()'\"\\;|&*# \tax="), max_size=12))
def test_any_text_reaches_the_shell_as_it_is(text):
    assert settings("--words", text, "data", f"e{text}e")[3:] == [text, f"e{text}e"]
    assert os.listdir() == ["defaults"]


@pytest.mark.parametrize(
    "text", ["--count=010\n--share=.25\n--exact", "\ufeffCOUNT = 10 # ten\r\nshare '2.5e-1'\r\nexact=\"T\""]
)
def test_kaldis_and_the_shells_spellings_agree_and_options_win(text):
    write("mine", text)
    assert settings("--conf", "mine", "d", "e/") == ["10", "0.25", "true", "a b", "e"]
    assert settings("--count=4", "--conf", "mine", "d", "e")[0] == "4"


@pytest.mark.parametrize("line", ["count=1.5", "share=0,5", "exact=maybe", "cuont=1", 'words="a b', "count="])
def test_a_bad_line_is_named(line):
    with pytest.raises(DellkError, match="mine, line 2"):
        settings("--conf", write("mine", f"# mine\n{line}\n"), "d", "e")
