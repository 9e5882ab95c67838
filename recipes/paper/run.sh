#!/usr/bin/env bash
# The paper's experiment, from audio to its Table 1 and Figure 1. Run it again to resume, or to add a variant.
# usage: recipes/paper/run.sh [--conf FILE] [--SETTING VALUE]... DATA EXP
# shellcheck disable=SC2154,SC2086  # settings come from conf/paper.conf, and *_opts hold several words
source "$(dirname "$0")/../common.sh"
start paper "$@"

large_options=(--num-gauss "$num_gauss" --hash-size "$hash_size" --shortlist-size "$shortlist_size")
small_options=(--num-gauss "$gsv_num_gauss" --covariance diag)
read -ra kernels <<<"${kernels,,}"
((${#kernels[@]})) || die "kernels is empty; name some of el, elr, eslr, rank and gsv"
for kernel in "${kernels[@]}"; do
  [[ $kernel =~ ^(el|elr|eslr|rank|gsv)$ ]] || die "there is no kernel $kernel; choose from el, elr, eslr, rank and gsv"
done
[[ -z $(printf '%s\n' "${kernels[@]}" | sort | uniq -d) ]] || die "kernels names one twice; list each once"
[[ $norm =~ ^(none|t|z|s|zt)$ ]] || die "norm is $norm; choose one of none, t, z, s and zt"
[[ -z $mfcc_opts ]] || check extract-mfcc $mfcc_opts
[[ -z $finish_opts ]] || check finish-feats $finish_opts
[[ ${kernels[*]} == gsv ]] || check train-ubm "${large_options[@]}"
check train-ubm "${small_options[@]}"
check make-supervectors --kernel gsv --tau "$tau" --relevance "$gsv_relevance"
check train-nap --rank "$nap_rank"
check_data
lock_exp

# Two UBMs: a large tied one quantizes frames into counts, and a small one gives GSV's means.
feats=$exp/features$(variant mfcc_opts finish_opts)
large=$feats/large_ubm$(variant num_gauss hash_size shortlist_size ubm_passes)
small=$feats/small_ubm$(variant gsv_num_gauss ubm_passes)
counts=$large/counts$(variant exact)
means=$small/means
back_end=svm$(variant nap_rank norm norm_top)
declare -A vectors
for kernel in el elr eslr rank; do vectors[$kernel]=$counts/$kernel$(variant tau); done
vectors[gsv]=$means/gsv$(variant gsv_relevance)

has() { [[ " ${kernels[*]} " == *" $1 "* ]]; }
needs_counts() { [[ ${kernels[*]} != gsv ]]; }

if stage 1 "lists"; then
  make_lists
fi

if stage 2 "features"; then
  make_features "$feats" "$finish_opts" $mfcc_opts
fi

if stage 3 "UBMs"; then
  ubms=()
  if needs_counts; then
    queue large_ubm dellk train-ubm --resume "${large_options[@]}" "$feats/train.scp" "$large/ubm.0"
    ubms+=("$large")
  fi
  if has gsv; then
    queue small_ubm dellk train-ubm --resume "${small_options[@]}" "$feats/train.scp" "$small/ubm.0"
    ubms+=("$small")
  fi
  { launch large_ubm && launch small_ubm; } || die "with too little speech, try --conf $root/conf/demo.conf"
  refine_ubms "$feats/train.scp" "$ubm_passes" "${ubms[@]}"
fi

if stage 4 "statistics"; then
  if needs_counts; then
    queue_shards counts accumulate-stats --exact="$exact" "$large/ubm.$ubm_passes" "$feats/all.scp" "$counts/split$nj/JOB.ark"
    launch counts
    merge_shards "$counts"
  fi
  if has gsv; then
    queue_shards means accumulate-stats --first-order "$small/ubm.$ubm_passes" "$feats/all.scp" "$means/split$nj/JOB.ark"
    launch means
    merge_shards "$means"
  fi
fi

if stage 5 "supervectors"; then
  for kernel in "${kernels[@]}"; do
    inputs=(--tau "$tau" "$large/ubm.$ubm_passes" "$counts/all.scp")
    if [[ $kernel == rank ]]; then
      merge_shards "$counts" background
      inputs+=(--background "$counts/background.scp")
    elif [[ $kernel == gsv ]]; then
      inputs=(--relevance "$gsv_relevance" "$small/ubm.$ubm_passes" "$means/all.scp")
    fi
    queue supervectors dellk make-supervectors --resume --kernel "$kernel" "${inputs[@]}" "${vectors[$kernel]}/all.ark"
  done
  launch supervectors
fi

if stage 6 "NAP, SVMs and normalised scores"; then
  for kernel in "${kernels[@]}"; do
    queue back_end bash "$root/recipes/back_end.sh" --nap-rank "${nap_rank#0}" --norm "$norm" --norm-top "$norm_top" \
      --skip-failed "$skip_failed" "$exp/lists" "${vectors[$kernel]}/all.ark" "${vectors[$kernel]}/$back_end"
  done
  launch back_end
fi

if stage 7 "fusion and results"; then
  for kernel in "${kernels[@]}"; do publish "$kernel" "${vectors[$kernel]}/$back_end/scores.txt"; done
  systems=${kernels[*]} exported=${kernels[-1]}
  if has eslr && has gsv; then
    fused=${vectors[eslr]}/$back_end/with_gsv$(variant gsv_num_gauss gsv_relevance).txt
    step fuse "${vectors[eslr]}/$back_end/scores.txt" "${vectors[gsv]}/$back_end/scores.txt" "$fused"
    publish eslr+gsv "$fused"
    systems+=" eslr+gsv" exported=eslr+gsv
  fi
  finish "$exported" "$systems"
fi
