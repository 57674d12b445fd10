"""Many agents on one host, and the descriptors that they need."""

import os
import re
import signal

import pytest

from support import alive, free_port

SECRET = {"HPCLAUNCH_SECRET": "a secret for the tests of scale"}

WORKER = """
    #!/bin/sh
    echo "attempt $TORCHELASTIC_RESTART_COUNT rank $RANK of $WORLD_SIZE pid $$ limit $(ulimit -Sn)"
    [ "$TORCHELASTIC_RESTART_COUNT" = 1 ] || exec sleep 600
"""


def limited(soft, hard):
    return ["prlimit", f"--nofile={soft}:{hard}", "hpclaunch"]


@pytest.mark.unsanitized
def test_200_agents_start_restart_and_end_under_a_soft_limit_that_is_too_low(sandbox):
    flags = ["--nnodes", 200, "--rdzv-endpoint", f"127.0.0.1:{free_port()}", "--max-restarts", 1]
    worker = sandbox.write("worker", WORKER)
    agents = [
        sandbox.start(limited(100, 4096), flags, "--node-rank", rank, "--", worker, env=SECRET)
        for rank in range(200)
    ]
    pids = [int(agent.wait_for_output(r"attempt 0 .* pid (\d+) ")[0]) for agent in agents]
    os.kill(pids[123], signal.SIGKILL)
    for rank, agent in enumerate(agents):
        seen = re.findall(r"attempt (\d) rank (\d+) of 200 pid \d+ limit 100\n", agent.wait().stdout)
        assert seen == [("0", str(rank)), ("1", str(rank))]
    assert not any(map(alive, pids))


def test_a_hard_limit_that_is_too_low_is_an_error_that_gives_the_number_needed(sandbox):
    flags = ["--nnodes", 200, "--node-rank", 0, "--rdzv-endpoint", f"127.0.0.1:{free_port()}", "--", "true"]
    job = sandbox.run(limited(150, 150), flags, env=SECRET, status=2, timeout=60)
    needed = max(map(int, re.findall(r"\d+", job.stderr)))
    assert "150" in job.stderr
    assert 400 <= needed < 1000, "a connection for each agent and each worker"


def test_many_workers_start_with_a_large_environment(sandbox):
    # Together, their requests are many times what the keeper's socket holds.
    env = {"MODULE_TABLE": "x" * 50_000}
    job = sandbox.run_agent("--nproc-per-node", 128, "--", "sh", "-c", "echo ${#MODULE_TABLE}", env=env)
    assert job.stdout.split() == ["50000"] * 128
