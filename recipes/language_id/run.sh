#!/usr/bin/env bash
# Language identification from character n-grams, with the kernels, SVM and scoring that serve speech.
# It trains on some programs' translated messages and tests on other programs'.
# usage: recipes/language_id/run.sh [--conf FILE] /usr/share/locale EXP
# shellcheck disable=SC2154  # settings come from the conf file
source "$(dirname "$0")/../common.sh"
start language_id "$@"
check train-vocab --order "$order"
command -v msgunfmt >/dev/null || die "msgunfmt is missing; install the gettext package"

messages() {
  bash "$root/recipes/language_id/translations.sh" "$data" "$languages" "$1" "$min_characters"
}

# Evenly spaced messages of each language.
thin_out() {
  awk -F- -v most="$per_language" 'NR == FNR { total[$1]++; next }
    int(++seen[$1] * most / total[$1]) > int((seen[$1] - 1) * most / total[$1])' "$1" "$1"
}

training=$(messages "$train_programs")
[[ $training ]] || die "$data has no translations of $train_programs; install those packages with their locales"
lock_exp
printf '%s\n' "$training" >"$exp/train.all"
# Programs share some messages, and none of those may be tested.
messages "$test_programs" | awk '{ text = $0; sub(/^[^ ]+ /, "", text) } NR == FNR { known[text]; next } !(text in known)' \
  "$exp/train.all" - >"$exp/test.all"
for part in train test; do
  thin_out "$exp/$part.all" >"$exp/$part.txt"
  sed -E 's/^(([^ ]+)-[0-9]+) .*/\1 \2/' "$exp/$part.txt" >"$exp/$part.utt2class"
done

step train-vocab --unit char --order "$order" "$exp/train.txt" "$exp/vocab"
for part in train test; do step count-symbols "$exp/vocab" "$exp/$part.txt" "$exp/$part.ark"; done
for kernel in el elr eslr; do
  dir=$exp/$kernel
  for part in train test; do step make-supervectors --kernel "$kernel" "$exp/vocab" "$exp/$part.ark" "$dir/$part.ark"; done
  step train-svm "$dir/train.ark" "$dir/train.ark" "$exp/train.utt2class" "$dir/models.ark"
  step score "$dir/models.ark" "$dir/test.ark" "$dir/scores.txt"
  step eval-classes --output "$dir/results.txt" "$dir/scores.txt" "$exp/test.utt2class"
  printf '%-5s %s\n' "$kernel" "$(<"$dir/results.txt")"
done >"$exp/results.txt"
cat "$exp/results.txt"
