#!/usr/bin/env bash
# dellk's most accurate system. It fits itself to the data: held-out training speakers choose among GSV, ESLR codebooks
# and pooled vectors on several front ends, and among their back ends. Run it again to resume.
# usage: recipes/best/run.sh [--conf FILE] [--SETTING VALUE]... DATA EXP
# shellcheck disable=SC2154,SC2086  # settings come from conf/best.conf, and some hold several words
source "$(dirname "$0")/../common.sh"
start best "$@"

names=()
for name in $extractors; do
  [[ $name =~ _(gsv|eslr|pooled)$ ]] || die "the extractor $name must end in _gsv, _eslr or _pooled"
  [[ $systems && " $systems " != *" ${name%_*} "* ]] || names+=("$name")
done
for system in $systems; do [[ " ${names[*]%_*} " == *" $system "* ]] || names+=("${system}_gsv"); done
((${#names[@]})) || die "extractors is empty; see $0 --help"
front_ends=$(printf '%s\n' "${names[@]%_*}" | sort -u)
for system in $front_ends; do
  check extract-mfcc --config "$root/conf/front_ends/$system.conf" $mfcc_opts --channel "$channel"
done
for copy in $copies; do check extract-vectors --config "$root/conf/copies/$copy.conf"; done
check cut-pieces --folds "$folds" --most-pieces "$pieces"
check train-extractor --kind gsv --codebooks "$codebooks" --columns "$codebook_columns" --relevance "$relevance" \
  --num-gauss "$((num_gauss > codebook_size ? num_gauss : codebook_size + !codebook_size))"
check try-back-ends --nap-rank "$nap_rank"
[[ -z $network || -f $network ]] || die "there is no file $network; make it with dellk import-network"
lock_exp

cut=$exp/pieces$(variant folds pieces channel)
vectors=$cut/vectors$(variant num_gauss codebook_size codebooks codebook_columns relevance ubm_utterances mfcc_opts)
chosen=$vectors/choice$(variant extractors systems network copies nap_rank)
[[ -z $network ]] || names+=(network)

# fact NAME: what cut-pieces measured.
fact() {
  sed -n "s/^$1=//p" "$cut/facts.conf"
}

# power_of_two MOST LOW HIGH: the largest one up to MOST, within those bounds.
power_of_two() {
  local size=$2
  while ((2 * size <= $1 && size < $3)); do size=$((2 * size)); done
  echo "$size"
}

# extract NAME DATA_DIR OPTIONS...: one pass over the audio serves all the extractors.
extract() {
  queue_shards extract extract-vectors --compress --channel "$channel" "${@:3}" "${names[@]/#/$vectors/extractors/}" \
    "$2" "$vectors/{}/$1/split$nj/JOB.ark"
}

if stage 1 "lists, and training pieces like the real trials"; then
  make_lists
  step cut-pieces --skip-failed="$skip_failed" --folds "$folds" --most-pieces "$pieces" --channel "$channel" "$exp/lists" "$cut"
fi

if stage 2 "extractors, sized to the speech"; then
  # A Gaussian needs about ten frames of an enrolment, and 20 s of training speech.
  most=$((10 * $(fact enrolment_seconds) < $(fact train_seconds) / 20 ? 10 * $(fact enrolment_seconds) : $(fact train_seconds) / 20))
  gaussians=$(power_of_two "$most" 8 256)
  # Snippets of many recordings, so that the mixtures do not learn the held-out speakers.
  awk '$4 > $3 + 6 { $4 = $3 + 6 } 1' "$cut/all/segments" >"$cut/snippets"
  for system in $front_ends; do
    front_end=(--config "$root/conf/front_ends/$system.conf" --sample-frequency "$(fact sample_frequency)")
    wide=$root/conf/front_ends/$system.wide.conf
    [[ $(fact sample_frequency) == 8000 || ! -f $wide ]] || front_end+=(--config "$wide")
    queue features dellk extract-mfcc --resume --skip-failed --allow-upsample "${front_end[@]}" $mfcc_opts \
      --channel "$channel" --segments "$cut/snippets" --limit "$ubm_utterances" "$cut/all" "$vectors/features/$system.ark"
  done
  launch features
  for name in "${names[@]}"; do
    case $name in
      *_gsv) options=(--kind gsv --num-gauss "$((num_gauss ? num_gauss : gaussians))" --relevance "$relevance") ;;
      *_pooled) options=(--kind pooled) ;;
      *_eslr)
        options=(--kind codebooks --codebooks "$codebooks" --columns "$codebook_columns")
        options+=(--num-gauss "$((codebook_size ? codebook_size : $(power_of_two "$((8 * gaussians))" 64 1024)))")
        ;;
      network) step copy "$network" "$vectors/extractors/network" && continue ;;
    esac
    queue extractors dellk train-extractor --resume "${options[@]}" "$vectors/features/${name%_*}.ark" "$vectors/extractors/$name"
  done
  launch extractors
fi

if stage 3 "vectors"; then
  narrow=()
  [[ $(fact narrow_recordings) == 0 ]] || narrow=(--allow-upsample)
  extract evaluated "$exp/lists/evaluated" "${narrow[@]}"
  extract pieces "$cut/all" --skip-failed --allow-upsample
  for copy in $copies; do extract "$copy" "$cut/all" --skip-failed --allow-upsample --config "$root/conf/copies/$copy.conf"; done
  launch extract
  for name in "${names[@]}"; do
    for set in evaluated pieces $copies; do
      ((nj == 1)) || queue merge dellk merge --resume "$vectors/$name/$set/split$nj"/*.ark "$vectors/$name/$set/all.scp"
    done
  done
  launch merge
fi

# table EXTRACTOR SET: where those vectors are.
table() {
  if ((nj == 1)); then echo "$vectors/$1/$2/split1/1.ark"; else echo "$vectors/$1/$2/all.scp"; fi
}

if stage 4 "back ends on held-out speakers, and the choice"; then
  tryouts=()
  for name in "${names[@]}"; do
    options=()
    for copy in $copies; do options+=(--copies "$(table "$name" "$copy")"); done
    tryouts+=("$vectors/tryouts$(variant copies nap_rank)/$name")
    queue tryouts dellk try-back-ends --resume --nap-rank "$nap_rank" "${options[@]}" "$cut" "$(table "$name" pieces)" "${tryouts[-1]}"
  done
  launch tryouts
  step choose-systems "$cut" "${tryouts[@]}" "$chosen"
  cp "$chosen/choices.txt" "$exp/choices.txt"
  cat "$exp/choices.txt" >&2
fi

if stage 5 "the chosen back ends, on all training speakers"; then
  while read -r name extractor scorer size with_copies top; do
    options=(--scorer "$scorer" --nap-rank "$size")
    [[ $scorer == cosine ]] || options=(--scorer "$scorer" --projection-opts "--pca-dim $size --at-most")
    ((top == 0)) || options+=(--norm s --norm-top "$top")
    for copy in $copies; do ((with_copies == 0)) || options+=(--copies "$(table "$extractor" "$copy")"); done
    queue back_end bash "$root/recipes/back_end.sh" "${options[@]}" --skip-failed "$skip_failed" --train-lists "$cut" \
      --train-table "$(table "$extractor" pieces)" "$exp/lists" "$(table "$extractor" evaluated)" "$chosen/$name"
  done <"$chosen/back_ends"
  launch back_end
fi

if stage 6 "fusion and results"; then
  while read -r system members; do
    files=()
    for name in $members; do files+=("$chosen/$name/scores.txt"); done
    step fuse --calibration "$chosen/$system.calibration" "${files[@]}" "$chosen/$system.txt"
    publish "$system" "$chosen/$system.txt"
  done <"$chosen/systems"
  step calibrate-folds --channel "$channel" "$exp/lists" "$cut" "$chosen"/best.{members,txt} "$exp/evidence" || {
    rm -f "$exp/evidence"
    echo "$0: the scores are complete, but a model that is exported from them will need dellk adapt" >&2
  }
  finish best best "$(cut -d ' ' -f 1 "$chosen/systems" | paste -sd ' ')" --llr
fi
