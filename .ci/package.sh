#!/usr/bin/env bash
# Install dellk outside the checkout, under a path with a space, and run the demo there: from a wheel with every
# dependency at its lower bound, and from a git URL (the last commit) with the newest ones.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
uv=$checkout/.venv/bin/uv
work=$(mktemp -d "${TMPDIR:-/tmp}/dellk check.XXXXXX")
trap 'rm -rf "$work"' EXIT

# try NAME REQUIREMENTS...
try() {
  mkdir "$work/$1"
  cd "$work/$1"
  "$uv" venv --quiet --python "$checkout/.venv/bin/python" env
  "$uv" pip install --quiet --compile-bytecode --python env/bin/python "${@:2}"
  export PATH=$PWD/env/bin:$PATH DELLK_CACHE=$work/cache OMP_NUM_THREADS=1
  dellk --version
  dellk init "my experiments"
  cd "my experiments"
  recipes/demo/run.sh "first demo"
  test -s "first demo/synthetic/det.png"
  local gsv="first demo/synthetic/features/small_ubm/means/gsv"
  dellk train-svm --solver liblinear "$gsv"/{svm/background.scp,all.ark} "first demo/data/enroll/utt2spk" models.ark
  recipes/best/run.sh --systems mel --copies both --codebooks 2 --pieces 100 --folds 2 "first demo/data" "best demo"
}

"$uv" build --quiet --wheel --out-dir "$work" "$checkout"
mapfile -t oldest < <(sed -n '/^dependencies/,/^]/s/ *"\(.*\)>=\([^,"]*\).*/\1==\2/p' "$checkout/pyproject.toml")
try wheel "$work"/dellk-*.whl "${oldest[@]}" >"$work/wheel.log" 2>&1 &
declare -A started=([wheel]=$!)
try git "git+file://${checkout// /%20}" >"$work/git.log" 2>&1 &
started[git]=$!
for name in wheel git; do
  wait "${started[$name]}" || { tail -n 40 "$work/$name.log" && exit 1; }
  echo "installed from $name: $(grep -m 1 '^eslr+gsv' "$work/$name.log")"
done
