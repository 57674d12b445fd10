#!/bin/bash
# TinyGPU, JAX on one node. Run this in the shell of: salloc.tinygpu --gres=gpu:v100:4 --partition=v100

# For mpi4py and mpi4jax on the site's Open MPI, give --mpi=pmix in place of --jax.
hpclaunch --nproc-per-node gpu --jax -- python train.py
