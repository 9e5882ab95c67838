#!/usr/bin/env bash
# dellk's most accurate system: GSV systems on several front ends, fused and calibrated. Run it again to resume.
# usage: recipes/best/run.sh [--conf FILE] [--nj N] [--cmd CMD] DATA EXP
# shellcheck disable=SC2154,SC2086  # settings come from the conf file, and some hold several words
source "$(dirname "$0")/../common.sh"
start "$root/conf/best.conf" "$@"

# One task for each system.
ubms() {
  system=$(word "$job" "$systems")
  each extract-mfcc --config "$root/conf/front_ends/$system.conf" $mfcc_opts --channel "$channel" \
    --limit "$ubm_utterances" "$data/train" "$exp/$system/ubm_feats.ark"
  step train-ubm --num-gauss "$num_gauss" --covariance diag "$exp/$system/ubm_feats.ark" "$exp/ubms/$system"
}

# extract PART NAME [OPTIONS...]: one pass over the audio serves all the systems.
extract() {
  local paths=()
  for system in $systems; do paths+=("$exp/ubms/$system"); done
  each extract-stats --job "$job/$nj" --first-order --channel "$channel" "${@:3}" \
    "${paths[@]}" "$data/$1" "$exp/{}/stats/$2.$job.ark"
}

statistics() {
  for part in train background cohort enroll test; do extract "$part" "$part"; done
  for copy in $copies; do extract train "$copy" --config "$root/conf/copies/$copy.conf"; done
}

# trials OUT LISTS BACKGROUND ENROLL TEST: NAP, SVMs and T-normed scores, by the lists of a DATA directory.
trials() {
  each train-nap --rank "$nap_rank" "${nap_options[@]}" "$dir/train.ark" "$2/train/utt2spk" "$1/nap"
  each train-svm --nap "$1/nap" "$3" "$4" "$2/enroll/utt2spk" "$1/enroll_models.ark"
  each train-svm --nap "$1/nap" "$3" "$dir/cohort.ark" "$data/cohort/utt2spk" "$1/cohort_models.ark"
  each score --trials "$2/trials" "$1/enroll_models.ark" "$5" "$1/raw_scores.txt"
  step score "$1/cohort_models.ark" "$5" "$1/cohort_scores.txt"
  step tnorm "$1/raw_scores.txt" "$1/cohort_scores.txt" "$1/scores.txt"
}

# One task for each system: the evaluation's trials, then those of each fold of held-out training speakers.
back_end() {
  system=$(word "$job" "$systems")
  dir=$exp/$system nap_options=()
  for copy in $copies; do nap_options+=(--copies "$dir/$copy.ark"); done
  for name in train background cohort enroll test $copies; do
    merge_shards "$dir/stats/$name"
    step make-supervectors --kernel gsv --relevance "$relevance" "$exp/ubms/$system" "$dir/stats/$name.scp" "$dir/$name.ark"
  done
  trials "$dir" "$data" "$dir/background.ark" "$dir/enroll.ark" "$dir/test.ark"
  step copy "$dir/scores.txt" "$exp/scores/$system.txt"
  for fold in $(seq "$folds"); do
    each copy --keys "$exp/dev/$fold/background/utt2spk" "$dir/background.ark" "$dir/fold$fold/background.ark"
    trials "$dir/fold$fold" "$exp/dev/$fold" "$dir/fold$fold/background.ark" "$dir/train.ark" "$dir/train.ark"
  done
  for fold in $(seq "$folds"); do cat "$dir/fold$fold/scores.txt"; done >"$exp/dev/$system.txt"
}

# mean DIR: DIR/mean.txt from the systems' scores in DIR, which are left in $files.
mean() {
  files=()
  for system in $systems; do files+=("$1/$system.txt"); done
  if ((${#files[@]} > 1)); then step fuse "${files[@]}" "$1/mean.txt"; else step copy "${files[0]}" "$1/mean.txt"; fi
}

dellk validate --skip-failed="$skip_failed" "$data"
step hold-out --folds "$folds" "$data" "$exp/dev"
count=$(wc -w <<<"$systems")
array $count ubms
array "$nj" statistics
array $count back_end

mean "$exp/dev"
step train-calibration --skip-failed="$skip_failed" "$exp/dev/mean.txt" "$exp/dev/trials" "$exp/calibration"
step eval --llr --missing drop --output "$exp/dev/results.txt" "$exp/dev/mean.txt" "${files[@]}" "$exp/dev/trials"
mean "$exp/scores"
step fuse --calibration "$exp/calibration" "$exp/scores/mean.txt" "$exp/scores/best.txt"
for system in $systems; do echo "$system ubms/$system"; done >"$exp/systems.txt" # for dellk export
results --llr "$exp/scores/best.txt"
