#!/usr/bin/env bash
# The back end of the paper's and the baselines' recipes: transforms, models and normalised scores, in DIR/scores.txt.
# usage: recipes/back_end.sh [options] LISTS TABLE DIR
# LISTS is from `dellk make-lists`. TABLE holds all its utterances: vectors, or features if the scorer is a UBM.
# shellcheck disable=SC2086,SC2206  # *_opts hold several words
source "$(dirname "$0")/common.sh"

scorer=svm         # svm, cosine, plda, or a UBM file for GMM-UBM
nap_rank=""        # empty for no NAP; before cosine or PLDA, 0 only centres the vectors
projection_opts="" # options of train-projection; empty for no projection
model_opts=""      # options of train-svm or make-models
norm=none          # none, t, z, s or zt
norm_top=0
skip_failed=false
while (($# > 3)); do
  case $1 in
    --scorer | --nap-rank | --projection-opts | --model-opts | --norm | --norm-top | --skip-failed)
      name=${1#--} && printf -v "${name//-/_}" %s "$2"
      ;;
    *) die "there is no option $1" ;;
  esac
  shift 2
done
(($# == 3)) || die "usage: $0 [options] LISTS TABLE DIR"
lists=$1 table=$2 dir=$3
skip=--skip-failed=$skip_failed

# learn COMMAND NAME OPTIONS...: DIR/NAME, trained on the training speakers.
learn() {
  step "$1" "$skip" "${@:3}" "$table" "$lists/train/utt2spk" "$dir/$2"
}

# part NAME: DIR/NAME.scp points to the utterances of one of the training parts.
part() {
  step merge "$skip" --keys "$lists/$1/utt2spk" "$table" "$dir/$1.scp"
}

# apply NAME: go on with the vectors after DIR/NAME.
apply() {
  step transform "$skip" "$dir/$1" "$table" "$dir/$1.ark"
  table=$dir/$1.ark
}

# 1. Transforms. An SVM folds the NAP into its models, which spares a copy of the vectors.
nap=()
if [[ $nap_rank ]]; then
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
    part background
    enrol=(train-svm "${nap[@]}" $model_opts "$dir/background.scp")
    ;;
  plda)
    learn train-plda plda
    enrol=(make-models $model_opts "$dir/plda")
    ;;
  *) enrol=(make-models $model_opts "$scorer") ;;
esac
step "${enrol[@]}" "$skip" "$table" "$lists/enroll/utt2spk" "$dir/enroll_models.ark"

# 3. The cohort: its models for T-norm, and its utterances for Z-norm.
options=() cohort=$dir/cohort.scp
[[ $norm == none ]] || part cohort
[[ $norm == none ]] || options+=(--top "$norm_top")
[[ $norm != zt ]] || options+=(--zt)
[[ ! $norm =~ ^(z|s|zt)$ ]] || options+=(--impostors "$cohort")
if [[ $norm =~ ^(t|s|zt)$ ]]; then
  if [[ $scorer =~ ^(cosine|plda)$ ]] && awk '$1 != $2 { exit 1 }' "$lists/cohort/utt2spk"; then
    options+=(--cohort "$cohort") # each vector is a model by itself
  else
    step "${enrol[@]}" "$skip" "$cohort" "$lists/cohort/utt2spk" "$dir/cohort_models.ark"
    options+=(--cohort "$dir/cohort_models.ark")
  fi
fi

# 4. Scores.
step score "$skip" "${options[@]}" --trials "$lists/trials" "$dir/enroll_models.ark" "$table" "$dir/scores.txt"
