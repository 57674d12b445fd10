#!/usr/bin/env bash
# Installs what is missing, builds hpclaunch, and trains a model on two agents through a crash.
set -euo pipefail
cd "$(dirname "$0")/.."
source deploy/setup/install.sh

install_debian build
python=python3
has_module $python torch || install_python

[[ -f build/CMakeCache.txt ]] || configure build -DBUILD_TESTING=OFF
build build

say "Training with two agents of two workers. Rank 3 is killed at step 25, and the job recovers."
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill; rm -rf "$work"' EXIT
port=$("$python" -c 'import socket; s = socket.socket(); s.bind(("", 0)); print(s.getsockname()[1])')
HPCLAUNCH_SECRET=$("$python" -c 'import secrets; print(secrets.token_hex())')
export HPCLAUNCH_SECRET
agent=(build/bin/hpclaunch --nnodes 2 --nproc-per-node 2 --rdzv-endpoint "127.0.0.1:$port" --max-restarts 1)
train=("$python" examples/train.py --device cpu --checkpoint "$work/model.pt" --crash-at 25)
"${agent[@]}" --node-rank 1 -- "${train[@]}" &
"${agent[@]}" --node-rank 0 -- "${train[@]}"
wait $!

say "Done. To install: cmake --install build --prefix ~/.local"
echo "In a Slurm job:   srun hpclaunch --nproc-per-node 4 -- python train.py"
