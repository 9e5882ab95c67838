"""Gather the options of `dellk run` that are meant for sbatch."""

import re

from dellk.io.lists.config import Assignment

# These take no separate word as their value.
_SWITCHES = (
    "--consolidate-segments --contiguous --exclusive --get-user-env --hold --ignore-pbs --nice --no-kill --no-requeue "
    "--oom-kill-step --overcommit --oversubscribe --parsable --propagate --quiet --reboot --requeue --spread-job "
    "--spread-segments --stepmgr --test-only --use-min-nodes --verbose --wait -H -O -Q -W -k -s -v"
).split()


def sbatch_option(word: str, remaining: list[str]) -> Assignment | None:
    """An option that dellk does not know becomes `--sbatch=OPTION`. Its value is taken out of `remaining`."""
    if not re.match(r"--?\w", word) or word in ("-h", "--help"):
        return None
    wants_value = word not in _SWITCHES and re.fullmatch(r"--[^=]+|-\w", word)
    if wants_value and remaining and not re.fullmatch(r"--.*|\w+=\d+:\d+", remaining[0]):
        if word.startswith("--"):
            word += "="
        word += remaining.pop(0)
    return Assignment("--sbatch", word)
