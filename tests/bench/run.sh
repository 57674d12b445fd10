#!/usr/bin/env bash
# tests/bench/run.sh [--write] [NAME...]: installs what is missing, makes a release build, and benchmarks it.
set -euo pipefail
cd "$(dirname "$0")/../.."
source deploy/setup/install.sh

tree=build-release
! grep -qsx CMAKE_BUILD_TYPE:STRING=Release build/CMakeCache.txt || tree=build
{
  install_debian build test
  install_python
  configure $tree -DCMAKE_BUILD_TYPE=Release -DBUILD_TESTING=ON
  build $tree --target benchmarks
} >&2
HPCLAUNCH_BIN=$tree/bin/hpclaunch PYTHONPATH=tests exec "$python" -m bench.run "$@"
