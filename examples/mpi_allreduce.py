"""An all-reduce with mpi4py, in a world that survives the loss of a rank.

srun hpclaunch --mpi=auto --nproc-per-node 4 --max-restarts 1 mpi_allreduce.py --kill-rank 3
"""

import argparse
import os
import signal

from mpi4py import MPI

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--kill-rank", type=int, help="this rank dies in the first attempt")
arguments = parser.parse_args()

attempt = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
world = MPI.COMM_WORLD
node = world.Split_type(MPI.COMM_TYPE_SHARED)
print(
    f"attempt {attempt} RANK {os.environ['RANK']} is rank {world.rank} of {world.size}, "
    f"sum {world.allreduce(world.rank + 1)}, on a node of {node.size} from rank {node.bcast(world.rank)}",
    flush=True,
)
world.Barrier()
if attempt == 0 and world.rank == arguments.kill_rank:
    os.kill(os.getpid(), signal.SIGKILL)
world.Barrier()
