#!/usr/bin/env bash
# The back end of every recipe: transforms, models and normalised scores, in DIR/scores.txt.
# usage: recipes/back_end.sh [options] LISTS TABLE DIR
# LISTS is from `dellk make-lists`. TABLE holds all its utterances: vectors, or features if the scorer is a UBM.
# shellcheck disable=SC2086,SC2206  # *_opts hold several words
source "$(dirname "$0")/common.sh"

scorer=svm         # svm, cosine, plda, or a UBM file for GMM-UBM
nap_rank=""        # empty for no NAP; before cosine or PLDA, 0 only centres the vectors
projection_opts="" # options of train-projection; none for no projection
model_opts=""      # options of train-svm or make-models
norm=none          # none, t, z, s or zt
norm_top=0
train_lists="" # other lists for train and cohort than LISTS
train_table="" # and their table
copies=()      # --copies TABLE: altered copies of train, for NAP, the projection and PLDA
skip_failed=false
while (($# > 3)); do
  case $1 in
    --copies) copies+=("$2") ;;
    --scorer | --nap-rank | --projection-opts | --model-opts | --norm | --norm-top | --train-lists | --train-table | --skip-failed)
      name=${1#--} && printf -v "${name//-/_}" %s "$2"
      ;;
    *) die "there is no option $1" ;;
  esac
  shift 2
done
(($# == 3)) || die "usage: $0 [options] LISTS TABLE DIR"
lists=$1 table=$2 dir=$3
skip_training=$skip_failed
[[ -z $train_lists ]] || skip_training=true # a piece that was cut from training speech may have none
train_lists=${train_lists:-$lists}
training=("${train_table:-$table}" "${copies[@]}")

# learn COMMAND NAME OPTIONS...: DIR/NAME, trained on the training speakers.
learn() {
  local more=("${training[@]:1}")
  step "$1" --skip-failed="$skip_training" "${@:3}" "${more[@]/#/--copies=}" "${training[0]}" "$train_lists/train/utt2spk" "$dir/$2"
}

# part NAME: DIR/NAME.scp points to the utterances of one of the training parts.
part() {
  step merge --skip-failed="$skip_training" --keys "$train_lists/$1/utt2spk" "${training[0]}" "$dir/$1.scp"
}

# apply NAME MORE_TRAINING: go on with the vectors after DIR/NAME. The training vectors follow only if they are needed.
apply() {
  local number
  step transform --skip-failed="$skip_failed" "$dir/$1" "$table" "$dir/$1.ark"
  [[ $norm == none ]] || step transform "$dir/$1" "$cohort" "$dir/$1.cohort.ark"
  for number in "${!training[@]}"; do
    if [[ ${training[number]} == "$table" ]]; then
      training[number]=$dir/$1.ark
    elif $2; then
      step transform "$dir/$1" "${training[number]}" "$dir/$1.train$number.ark"
      training[number]=$dir/$1.train$number.ark
    fi
  done
  table=$dir/$1.ark cohort=$dir/$1.cohort.ark
}

# 1. Transforms. An SVM folds the NAP into its models, which spares a copy of the vectors.
nap=() cohort=$dir/cohort.scp trained_scorer=false
[[ $scorer == cosine ]] || trained_scorer=true
[[ $norm == none ]] || part cohort
if [[ $nap_rank ]]; then
  learn train-nap nap --rank "$nap_rank"
  if [[ $projection_opts ]]; then
    apply nap true
  elif [[ $scorer == svm ]]; then
    nap=(--nap "$dir/nap")
  else
    apply nap $trained_scorer
  fi
fi
if [[ $projection_opts ]]; then
  learn train-projection projection $projection_opts
  apply projection $trained_scorer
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
step "${enrol[@]}" --skip-failed="$skip_failed" "$table" "$lists/enroll/utt2spk" "$dir/enroll_models.ark"

# 3. The cohort: its models for T-norm, and its utterances for Z-norm.
options=()
[[ $norm == none ]] || options+=(--top "$norm_top")
[[ $norm != zt ]] || options+=(--zt)
[[ ! $norm =~ ^(z|s|zt)$ ]] || options+=(--impostors "$cohort")
if [[ $norm =~ ^(t|s|zt)$ ]]; then
  if [[ $scorer =~ ^(cosine|plda)$ ]] && awk '$1 != $2 { exit 1 }' "$train_lists/cohort/utt2spk"; then
    options+=(--cohort "$cohort") # each vector is a model by itself
  else
    step "${enrol[@]}" --skip-failed="$skip_training" "$cohort" "$train_lists/cohort/utt2spk" "$dir/cohort_models.ark"
    options+=(--cohort "$dir/cohort_models.ark")
  fi
fi

# 4. Scores.
step score --skip-failed="$skip_failed" "${options[@]}" --trials "$lists/trials" "$dir/enroll_models.ark" "$table" "$dir/scores.txt"
