"""A worker that says where it is, and ways to start agents as launchers that cannot run here would."""

import re
from collections import namedtuple

Worker = namedtuple("Worker", "host rank size node local master port interface")

# It also proves that it can reach the store.
WHO = [
    "--",
    "bash",
    "-ec",
    ': <"/dev/tcp/$MASTER_ADDR/$MASTER_PORT"; echo "who $(hostname) $RANK $WORLD_SIZE $GROUP_RANK '
    '$LOCAL_RANK $MASTER_ADDR $MASTER_PORT ${GLOO_SOCKET_IFNAME:--}"',
]


def workers(*outputs):
    """What WHO printed, by rank. Takes processes and texts."""
    text = "\n".join(each if isinstance(each, str) else each.stdout for each in outputs)
    lines = (line.split() for line in re.findall(r"who ((?:\S+ ){7}\S+)", text))
    found = [Worker(*(int(word) if word.isdigit() else word for word in line)) for line in lines]
    return sorted(found, key=lambda worker: worker.rank)


def hosts_by_rank(*outputs):
    """Checks that the workers are one whole world."""
    found = workers(*outputs)
    assert [(worker.rank, worker.size) for worker in found] == [(i, len(found)) for i in range(len(found))]
    assert len({(worker.master, worker.port) for worker in found}) == 1
    return [worker.host for worker in found]


def step(nodes, index, job=1):
    """What srun sets for the one task of a node, for hosts that run no Slurm."""
    ranks = {"SLURM_PROCID": index, "SLURM_NODEID": index, "SLURM_LOCALID": 0}
    sizes = {"SLURM_STEP_NUM_NODES": len(nodes), "SLURM_STEP_NUM_TASKS": len(nodes)}
    lists = {"SLURM_STEP_NODELIST": ",".join(nodes), "SLURM_STEP_TASKS_PER_NODE": f"1(x{len(nodes)})"}
    return {"SLURM_JOB_ID": job, "SLURM_STEP_ID": 0, **ranks, **sizes, **lists}


def start_tasks(sandbox, cluster, tasks, *arguments):
    """Starts an agent for each (host, variables), the head last."""
    started = [sandbox.start(cluster.on(host), "hpclaunch", arguments, env=env) for host, env in tasks[::-1]]
    return started[::-1]


def run_tasks(sandbox, cluster, tasks, *arguments):
    return [agent.wait() for agent in start_tasks(sandbox, cluster, tasks, *arguments)]


def squat(sandbox, port, *, on=(), says=""):
    """Starts another program's listener, which accepts everyone and sends `says`."""
    program = (
        "import socket, sys\n"
        "server, held = socket.create_server(('', int(sys.argv[1]))), []\n"
        "print('listening', flush=True)\n"
        "while True:\n"
        "    held.append(server.accept()[0])\n"
        "    held[-1].send(sys.argv[2].encode())\n"
    )
    squatter = sandbox.start(on, "python", "-Sc", program, port, says)
    squatter.wait_for_output("listening")
    return squatter
