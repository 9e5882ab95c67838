#!/usr/bin/env bash
# The usual baselines: GMM-UBM, i-vectors with cosine and with PLDA, and a pretrained network if one is given.
# usage: recipes/baselines/run.sh [--conf FILE] [--SETTING VALUE]... DATA EXP
# shellcheck disable=SC2154,SC2086  # settings come from conf/baselines.conf, and *_opts hold several words
source "$(dirname "$0")/../common.sh"
start baselines "$@"

for system in $systems; do
  [[ $system =~ ^(gmm_ubm|ivector_cosine|ivector_plda)$ ]] || die "there is no system $system; see $0 --help"
done
[[ $systems$network =~ [^\ ] ]] || die "systems is empty, and there is no network; give one or the other"
[[ -z $network || -f $network ]] || die "there is no file $network; make it with dellk import-network"
[[ -z $network_opts ]] || check extract-vectors $network_opts
check extract-mfcc --sample-frequency "$((sample_frequency ? sample_frequency : 16000))" $mfcc_opts
check finish-feats $finish_opts
check train-ubm --num-gauss "$num_gauss"
check train-ivector --ivector-dim "$((ivector_dim + !ivector_dim))" --em-steps "$ivector_passes"
check make-models --relevance "$relevance"
check_data
lock_exp

feats=$exp/features$(variant mfcc_opts finish_opts sample_frequency)
ubm=$feats/ubm$(variant num_gauss)
ivectors=$ubm/ivectors$(variant ivector_dim ivector_passes)
embeddings=$exp/network$(variant network network_opts)
declare -A dirs=(
  [gmm_ubm]=$ubm/gmm_ubm$(variant relevance) [ivector_cosine]=$ivectors/cosine [ivector_plda]=$ivectors/plda
  [network]=$embeddings/cosine
)

if stage 1 "lists"; then
  make_lists
fi

if [[ $systems ]] && stage 2 "features"; then
  front_end=()
  if [[ -f $exp/lists/all/wav.scp ]]; then
    rate=$sample_frequency
    if ((rate == 0)); then
      step measure-band "$exp/lists/all" "$exp/lists/rate"
      rate=$(<"$exp/lists/rate")
    fi
    front_end=(--config "$root/conf/front_ends/plain.conf" --sample-frequency "$rate")
    ((rate <= 8000)) || front_end+=(--config "$root/conf/front_ends/plain.wide.conf")
  fi
  make_features "$feats" "$finish_opts" "${front_end[@]}" $mfcc_opts
fi

if [[ $systems ]] && stage 3 "the UBM"; then
  queue ubm dellk train-ubm --resume --num-gauss "$num_gauss" --covariance diag "$feats/train.scp" "$ubm/ubm"
  launch ubm
fi

if [[ $systems == *ivector* ]] && stage 4 "the i-vector extractor"; then
  queue_shards statistics accumulate-stats --first-order "$ubm/ubm" "$feats/all.scp" "$ubm/stats/split$nj/JOB.ark"
  launch statistics
  merge_shards "$ubm/stats"
  merge_shards "$ubm/stats" train
  dim=$(($(wc -l <"$ubm/stats/train.scp") / 10))
  dim=$((ivector_dim ? ivector_dim : dim > 200 ? 200 : dim < 2 ? 2 : dim))
  across_jobs=$((nj > 1 ? ivector_passes : 0)) # one job does all its steps in one process
  queue extractor dellk train-ivector --resume --ivector-dim "$dim" --em-steps "$((ivector_passes - across_jobs))" \
    "$ubm/ubm" "$ubm/stats/train.scp" "$ivectors/extractor.0"
  launch extractor
  for ((pass = 1; pass <= across_jobs; pass++)); do
    earlier=$ivectors/extractor.$((pass - 1))
    queue_shards extractor accumulate-ivector "$earlier" "$ubm/stats/train.scp" "$ivectors/split$nj/acc.$pass.JOB"
    launch extractor
    sums=("$ivectors/split$nj/acc.$pass".*)
    if ((nj >= 16)); then # one process would take longer to add them than the jobs took to make them
      adders=$(awk -v count="$nj" 'BEGIN { print int(sqrt(count)) }')
      partial=$ivectors/split$nj/sum.$pass
      nj=$adders queue_shards extractor sum-ivector-accs "${sums[@]}" "$partial.JOB"
      launch extractor
      sums=("$partial".*)
    fi
    step update-ivector "$earlier" "${sums[@]}" "$ivectors/extractor.$pass"
  done
  queue_shards ivectors extract-vectors "$ivectors/extractor.$across_jobs" "$ubm/stats/all.scp" "$ivectors/split$nj/JOB.ark"
  launch ivectors
  merge_shards "$ivectors"
fi

if [[ $network ]] && stage 5 "the network's embeddings"; then
  queue_shards network extract-vectors $network_opts "$network" "$exp/lists/evaluated" "$embeddings/split$nj/JOB.ark"
  launch network
  merge_shards "$embeddings"
fi

if stage 6 "back ends"; then
  for system in $systems ${network:+network}; do
    table=$ivectors/all.scp
    case $system in
      gmm_ubm) options=(--scorer "$ubm/ubm" --model-opts "--relevance $relevance" --norm t) table=$feats/all.scp ;;
      ivector_cosine) options=(--scorer cosine --projection-opts "--lda-dim 200 --at-most") ;;
      ivector_plda) options=(--scorer plda --projection-opts --normalise-length) ;;
      network) options=(--scorer cosine) table=$embeddings/all.scp ;;
    esac
    queue back_end bash "$root/recipes/back_end.sh" "${options[@]}" --skip-failed "$skip_failed" "$exp/lists" "$table" "${dirs[$system]}"
  done
  launch back_end
fi

if stage 7 "results"; then
  for system in $systems ${network:+network}; do publish "$system" "${dirs[$system]}/scores.txt"; done
  finish "$system" "$systems ${network:+network}" --bootstrap 1000
fi
