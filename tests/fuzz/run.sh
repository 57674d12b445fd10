#!/usr/bin/env bash
# tests/fuzz/run.sh [SECONDS [MODULE_NAME...]]: builds the fuzz targets, and runs each for SECONDS (5).
# Seeds come from tests/fuzz/seeds/MODULE_NAME/, and words from tests/fuzz/MODULE_NAME.dict.
set -euo pipefail
cd "$(dirname "$0")/../.."
tree=build-fuzz
seconds=${1:-5}
names=("${@:2}")
((${#names[@]})) || mapfile -t names < <(basename -s .cpp tests/fuzz/*.cpp)

[[ -f $tree/build.ninja ]] || cmake -S . -B $tree -G Ninja -DCMAKE_CXX_COMPILER=clang++-19 \
  -DCMAKE_BUILD_TYPE=Checked -DHPCLAUNCH_SANITIZE=ON -DHPCLAUNCH_FUZZ=ON >/dev/null
cmake --build $tree --parallel "$(nproc)" --target "${names[@]/#/fuzz_}"

for name in "${names[@]}"; do
  found=$tree/corpus/$name
  mkdir -p "$found"
  options=(-seed=1 -max_total_time="$seconds" -timeout=60 -artifact_prefix="$tree/$name-" "$found")
  [[ ! -d tests/fuzz/seeds/$name ]] || options+=("tests/fuzz/seeds/$name")
  [[ ! -f tests/fuzz/$name.dict ]] || options+=(-dict="tests/fuzz/$name.dict")
  "$tree/tests/fuzz/fuzz_$name" "${options[@]}" >"$found.log" 2>&1 || { tail -n 60 "$found.log"; exit 1; }
  echo "$name: $(tail -n 1 "$found.log")"
done
