"""The test cluster does what the other tests rely on."""

import socket
from pathlib import Path

import pytest

from support import LAUNCHERS, PYTHON, ROOT, alive, wait_until


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_each_launcher_reaches_each_node(cluster, sandbox, launcher):
    job = sandbox.run(cluster.launcher(launcher, tasks_per_node=2), "hostname")
    assert sorted(job.stdout.split()) == sorted(cluster.nodes * 2)


def test_slurm_serves_a_user_who_is_not_root(cluster, sandbox):
    job = sandbox.run(cluster.on(cluster.head), sandbox.unprivileged(), "srun", "--gres=gpu:2", "id", "-u")
    assert job.stdout == "65534\n"


def test_a_partition_drops_packets_on_every_network_until_it_heals(network, sandbox):
    network.add_network("ib0", ipv4=False, ipv6=True, suffix="i")
    listen = f"import socket, time; s = socket.create_server(('', 80), family={socket.AF_INET6:d}, "
    listen += "dualstack_ipv6=True); print('listening', flush=True); time.sleep(600)"
    sandbox.start(network.on("node7"), PYTHON, "-c", listen).wait_for_output("listening")

    def connect(source, target, patience):
        dial = f"import socket; socket.create_connection(('{target}', 80), {patience})"
        return sandbox.run(network.on(source), PYTHON, "-Sc", dial, status=None).stderr

    network.partition("node7")
    assert "timed out" in connect("node8", "node7", 0.2)
    assert "timed out" in connect("node8", "node7i", 0.2)
    assert connect("head", "node7", 60) == ""
    network.heal()
    assert connect("node8", "node7", 60) == connect("node8", "node7i", 60) == ""


def test_a_cluster_goes_when_its_owner_is_killed(cluster, sandbox):
    owner = sandbox.start(PYTHON, ROOT / "tests/shell.py", "sh", "-c", "echo $$ $RSH; exec sleep 600")
    [(pid, rsh)] = owner.wait_for_output(r"^(\d+) (\S+)\n")
    owner.kill()
    wait_until(lambda: not alive(int(pid)) and not Path(rsh).parent.exists())
