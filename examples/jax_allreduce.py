"""A collective over every device of a JAX job, with no arguments to initialize().

srun hpclaunch --jax --nproc-per-node gpu --max-restarts 1 jax_allreduce.py --kill-rank 3
"""

import argparse
import os
import signal

import jax
from jax.experimental import multihost_utils

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--kill-rank", type=int, help="this process dies in the first attempt")
arguments = parser.parse_args()

jax.distributed.initialize()

attempt = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
process = jax.process_index()
terms = jax.numpy.full(jax.local_device_count(), process + 1)
total = jax.pmap(lambda term: jax.lax.psum(term, "device"), axis_name="device")(terms)
print(
    f"attempt {attempt} RANK {os.environ['RANK']} is process {process} of {jax.process_count()}, "
    f"sum {total.addressable_data(0).item()}",
    flush=True,
)
multihost_utils.sync_global_devices("printed")
if attempt == 0 and process == arguments.kill_rank:
    os.kill(os.getpid(), signal.SIGKILL)
multihost_utils.sync_global_devices("done")
