#!/bin/bash
# Every worker is an MPI rank, as for PyTorch's MPI backend on MVAPICH-Plus: sbatch -A ACCOUNT mpi-workers.sbatch
#SBATCH --nodes=2 --ntasks-per-node=1 --exclusive
#SBATCH --time=01:00:00

# For Open MPI, give --mpi=pmix. Each restart is a new MPI world.
srun hpclaunch --nproc-per-node 4 --mpi=pmi1 --max-restarts 3 -- python train.py
