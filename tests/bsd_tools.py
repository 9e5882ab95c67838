"""A PATH with only the tools that macOS has too, each as strict and as odd as it is there."""

import os
import shlex
import shutil
import sys
from pathlib import Path

PLAIN = "bash sh env locale msgunfmt msgconv msgexec"
GNU_ONLY = {  # shell patterns for arguments; all of these tools refuse long options too
    "sed": r"*\\[LUlu+?\|sSwW]* | -z | -i",
    "tail": "-z",
    "head": "-z | -[0-9]*",
    "date": "-d | *%N*",
    "grep": "-*P*",
    "sort": "-V",
    "mv": "-T",
    **dict.fromkeys("awk cat cksum cut dirname mkdir rm tr uname uniq".split(), "--"),
}


def bsd_environment(folder):
    (folder := Path(folder, "bsd tools").resolve()).mkdir()
    for name in PLAIN.split():
        if path := shutil.which(name):
            (folder / name).symlink_to(path)
    bodies = {"wc": f'printf \'%8d\\n\' "$({shutil.which("wc")} "$@")"'}
    for name, pattern in GNU_ONLY.items():
        refusal = f'--?* | {pattern}) echo "{name}: illegal option $word" >&2; exit 64;;'
        bodies[name] = f'for word; do case $word in {refusal} esac; done; exec {shutil.which(name)} "$@"'
    bodies["dellk"] = f'exec {shlex.quote(sys.executable)} -m dellk "$@"'
    for name, body in bodies.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    return os.environ | {"PATH": str(folder)}
