#!/usr/bin/env bash
# Install dellk outside the checkout, under a path with a space. From a wheel, with every dependency at its lower bound,
# follow the README. From a git URL (the last commit), with the newest dependencies, set up a workspace.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
uv=$checkout/.venv/bin/uv
work=$(mktemp -d "${TMPDIR:-/tmp}/dellk check.XXXXXX")
trap 'rm -rf "$work"' EXIT

# install NAME REQUIREMENTS...
install() {
  mkdir "$work/$1"
  cd "$work/$1"
  "$uv" venv --quiet --python "$checkout/.venv/bin/python" env
  "$uv" pip install --quiet --compile-bytecode --python env/bin/python "${@:2}"
  export PATH=$PWD/env/bin:$PATH DELLK_CACHE=$work/cache OMP_NUM_THREADS=1
}

follow_readme() {
  local oldest commands
  mapfile -t oldest < <(sed -n '/^dependencies/,/^]/s/ *"\(.*\)>=\([^,"]*\).*/\1==\2/p' "$checkout/pyproject.toml")
  install wheel "$(echo "$work"/dellk-*.whl)[onnx]" "${oldest[@]}"
  # shellcheck disable=SC2016  # the marks of a code block
  commands=$(sed -n '/^```sh$/,/^```$/{/^```/d;p;}' "$checkout/README.md" | grep -v '^pip install')
  if [[ ${DELLK_CAMPPLUS:-} ]]; then # in place of the hub's copy
    cp "$DELLK_CAMPPLUS" campplus.onnx
    commands=${commands/hf:*.onnx/--maker 3d-speaker --allow-upsample ../campplus.onnx}
  else
    commands=${commands%%dellk import-network*}
  fi
  # The reader's own files.
  dellk synthesize --distinctness 2 --speakers 20 --recordings 3 --seconds 4 work/recordings
  cp work/recordings/synthetic000/take0.wav work/a.wav
  cp work/recordings/synthetic000/take1.wav work/b.wav
  bash -euxc "$commands"
  test -s work/exp/demo/synthetic/det.png -a -s work/exp/best/report.html
  local gsv=work/exp/demo/synthetic/features/small_ubm/means/gsv
  dellk train-svm --solver liblinear "$gsv"/{svm/background.scp,all.ark} work/exp/demo/data/enroll/utt2spk models.ark
}

set_up_workspace() {
  install git "git+file://${checkout// /%20}"
  dellk init "my experiments"
  "my experiments/recipes/demo/run.sh" --help
}

"$uv" build --quiet --wheel --out-dir "$work" "$checkout"
follow_readme >"$work/wheel.log" 2>&1 &
declare -A started=([wheel]=$!)
set_up_workspace >"$work/git.log" 2>&1 &
started[git]=$!
for name in wheel git; do
  wait "${started[$name]}" || { tail -n 40 "$work/$name.log" && exit 1; }
done
grep -m 1 '^eslr+gsv' "$work/wheel.log"
