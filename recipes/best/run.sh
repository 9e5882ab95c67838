#!/usr/bin/env bash
# dellk's most accurate system, which cross-validation on the training speakers chooses. Run it again to resume.
# usage: recipes/best/run.sh [--conf FILE] [--SETTING VALUE]... DATA EXP
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
command -v dellk >/dev/null || PATH=$root/.venv/bin:$PATH

exec dellk train --conf-dir "$root/conf" --config "$root/conf/common.conf" --config "$root/conf/best.conf" "$@"
