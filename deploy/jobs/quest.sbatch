#!/bin/bash
# Quest, two GPUs on each of two shared nodes: sbatch -A ACCOUNT quest.sbatch
#SBATCH --partition=gengpu
#SBATCH --nodes=2 --ntasks-per-node=2 --gres=gpu:a100:2 --cpus-per-task=4
#SBATCH --time=01:00:00

# A node's two tasks run one worker each. The port is derived from the job, so neighbours do not collide.
srun hpclaunch -- python train.py
