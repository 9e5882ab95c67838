#!/usr/bin/env bash
# Print lines of "LANGUAGE-NUMBER text" from programs' installed translations. Needs gettext's msgunfmt and msgexec.
# usage: translations.sh LOCALE_DIR "LANGUAGES" "PROGRAMS" MIN_CHARACTERS
set -euo pipefail
LC_ALL=$(locale -a | grep -iE '^(C|en_US)\.utf-?8$' | sort | sed -n 1p) # macOS may have only the second
export LC_ALL

for language in $2; do
  for program in $3; do
    catalog=$1/$language/LC_MESSAGES/$program.mo
    [[ -f $catalog ]] || continue
    # The first entry is the catalog's header. Format codes, options and punctuation say nothing of the language.
    msgunfmt "$catalog" 2>/dev/null | msgconv --to-code=UTF-8 2>/dev/null | msgexec 0 2>/dev/null |
      tr '\n\000' ' \n' | tail -n +2
  done |
    sed -E 's/%[-0-9$.*]*[a-zA-Z]+|--?[a-z][-a-zA-Z=]*//g; s/[^[:alpha:]]+/ /g; s/^ | $//g' |
    while IFS= read -r message; do printf '%s\n' "${message,,}"; done |
    sed -nE "/^.{$4,200}$/p" | awk -v language="$language" '!seen[$0]++ { print language "-" NR, $0 }'
done
