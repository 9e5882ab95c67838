#!/usr/bin/env bash
# The back end of every recipe: transforms, models and normalised scores, in DIR/scores.txt.
# usage: recipes/back_end.sh [options] LISTS TABLE DIR
# LISTS is from `dellk make-lists`. TABLE holds all its utterances: vectors, or features if the scorer is a UBM.
# shellcheck disable=SC2086  # *_opts hold several words
source "$(dirname "$0")/common.sh"

scorer=svm         # svm, cosine, plda, or a UBM file for GMM-UBM
nap_rank=0         # 0 for no NAP
projection_opts="" # options of train-projection; none for no projection
model_opts=""      # options of train-svm or make-models
norm=none          # none, t, z, s or zt
norm_top=0
skip_failed=false
copies=() # --copies TABLE: altered copies of train, for NAP, the projection and PLDA
while (($# > 3)); do
  case $1 in
    --copies) copies+=("$2") ;;
    --scorer | --nap-rank | --projection-opts | --model-opts | --norm | --norm-top | --skip-failed)
      name=${1#--} && printf -v "${name//-/_}" %s "$2"
      ;;
    *) die "there is no option $1" ;;
  esac
  shift 2
done
(($# == 3)) || die "usage: $0 [options] LISTS TABLE DIR"
lists=$1 table=$2 dir=$3

each() {
  step "$1" --skip-failed="$skip_failed" "${@:2}"
}

# learn COMMAND NAME OPTIONS...: DIR/NAME, trained on the training speakers.
learn() {
  each "$1" "${@:3}" "${copies[@]/#/--copies=}" "$table" "$lists/train/utt2spk" "$dir/$2"
}

# apply NAME: go on with the vectors after DIR/NAME.
apply() {
  local number
  each transform "$dir/$1" "$table" "$dir/$1.ark"
  table=$dir/$1.ark
  for number in "${!copies[@]}"; do
    each transform "$dir/$1" "${copies[number]}" "$dir/$1.copy$number.ark"
    copies[number]=$dir/$1.copy$number.ark
  done
}

# enrol PART: DIR/PART_models.ark.
enrol() {
  each "${make_models[@]}" "$table" "$lists/$1/utt2spk" "$dir/$1_models.ark"
}

# 1. Transforms. An SVM folds the NAP into its models, which spares a copy of the vectors.
nap=()
if [[ $nap_rank != 0 ]]; then
  learn train-nap nap --rank "$nap_rank"
  if [[ $scorer == svm && -z $projection_opts ]]; then nap=(--nap "$dir/nap"); else apply nap; fi
fi
if [[ $projection_opts ]]; then
  learn train-projection projection $projection_opts
  apply projection
fi

# 2. The scorer, and the models.
case $scorer in
  svm)
    each merge --keys "$lists/background/utt2spk" "$table" "$dir/background.scp"
    make_models=(train-svm "${nap[@]}" "$dir/background.scp")
    ;;
  plda)
    learn train-plda plda
    make_models=(make-models "$dir/plda")
    ;;
  *) make_models=(make-models "$scorer") ;;
esac
read -ra extra <<<"$model_opts"
make_models+=("${extra[@]}")
enrol enroll

# 3. The cohort: its models for T-norm, and its utterances for Z-norm.
options=()
[[ $norm == none ]] || options+=(--top "$norm_top")
[[ $norm != zt ]] || options+=(--zt)
if [[ $norm =~ ^(t|s|zt)$ ]]; then
  enrol cohort
  options+=(--cohort "$dir/cohort_models.ark")
fi
if [[ $norm =~ ^(z|s|zt)$ ]]; then
  each merge --keys "$lists/cohort/utt2spk" "$table" "$dir/impostors.scp"
  options+=(--impostors "$dir/impostors.scp")
fi

# 4. Scores.
each score "${options[@]}" --trials "$lists/trials" "$dir/enroll_models.ark" "$table" "$dir/scores.txt"
