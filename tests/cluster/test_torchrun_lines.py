"""Lines written for torchrun, with one word changed, across hosts."""

import pytest

from support import LAUNCHERS, free_port

REPORT = ["--no-python", "sh", "-c", "echo $RANK $(hostname) $MASTER_ADDR $MASTER_PORT"]


def reports(*agents):
    return sorted(line.split() for agent in agents for line in agent.wait().stdout.splitlines())


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_bad_flag_is_reported_once_for_the_job(cluster, sandbox, launcher):
    job = sandbox.run(cluster.launcher(launcher), "hpclaunch", "--nproc-per-nod3", 2, "t.py", status=None)
    assert job.status != 0
    assert job.output.count("did you mean --nproc-per-node?") == 1


def test_static_mode_started_by_hand_gives_workers_the_default_port(cluster, sandbox):
    line = ["hpclaunch", "--nnodes=2", "--master_addr=node8"]
    second = sandbox.start(cluster.on("node7"), line, "--node_rank=1", REPORT)
    first = sandbox.start(cluster.on("node8"), line, REPORT)
    assert reports(first, second) == [["0", "node8", "node8", "29500"], ["1", "node7", "node8", "29500"]]


def test_the_node_rank_wins_over_the_launchers_order(cluster, sandbox):
    port = free_port()
    line = f'exec hpclaunch --nnodes 2 --node-rank $((1 - SLURM_NODEID)) --rdzv-endpoint node8:{port} "$@"'
    job = sandbox.start(cluster.launcher("srun", nodes=2), "sh", "-c", line, "sh", REPORT)
    assert reports(job) == [["0", "node8", "node8", str(port)], ["1", "node7", "node8", str(port)]]


def test_in_c10d_mode_the_endpoints_host_is_node_0(cluster, sandbox):
    line = ["hpclaunch", "--nnodes=2", "--rdzv_backend=c10d", "--rdzv_endpoint=node66", REPORT]
    agents = [sandbox.start(cluster.on(host), line) for host in ("node7", "node66")]
    assert [words[:2] for words in reports(*agents)] == [["0", "node66"], ["1", "node7"]]


def test_a_node_rank_that_was_expanded_before_srun_is_harmless_in_c10d_mode(cluster, sandbox):
    flags = ["--nnodes=2", "--node_rank=0", "--rdzv_backend=c10d", f"--rdzv_endpoint=node7:{free_port()}"]
    job = sandbox.start(cluster.launcher("srun", nodes=2), "hpclaunch", flags, REPORT)
    assert [words[:2] for words in reports(job)] == [["0", "node7"], ["1", "node8"]]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_lines_stay_whole_where_each_task_has_one_worker(cluster, sandbox, launcher):
    script = 'for i in $(seq 50); do printf "$RANK "; printf "$RANK\\n"; done; printf "$RANK $RANK"'
    words = cluster.launcher(launcher, nodes=2, tasks_per_node=2)
    job = sandbox.run(words, "hpclaunch", "--", "sh", "-c", script)
    assert sorted(job.stdout.splitlines()) == [f"{rank} {rank}" for rank in range(4) for _ in range(51)]


def test_a_log_folder_that_no_node_can_make_is_one_warning(cluster, sandbox):
    sandbox.write("file", "")
    job = sandbox.run(
        cluster.launcher("srun"), "hpclaunch", "--log-dir=file/logs", "-r3", "--", "echo", "saved"
    )
    assert job.stdout == "saved\n" * 3
    assert job.stderr.count("cannot make a log folder") == 1
