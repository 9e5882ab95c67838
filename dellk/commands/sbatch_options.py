"""Gather the options of `dellk run` that are meant for sbatch."""

import re

import click

# These take no separate word as their value.
_SWITCHES = (
    "--consolidate-segments --contiguous --exclusive --get-user-env --hold --ignore-pbs --nice --no-kill --no-requeue "
    "--oom-kill-step --overcommit --oversubscribe --parsable --propagate --quiet --reboot --requeue --spread-job "
    "--spread-segments --stepmgr --test-only --use-min-nodes --verbose --wait -H -O -Q -W -k -s -v"
).split()


def gather_sbatch_options(arguments: list[str], known: dict[str, click.Option]) -> list[str]:
    """Each leading option that is not in `known` becomes one `--sbatch=OPTION`."""
    gathered, rest = [], list(arguments)
    while rest and re.match(r"--?\w", rest[0]):
        word = rest.pop(0)
        name, equals, _ = word.partition("=")
        may_follow = not equals and bool(rest)
        if option := known.get(name.lower().replace("_", "-")):
            follows = may_follow and (not option.is_flag or rest[0].lower() in ("true", "false"))
            gathered += [word, rest.pop(0)] if follows else [word]
        elif word in ("-h", "--help"):
            gathered.append(word)
        else:
            is_long = word.startswith("--")
            wants_value = word not in _SWITCHES and (is_long or len(word) == 2)
            if may_follow and wants_value and not re.fullmatch(r"--.*|\w+=\d+:\d+", rest[0]):
                word += ("=" if is_long else "") + rest.pop(0)
            gathered.append(f"--sbatch={word}")
    return gathered + rest
