#!/usr/bin/env bash
# The paper's recipe, scaled down, on voices that dellk synthesises.
# usage: recipes/demo/run.sh DIR [options of the paper's recipe]
source "$(dirname "$0")/../common.sh"
dir=${1:-exp/demo}
if [[ " $* " == *" --help "* || " $* " == *" -h "* ]]; then
  echo "usage: $0 [DIR [--SETTING VALUE]...]"
  echo "DIR is exp/demo by default. The settings are those of recipes/paper/run.sh --help, with these changes:"
  cat "$root/conf/demo.conf"
  exit
fi
[[ $dir != -* ]] || die "$dir is not a folder; give DIR before any option"

[[ -d $dir/synthetic_audio ]] || dellk synthesize "$dir/synthetic_audio"
[[ -d $dir/data ]] || dellk prepare-data "$dir/synthetic_audio" "$dir/data"
bash "$root/recipes/paper/run.sh" --conf "$root/conf/demo.conf" "${@:2}" "$dir/data" "$dir/synthetic"
echo "These voices are synthetic: the figures show that dellk works, not how well it does on people."
echo "DET plot: $dir/synthetic/det.png   Report: $dir/synthetic/report.html"
