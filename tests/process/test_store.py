"""The native store, through PyTorch's own clients and through the flags that bear on it."""

import subprocess
from pathlib import Path

import pytest

from support import PYTHON, free_port
from support.offline import OFFLINE, can_go_offline

WORKERS = Path(__file__).parent / "workers"
SYSTEM_PYTHON = "/usr/bin/python3"

RAW_CLIENT = r"""
    import os, socket, struct

    def connect():
        client = socket.create_connection((os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])))
        client.sendall(b"\0" + struct.pack("=I", 0x3C85F7CE))
        return client

    def field(data):
        return struct.pack("=Q", len(data)) + data

    def add(client):
        try:
            client.sendall(b"\4" + field(b"count") + struct.pack("=q", 1))
            return struct.unpack("=q", client.recv(8))[0]
        except (OSError, struct.error):
            return "closed"
"""


def run_offline(sandbox, *arguments):
    if not can_go_offline():
        pytest.skip("needs a network namespace")
    env = {"TORCH_CPP_LOG_LEVEL": "ERROR", "GLOO_SOCKET_IFNAME": "lo"}
    return sandbox.run(OFFLINE, sandbox.binary, arguments, env=env, timeout=300)


@pytest.mark.torch
def test_answers_as_pytorchs_store_does(sandbox):
    run = run_offline(sandbox, WORKERS / "store_differential.py")
    operations = (
        "add append barrier check compare_set delete_key get list_keys multi_get multi_set num_keys "
        "queue_len queue_pop queue_push set wait"
    )
    assert set(run.stdout.split()) == {*operations.split(), "closed", "DistStoreError", "QueueEmptyError"}


@pytest.mark.torch
def test_ddp_fsdp_groups_and_checkpoints_run_on_it(sandbox):
    checks = ["ddp", "new_group", "fsdp_with_checkpoint"]
    run = run_offline(sandbox, "--nproc-per-node=3", WORKERS / "store_users.py", checks)
    assert sorted(run.stdout.splitlines()) == sorted(f"{name} passed" for name in checks * 3)


@pytest.mark.torch
def test_the_distributions_older_pytorch_runs_on_it(sandbox):
    probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('torch'))"
    if subprocess.run([SYSTEM_PYTHON, "-c", probe]).returncode:
        pytest.skip("needs the distribution's python3-torch")
    checks = ["ddp", "new_group", "delete_key"]
    command = ["--", SYSTEM_PYTHON, WORKERS / "store_users.py", checks]
    run = run_offline(sandbox, "--nproc-per-node=3", command)
    assert sorted(run.stdout.splitlines()) == sorted(f"{name} passed" for name in checks * 3)


@pytest.mark.torch
def test_in_reserve_mode_rank_zero_serves_the_store(sandbox):
    run = run_offline(
        sandbox, "--store-mode=reserve", "--nproc-per-node=3", WORKERS / "store_users.py", "ddp"
    )
    assert run.stdout.count("ddp passed") == 3


@pytest.mark.torch
def test_a_script_that_waits_at_its_own_port_gets_the_hint(sandbox):
    program = f"""
import torch.distributed as dist
dist.init_process_group("gloo", init_method="tcp://127.0.0.1:{free_port()}", rank=0, world_size=1)"""
    agent = sandbox.start_agent("--nproc-per-node=2", "--", PYTHON, "-c", program)
    agent.wait_for_output("tcp:// address with another port, nobody listens there", timeout=300)


def test_a_full_store_refuses_the_writer_and_names_the_flag(sandbox):
    script = """
    greedy = connect()
    greedy.sendall(b"\\1" + field(b"first") + field(bytes(700_000)))
    print(add(greedy))
    try:
        greedy.sendall(b"\\1" + field(b"second") + field(bytes(700_000)))
    except OSError:
        pass
    print(add(greedy), add(connect()))
    """
    run = sandbox.run_agent("--store-memory=1", sandbox.write("fill.py", RAW_CLIENT + script))
    assert run.stdout.split() == ["1", "closed", "2"]
    assert "more than 1 MiB" in run.stderr and "--store-memory" in run.stderr


@pytest.mark.unsanitized
def test_clients_past_the_descriptor_limit_are_reported_once_and_served_later(sandbox):
    # Each child holds 40 connections, so that only the agent runs out.
    script = """
    import signal, sys
    holders = []
    for _ in range(4):
        ready, tell = os.pipe()
        if (pid := os.fork()) == 0:
            held = [connect() for _ in range(40)]
            os.write(tell, b"x")
            signal.pause()
        os.read(ready, 1)
        holders.append(pid)
    late = connect()
    sys.stdin.readline()
    for pid in holders:
        os.kill(pid, signal.SIGKILL)
    print(add(late))
    """
    command = [sandbox.binary, "--", PYTHON, sandbox.write("crowd.py", RAW_CLIENT + script)]
    run = sandbox.start("prlimit", "--nofile=128", command, stdin=subprocess.PIPE)
    run.wait_for_output(r"cannot accept another.*limit of 128")
    run.popen.stdin.close()
    assert run.wait().stdout == "1\n"
    assert run.stderr.count("cannot accept") == 1


@pytest.mark.parametrize("flag", ["--store-allow=node7", "--store-allow=192.0.2.0/33", "--store-memory=0"])
def test_a_bad_limit_is_a_usage_error(sandbox, flag):
    run = sandbox.run_agent(flag, "--", "true", status=2)
    assert flag.split("=")[0] in run.stderr
