#!/usr/bin/env bash
# Run every benchmark on tiny synthetic inputs, two at a time. Each checks its results, and none its times.
set -euo pipefail
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# quick NAME ARGUMENTS...
quick() {
  python "$1.py" --quick "${@:2}" >"$work/$1.log" 2>&1 || { tail -n 30 "$work/$1.log" && return 1; }
  echo "benchmarks/$1.py gives the right results"
}

(
  for name in compare features vad networks verify; do quick "$name"; done
  quick baselines_plda "$work/plda"
) &
first_half=$!
for name in baselines_ivector recipes decisions; do quick "$name"; done
quick scale "$work/scale"
quick sweep "$work/sweep"
wait "$first_half"
