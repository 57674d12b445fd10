"""Hosts with misleading names, several interfaces, IPv6 and firewalls."""

import re

import pytest

from support import LAUNCHERS
from support.world import WHO, hosts_by_rank, run_tasks, start_tasks, step, workers

TWO = ["node7", "node8"]


def steps(nodes=TWO, names=None):
    return [(host, step(names or nodes, index)) for index, host in enumerate(nodes)]


def network_of(*outputs):
    """The MASTER_ADDR and GLOO_SOCKET_IFNAME that all workers of a whole world agree on."""
    assert hosts_by_rank(*outputs) == TWO
    [choice] = {(worker.master, worker.interface) for worker in workers(*outputs)}
    return choice


def rename(cluster, host, edit):
    cluster.hosts_file(host).write_text(edit(cluster.hosts_file(host).read_text()))


def drop(cluster, host, rule):
    chain = "add table inet wall; add chain inet wall in { type filter hook input priority 0; }"
    cluster.sh(host, f"nft '{chain}; add rule inet wall in {rule} drop'")


@pytest.mark.parametrize("launcher", LAUNCHERS)
@pytest.mark.parametrize("flags", [[], ["--rdzv-endpoint", "node7"]], ids=["no flags", "endpoint"])
def test_a_name_that_resolves_to_loopback_on_its_own_host_misleads_nobody(cluster, sandbox, launcher, flags):
    for host in TWO:
        rename(cluster, host, lambda text, host=host: text.replace(cluster.address(host), "127.0.1.1"))
    job = sandbox.run(cluster.launcher(launcher, nodes=2), "hpclaunch", flags, WHO)
    assert network_of(job) == (cluster.address("node7"), "eth0")


def test_a_loopback_endpoint_is_set_aside_in_a_launch_of_several_nodes(cluster, sandbox):
    flags = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.1.1:29500"]
    job = sandbox.run(cluster.launcher("hydra", nodes=2), "hpclaunch", flags, WHO)
    assert network_of(job) == (cluster.address("node7"), "eth0")
    assert job.stderr.count("cannot reach 127.0.1.1:29500") == 1


@pytest.mark.parametrize("bridge", ["docker0", "a0"])
@pytest.mark.parametrize("same_everywhere", [True, False])
def test_the_address_comes_from_the_connection_that_worked(network, sandbox, bridge, same_everywhere):
    for index, host in enumerate(TWO):
        address = f"10.78.0.{1 if same_everywhere else index + 1}/24"
        network.sh(host, f"ip link add {bridge} up type bridge; ip address add dev {bridge} {address}")
    # The real network comes after the bridge.
    network.add_network("eth1", suffix="")
    for host in TWO:
        network.sh(host, "ip link delete eth0")
        rename(network, host, lambda text: re.sub(r"10\.77\.0\..*\n", "", text))
    job = sandbox.run(network.launcher("hydra", nodes=2), "hpclaunch", WHO)
    assert network_of(job) == (network.address("node7", "eth1"), "eth1")


@pytest.mark.parametrize(
    "flags",
    [["--host-suffix", "i"], ["--interface", "ib0"], ["--interface", "ib"], ["--interface", "10.77.1.0/24"]],
    ids=" ".join,
)
def test_flags_choose_the_network(network, sandbox, flags):
    network.add_network("ib0", suffix="i")
    fast = (network.address("node7", "ib0"), "ib0")
    assert network_of(*run_tasks(sandbox, network, steps(), flags, WHO)) == fast
    assert network_of(sandbox.run(network.launcher("hydra", nodes=2), "hpclaunch", flags, WHO)) == fast
    drop(network, "node7", "iifname eth0")
    assert network_of(*run_tasks(sandbox, network, steps(), flags, WHO)) == fast


def test_an_interface_that_a_host_lacks_is_refused_with_those_it_has(network, sandbox):
    job = sandbox.run(network.on("node7"), "hpclaunch", "--interface", "hsn", WHO, status=2)
    assert re.search(r"'hsn' matches nothing on node7.*eth0 \(10\.77\.0\.2\)", job.stderr)


def test_a_head_that_is_reachable_only_under_another_name_is_still_the_head(network, sandbox):
    network.add_network("ib0", suffix="i")
    drop(network, "node7", "iifname eth0")
    fast = (network.address("node7", "ib0"), "ib0")
    assert network_of(*run_tasks(sandbox, network, steps(), WHO)) == fast
    # Nor need it know that name itself.
    rename(network, "node7", lambda text: text.replace("node7i", "unknown"))
    assert network_of(*run_tasks(sandbox, network, steps(), "--rdzv-endpoint", "node7i", WHO)) == fast


def test_a_host_file_places_hosts_by_name_short_or_full(network, sandbox):
    for host in network.nodes:
        rename(network, host, lambda text: re.sub(r"(node\d+)", r"\1 \1.cluster.test", text))
    (sandbox.dir / "hosts").write_bytes(
        b"\xef\xbb\xbfNODE66.cluster.test slots=4\r\nnode7:4\r\n" + network.address("node8").encode()
    )
    agents = run_tasks(sandbox, network, [(host, {}) for host in network.nodes], "--hostfile", "hosts", WHO)
    assert hosts_by_rank(*agents) == ["node66", "node7", "node8"]
    stranger = sandbox.run(network.on("head"), "hpclaunch", "--hostfile", "hosts", WHO, status=2)
    assert re.search(r"'head'.*NODE66\.cluster\.test, node7", stranger.stderr)


@pytest.mark.unsanitized  # LeakSanitizer cannot run under strace.
def test_a_numeric_endpoint_asks_no_resolver(network, sandbox):
    def files_opened(endpoint):
        trace = ["strace", "-f", "-e", "trace=%file", "-A", "-o", f"trace.{endpoint}"]
        flags = ["--nnodes", 2, "--rdzv-endpoint", endpoint, "--", "true"]
        for agent in [sandbox.start(network.on(host), trace, "hpclaunch", flags) for host in TWO]:
            agent.wait()
        return (sandbox.dir / f"trace.{endpoint}").read_text()

    assert "/etc/hosts" in files_opened("node7")
    assert not re.search(r"/etc/(hosts|resolv)", files_opened(network.address("node7")))


def test_ipv6_alone_works_by_name_by_address_and_by_exchange(network, sandbox):
    network.add_ipv6()
    for host in TWO:
        network.sh(host, "ip -4 address flush dev eth0")
    address = network.address("node7", ipv6=True)
    by_hand = [(host, {}) for host in TWO]
    hydra = [(host, {"PMI_RANK": rank, "PMI_SIZE": 2}) for rank, host in enumerate(TWO)]
    for agents in (
        run_tasks(sandbox, network, steps(), WHO),
        run_tasks(sandbox, network, hydra, WHO),
        run_tasks(
            sandbox,
            network,
            by_hand,
            "--nnodes",
            2,
            "--rdzv-backend",
            "c10d",
            "--rdzv-endpoint",
            f"[{address}]:29500",
            WHO,
        ),
    ):
        assert network_of(*agents) == (address, "eth0")
        assert not any("warning" in agent.stderr for agent in agents)
    assert hosts_by_rank(sandbox.run(network.on("node7"), "hpclaunch", WHO)) == ["node7"]


@pytest.mark.parametrize("fault", ["disabled", "dropped"])
def test_ipv4_works_where_the_first_address_is_a_dead_ipv6_one(network, sandbox, fault):
    network.add_ipv6()
    rename(network, "node8", lambda text: "".join(text.splitlines(keepends=True)[::-1]))
    if fault == "dropped":
        drop(network, "node7", "meta nfproto ipv6")
        assert network.sh("node8", "getent ahosts node7").startswith("fd77")
    else:
        for host in TWO:
            network.sh(host, "sysctl -qw net.ipv6.conf.all.disable_ipv6=1")
    agents = run_tasks(sandbox, network, steps(), "--bootstrap", "nodelist", WHO)
    assert network_of(*agents) == (network.address("node7"), "eth0")
    assert not any("warning" in agent.stderr for agent in agents)


def test_an_agent_that_cannot_reach_the_head_lists_each_address_and_why(network, sandbox):
    network.add_ipv6()
    drop(network, "node7", "ip protocol tcp")
    flags = ["--rdzv-timeout", 1.5, "--", "true"]
    [named, unnamed] = start_tasks(
        sandbox, network, [("node8", step(names, 1)) for names in (TWO, ["nowhere", "node8"])], flags
    )
    assert re.search(r"10\.77\.0\.2:\d+ \(node7\): no answer", named.wait(75).stderr)
    assert re.search(r"\[fd77:1::2\]:\d+ \(node7\): Connection refused", named.stderr)
    assert re.search(r"the name 'nowhere': Name or service not known", unnamed.wait(75).stderr)


def test_a_port_range_covers_every_port_that_is_opened_or_reserved(network, sandbox):
    for host in TWO:
        drop(network, host, "tcp flags syn / syn,ack tcp dport != 7000-7003")
    worker = sandbox.write(
        "worker",
        """
        #!/bin/bash
        echo "ports $MASTER_PORT $EXTRA $(ss -Hltn | grep -oP ':\\K[0-9]+' | xargs)"
        "$@" && exit $((RANK && !TORCHELASTIC_RESTART_COUNT))
        """,
    )
    flags = ["--port-range", "7000-7003", "--max-restarts", 1, "--env", "EXTRA={port}", "--", worker, WHO[1:]]
    hydra = [(host, {"PMI_RANK": rank, "PMI_SIZE": 2}) for rank, host in enumerate(TWO)]
    for tasks in (steps(), hydra):
        output = "".join(agent.stdout for agent in run_tasks(sandbox, network, tasks, flags))
        ports = {int(port) for line in re.findall(r"ports (.*)", output) for port in line.split()}
        assert len(ports) >= 3
        assert ports <= {7000, 7001, 7002, 7003}


def test_two_hosts_that_claim_node_rank_zero_are_both_named(network, sandbox):
    flags = ["--nnodes", 2, "--node-rank", 0, "--master-addr", "node7", "--", "true"]
    agents = start_tasks(sandbox, network, [(host, {}) for host in TWO], flags)
    assert "node7 and node8 both claim node rank 0" in "".join(agent.wait(2).stderr for agent in agents)
