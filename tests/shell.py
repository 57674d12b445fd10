#!/usr/bin/env python3
"""tests/shell.py [COMMAND...]: brings up a test cluster, and runs a shell or COMMAND on its head.

There, srun and sbatch work, hpclaunch is the build's, and `on HOST COMMAND...` runs on another host.
For mpiexec, $RSH stands in for ssh and $NODEFILE lists the nodes. The cluster ends with the command.
"""

import os
import subprocess
import sys

from support.cluster import Cluster, why_unavailable
from support.paths import BINARY

if sys.argv[1:2] in (["-h"], ["--help"]):
    sys.exit(print(__doc__))
if problem := why_unavailable():
    sys.exit(problem)
with Cluster() as cluster:
    path = f"{cluster.dir}:{BINARY.parent}:{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, "RSH": str(cluster.rsh), "NODEFILE": str(cluster.nodefile)}
    sys.exit(subprocess.call([*cluster.on(cluster.head), *(sys.argv[1:] or ["bash"])], env=env))
