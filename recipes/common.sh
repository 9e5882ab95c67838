# shellcheck shell=bash
# What the recipes share: settings, stages, job arrays and variants. Source it, then call start.
# shellcheck disable=SC2154  # start defines the settings

if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] < 404)); then
  echo "$0: the recipes need bash 4.4 or later, and this is $BASH_VERSION; put a newer one on the PATH" >&2
  exit 1
fi
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
command -v dellk >/dev/null || PATH=$root/.venv/bin:$PATH

die() {
  echo "$0: $*" >&2
  exit 1
}

# start RECIPE ARGUMENTS...: defines $data, $exp, and the settings of conf/common.conf and conf/RECIPE.conf.
start() {
  local defaults=("$root/conf/common.conf" "$root/conf/$1.conf") settings
  recipe=$1
  shift
  if [[ ${1:--h} == -h || $1 == --help ]]; then
    echo "usage: $0 [--conf FILE] [--SETTING VALUE]... DATA EXP"
    cat "${defaults[@]}"
    exit $(($# == 0))
  fi
  command -v dellk >/dev/null || die "dellk is not on the PATH; activate its environment, or run make install"
  settings=$(dellk read-settings "${defaults[@]/#/--defaults=}" -- "$@")
  eval "$settings" # every value is quoted
  ((nj > 0)) || die "--nj is $nj; give a whole number from 1 up"
}

# check COMMAND OPTIONS...: refuse bad settings before any work.
check() {
  dellk "$1" --check-options "${@:2}"
}

# check_data: refuse a bad DATA before EXP is touched.
check_data() {
  ((stage > 1)) || dellk validate --skip-failed="$skip_failed" "$data"
}

# lock_exp: only one run, of one recipe, works in EXP. The lock ends with this script, however that ends.
lock_exp() {
  local name variants
  assignments=()
  for name in $setting_names; do assignments+=("$name=${!name}"); done
  mkdir -p "$exp/log"
  exec 9>>"$exp/log/lock"
  variants=$(dellk lock-experiment --recipe "$recipe" "$exp" 9 "${assignments[@]}")
  eval "$variants" # defines $variant_of_NAME for each setting
  rm -f "$exp"/log/*.tasks
}

# stage NUMBER TITLE: whether to run this stage.
stage() {
  ((stage <= $1 && $1 <= stop_stage)) && echo "$(date +%T) stage $1: $2" >&2
}

# step COMMAND ARGUMENTS...: a dellk command that does nothing if its output is up to date.
step() {
  dellk "$1" --resume "${@:2}"
}

# queue NAME PROGRAM ARGUMENTS...: add one task to the job array NAME.
queue() {
  { printf '%q ' "${@:2}" && echo; } >>"$exp/log/$1.tasks"
}

# queue_shards NAME COMMAND ARGUMENTS...: add $nj tasks, each a shard of a dellk command. The output's JOB is its number.
queue_shards() {
  local job output=${*: -1}
  for ((job = 1; job <= nj; job++)); do
    queue "$1" dellk "$2" --resume --skip-failed="$skip_failed" --job "$job/$nj" "${@:3:$#-3}" "${output//JOB/$job}"
  done
}

# launch NAME: run the queued tasks through $cmd, and wait. `bash EXP/log/NAME.sh 3` runs task 3 again by hand.
launch() {
  local base=$exp/log/$1 launcher count
  [[ -f $base.tasks ]] || return 0
  {
    printf 'cd %q || exit\nPATH=%q\ncase $%s in\n' "$PWD" "$PATH" 1
    awk '{ print NR ") " $0 ";;" }' "$base.tasks"
    echo "esac"
  } >"$base.sh.$$"
  mv "$base.sh.$$" "$base.sh"
  count=$(($(wc -l <"$base.tasks"))) # BSD's wc pads its count
  rm "$base.tasks"
  read -ra launcher <<<"$cmd"
  "${launcher[@]}" "JOB=1:$count" "$base.JOB.log" bash "$base.sh" JOB 9>&-
}

# merge_shards DIR [PART]: DIR/all.scp, or DIR/PART.scp for one part, points into the shards in DIR/split$nj.
merge_shards() {
  local keys=()
  [[ -z ${2:-} ]] || keys=(--keys "$exp/lists/$2/utt2spk")
  step merge --skip-failed="$skip_failed" "${keys[@]}" "$1/split$nj"/*.ark "$1/${2:-all}.scp"
}

# make_lists: derive EXP/lists from DATA.
make_lists() {
  step make-lists "$data" "$exp/lists"
}

# make_features DIR "FINISH_OPTIONS" MFCC_OPTIONS...: DIR/all.scp and DIR/train.scp, from DATA's audio or features.
# shellcheck disable=SC2086  # the options are several words
make_features() {
  local all=$exp/lists/all shards=$1/split$nj/JOB.ark vad=()
  if [[ -f $all/wav.scp ]]; then
    queue_shards features extract-mfcc "${@:3}" "$all" "$shards"
  elif [[ -f $all/cepstra.scp ]]; then
    [[ ! -f $all/vad.scp ]] || vad=(--vad "$all/vad.scp")
    queue_shards features finish-feats "${vad[@]}" $2 "$all/cepstra.scp" "$shards"
  else
    queue_shards features copy "$all/feats.scp" "$shards"
  fi
  launch features
  merge_shards "$1"
  merge_shards "$1" train
}

# refine_ubms FEATS PASSES DIR...: DIR/ubm.PASSES from each DIR/ubm.0, by EM steps over all frames across the jobs.
refine_ubms() {
  local pass dir
  for ((pass = 1; pass <= $2; pass++)); do
    for dir in "${@:3}"; do
      queue_shards em_pass accumulate-ubm "$dir/ubm.$((pass - 1))" "$1" "$dir/split$nj/acc.$pass.JOB"
    done
    launch em_pass
    for dir in "${@:3}"; do
      step update-ubm "$dir/ubm.$((pass - 1))" "$dir/split$nj/acc.$pass".* "$dir/ubm.$pass"
    done
  done
}

# variant SETTING...: prints +name=value for each of them that differs from EXP's first finished run. A stage's folder
# ends in this, so a variant keeps its own files and shares those of the stages before. Call it after lock_exp.
variant() {
  local name
  for name in "${@/#/variant_of_}"; do printf %s "${!name}"; done
}

declare -A published

# publish NAME SCORES: finish will make these EXP/scores/NAME.txt, and keep them in EXP/variants.
publish() {
  published[$1]=$2
}

# finish EXPORTED "NAMES" [OPTIONS of eval]: the table, plot and report of the published systems, and the
# manifest of the one to export.
finish() {
  local options=("${@:3}") scores=() name
  for name in $2; do scores+=("--scores=$name=${published[$name]}"); done
  [[ $skip_failed == false ]] || options+=(--missing reject)
  dellk publish-scores "${scores[@]}" "${options[@]/#/--option=}" "$recipe" "$data" "$exp" "${assignments[@]}"
  dellk make-manifest "$exp/scores/$1.txt" "$exp/system.json"
  cat "$exp/results.txt"
}
