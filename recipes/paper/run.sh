#!/usr/bin/env bash
# The paper's experiment, from audio to its Table 1 and Figure 1. Run it again to resume.
# usage: recipes/paper/run.sh [--conf FILE] [--nj N] [--cmd CMD] DATA EXP
# shellcheck disable=SC2154,SC2086  # settings come from the conf file, and *_opts hold several words
source "$(dirname "$0")/../common.sh"
start "$root/conf/paper.conf" "$@"

features() {
  for part in train background cohort enroll test; do
    each extract-mfcc --job "$job/$nj" $mfcc_opts "$data/$part" "$exp/feats/$part.$job.ark"
  done
}

# Two UBMs: a large tied one that quantizes frames into counts, and a small one for GSV.
start_ubms() {
  step train-ubm --num-gauss "$num_gauss" --hash-size "$hash_size" --shortlist-size "$shortlist_size" \
    "$exp/feats/train.scp" "$exp/counts/ubm.0"
  step train-ubm --num-gauss "$gsv_num_gauss" --covariance diag "$exp/feats/train.scp" "$exp/means/ubm.0"
}

em_pass() {
  for dir in "$exp"/{counts,means}; do
    step accumulate-ubm --job "$job/$nj" "$dir/ubm.$(($1 - 1))" "$exp/feats/train.scp" "$dir/acc.$1.$job"
  done
}

statistics() {
  for part in train background cohort enroll test; do
    step accumulate-stats --job "$job/$nj" --exact="$exact" \
      "$exp/counts/ubm.$ubm_passes" "$exp/feats/$part.scp" "$exp/counts/$part.$job.ark"
    step accumulate-stats --job "$job/$nj" --first-order \
      "$exp/means/ubm.$ubm_passes" "$exp/feats/$part.scp" "$exp/means/$part.$job.ark"
  done
}

# One task for each kernel: supervectors, NAP, SVMs, scores and T-norm.
back_end() {
  kernel=$(word "$job" "$kernels")
  dir=$exp/$kernel stats=$exp/counts options=(--tau "$tau")
  [[ $kernel != rank ]] || options+=(--background "$stats/background.scp")
  [[ $kernel != gsv ]] || stats=$exp/means options=(--relevance "$gsv_relevance")
  for part in train background cohort enroll test; do
    step make-supervectors --kernel "$kernel" "${options[@]}" "$stats/ubm.$ubm_passes" "$stats/$part.scp" "$dir/$part.ark"
  done
  each train-nap --rank "$nap_rank" "$dir/train.ark" "$data/train/utt2spk" "$dir/nap"
  for part in enroll cohort; do
    each train-svm --nap "$dir/nap" "$dir/background.ark" "$dir/$part.ark" "$data/$part/utt2spk" "$dir/${part}_models.ark"
  done
  each score --trials "$data/trials" "$dir/enroll_models.ark" "$dir/test.ark" "$dir/raw_scores.txt"
  step score "$dir/cohort_models.ark" "$dir/test.ark" "$dir/cohort_scores.txt"
  step tnorm "$dir/raw_scores.txt" "$dir/cohort_scores.txt" "$exp/scores/$kernel.txt"
}

[[ " $kernels " == *" eslr "* && " $kernels " == *" gsv "* ]] || die "kernels must include eslr and gsv"
dellk validate --skip-failed="$skip_failed" "$data"
array "$nj" features
merge_shards "$exp"/feats/{train,background,cohort,enroll,test}
array 1 start_ubms || die "if there is too little speech for these settings, try --conf $root/conf/demo.conf"
for ((pass = 1; pass <= ubm_passes; pass++)); do
  array "$nj" em_pass "$pass"
  for dir in "$exp"/{counts,means}; do
    shards "$dir/acc.$pass"
    step update-ubm "$dir/ubm.$((pass - 1))" "${files[@]}" "$dir/ubm.$pass"
  done
done
array "$nj" statistics
merge_shards "$exp"/{counts,means}/{train,background,cohort,enroll,test}
array "$(wc -w <<<"$kernels")" back_end
step fuse "$exp"/scores/{eslr,gsv}.txt "$exp/scores/eslr+gsv.txt"
printf '%s\n' "eslr counts/ubm.$ubm_passes" "gsv means/ubm.$ubm_passes" >"$exp/systems.txt" # for dellk export
files=()
for system in $kernels eslr+gsv; do files+=("$exp/scores/$system.txt"); done
results "${files[@]}"
