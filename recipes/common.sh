# shellcheck shell=bash
# What the recipes share: their arguments, job arrays and resuming. Source it, then call start.

set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
nj=1
cmd="dellk run"
skip_failed=false

die() {
  echo "$0: $*" >&2
  exit 1
}

# set_option NAME VALUE: only a name that already has a default, so that a typing slip is not ignored.
set_option() {
  local name=${1//-/_}
  [[ " ${option_names[*]} " == *" $name "* ]] || die "${3:-}there is no setting $1; the settings are: ${option_names[*]}"
  printf -v "$name" %s "$2"
}

# read_conf FILE [new]: lines of name=value. A value may be quoted, and # starts a comment.
read_conf() {
  local line number=0 form='^[[:space:]]*(--)?([A-Za-z0-9_-]+)[[:space:]]*=[[:space:]]*'
  form+="(\"([^\"]*)\"|'([^']*)'|([^\"'#]*[^\"'#[:space:]])?)[[:space:]]*(#.*)?$"
  [[ -r $1 && ! -d $1 ]] || die "cannot read the settings in $1"
  while IFS= read -r line || [[ $line ]]; do
    number=$((number + 1))
    line=${line#$'\xef\xbb\xbf'}
    [[ $line =~ ^[[:space:]]*(#|$) ]] && continue
    [[ $line =~ $form ]] || die "$1, line $number: expected name=value"
    [[ ${2:-} ]] && option_names+=("${BASH_REMATCH[2]}")
    set_option "${BASH_REMATCH[2]}" "${BASH_REMATCH[4]}${BASH_REMATCH[5]}${BASH_REMATCH[6]}" "$1, line $number: "
  done < <(sed $'s/\r$//' "$1" | tr '\r' '\n')
}

# start DEFAULTS ARGUMENTS...: sets the settings, $data and $exp. Options beat --conf, which beats DEFAULTS.
start() {
  local defaults=$1 names=() values=() paths=() i
  local usage="usage: $0 [--conf FILE] [--nj N] [--cmd CMD] [--SETTING VALUE] DATA EXP (settings: $defaults)"
  option_names=(nj cmd skip_failed)
  read_conf "$defaults" new
  shift
  while (($#)); do
    case $1 in
      -h | --help) echo "$usage" && exit ;;
      --*=*) i=${1#--} && names+=("${i%%=*}") values+=("${i#*=}") ;;
      --*) (($# > 1)) || die "$1 needs a value"; names+=("${1#--}") values+=("$2") && shift ;;
      *) paths+=("$1") ;;
    esac
    shift
  done
  for i in "${!names[@]}"; do [[ ${names[i]} != conf ]] || read_conf "${values[i]}"; done
  for i in "${!names[@]}"; do [[ ${names[i]} == conf ]] || set_option "${names[i]}" "${values[i]}"; done
  ((${#paths[@]} == 2)) || die "$usage"
  [[ $nj =~ ^[1-9][0-9]*$ ]] || die "--nj is $nj; give a whole number from 1 up"
  data=${paths[0]%/} exp=${paths[1]%/}
  [[ $exp != *JOB* ]] || die "EXP must not contain JOB, which job launchers replace by a number"
  if ! command -v dellk >/dev/null; then
    [[ -x $root/.venv/bin/dellk ]] || die "dellk is not on the PATH; activate its environment, or run make install"
    PATH=$root/.venv/bin:$PATH
  fi
  mkdir -p "$exp/log"
  rm -f "$exp/systems.txt" # it marks a finished experiment
}

# step COMMAND ARGUMENTS...: a dellk command that does nothing if its output is up to date.
step() {
  dellk "$1" --resume "${@:2}"
}

# each COMMAND ARGUMENTS...: a step that goes through utterances, some of which may fail.
each() {
  step "$1" --skip-failed="$skip_failed" "${@:2}"
}

# array N FUNCTION ARGUMENTS...: call the function in N tasks through $cmd, with $job set to 1..N.
# The tasks run a script in EXP/log that holds the recipe's functions and settings, and can be rerun by hand.
array() {
  local count=$1 name launcher variable
  shift
  name=$(IFS=_ && echo "$*")
  {
    echo "set -euo pipefail"
    printf 'cd %q\nPATH=%q\n' "$PWD" "$PATH"
    for variable in "${option_names[@]}" root data exp; do printf '%s=%q\n' "$variable" "${!variable}"; done
    declare -f
    echo "job=\$1"
    printf '%q ' "$@"
    echo
  } >"$exp/log/$name.sh.$$"
  mv "$exp/log/$name.sh.$$" "$exp/log/$name.sh"
  echo "$(date +%T) $* ($count jobs)" >&2
  read -ra launcher <<<"$cmd"
  "${launcher[@]}" "JOB=1:$count" "$exp/log/$name.JOB.log" bash "$exp/log/$name.sh" JOB
}

# shards PREFIX [SUFFIX]: fills the array $files with the $nj shards of PREFIX.
shards() {
  local i
  files=()
  for ((i = 1; i <= nj; i++)); do files+=("$1.$i${2:-}"); done
}

# merge_shards PREFIX...: PREFIX.1.ark to PREFIX.$nj.ark become PREFIX.scp.
merge_shards() {
  local prefix said
  for prefix; do
    shards "$prefix" .ark
    said=$(step merge "${files[@]}" "$prefix.scp" 2>&1) || die "$said"
  done
}

# word N LIST: the Nth word of the list.
word() {
  local words
  read -ra words <<<"$2"
  echo "${words[$1 - 1]}"
}

# results [OPTIONS...] SCORES...: EXP/results.txt, EXP/det.png and EXP/report.html.
results() {
  local options=()
  [[ $skip_failed == false ]] || options+=(--missing reject)
  step eval "${options[@]}" --det "$exp/det.png" --output "$exp/results.txt" "$@" "$data/trials"
  [[ ! -f $data/enroll/spk2gender ]] || options+=(--spk2gender "$data/enroll/spk2gender")
  step report "${options[@]}" --bootstrap 500 --exp "$exp" "$@" "$data/trials" "$exp/report.html"
  cat "$exp/results.txt"
}
