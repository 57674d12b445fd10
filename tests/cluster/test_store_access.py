"""Who may connect to the store."""

import pytest

from support import PYTHON

PING = r"""
    import socket, struct, sys

    with socket.create_connection((sys.argv[1], int(sys.argv[2]))) as client:
        try:
            client.sendall(b"\0" + struct.pack("=I", 0x3C85F7CE) + b"\x0dping")
            print("served" if client.recv(4) == b"ping" else "refused")
        except ConnectionError:
            print("refused")
"""


@pytest.mark.parametrize("widened", [False, True])
def test_only_the_jobs_nodes_are_served_on_any_of_their_networks(sandbox, network, widened):
    network.add_network("ib0", ipv6=True)
    master, member, outsider = network.nodes
    flags = [f"--store-allow={network.address(outsider, 'ib0')}/32"] if widened else []
    worker = ["--", "sh", "-c", 'echo "port $MASTER_PORT"; until [ -e done ]; do sleep 0.1; done']
    job = sandbox.start(network.launcher("hydra", nodes=2), sandbox.binary, flags, worker)
    port = job.wait_for_output(r"port (\d+)", count=2)[0]

    def answers(host):
        addresses = [network.address(master, *where) for where in (["eth0"], ["ib0"], ["ib0", True])]
        ping = [network.on(host), PYTHON, sandbox.write("ping.py", PING)]
        return [sandbox.run(ping, address, port).stdout.strip() for address in addresses]

    assert answers(member) == ["served"] * 3
    assert answers(outsider) == ["refused", "served" if widened else "refused", "refused"]
    sandbox.write("done", "")
    assert f"--store-allow {network.address(outsider)}" in job.wait().stderr


def test_a_job_on_one_host_can_be_opened_to_another(sandbox, network):
    master, outsider = network.nodes[:2]
    worker = ["--", "sh", "-c", 'echo "port $MASTER_PORT"; exec sleep 600']
    job = sandbox.start(network.on(master), sandbox.binary, "--store-allow=any", worker)
    [port] = job.wait_for_output(r"port (\d+)")
    ping = [network.on(outsider), PYTHON, sandbox.write("ping.py", PING), network.address(master), port]
    assert sandbox.run(ping).stdout == "served\n"
