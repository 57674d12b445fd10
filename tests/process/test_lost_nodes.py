"""Dead and frozen agents, spares, elastic jobs and health checks."""

import os
import signal

import pytest

from support import alive, descendants, wait_until
from support.puppets import PUPPET, Job, keeper_of, order, state_of, workers_of

IGNORE_TERM = "signal.signal(signal.SIGTERM, signal.SIG_IGN)"


def nodes_by_rank(job, workers):
    return [job.agents.index(workers[rank].program) for rank in sorted(workers)]


@pytest.mark.parametrize("victim", ["agent", "keeper"])
def test_a_spare_takes_a_dead_nodes_rank(sandbox, victim):
    job = Job(sandbox, 4, "--nnodes", 3, "--spares", 1)
    old = job.workers(0, 3)[1]
    os.kill(old.program.pid if victim == "agent" else keeper_of(old), signal.SIGKILL)
    assert nodes_by_rank(job, job.workers(1, 3)) == [0, 3, 2]
    assert not alive(old.pid)
    job.finish(without=[old.program] if victim == "agent" else [])


def test_without_a_spare_a_dead_node_ends_the_job(sandbox):
    job = Job(sandbox, 3, "--nnodes", 3, "--max-restarts", 3)
    job.workers(0, 3)
    job.agents[2].kill()
    job.wait(75, without=job.agents[2:])
    assert "lost node" in job.head.stderr
    assert "--spares" in job.head.stderr


@pytest.mark.parametrize(
    ("number", "evidence"), [(signal.SIGKILL, "lost the head"), (signal.SIGSTOP, "no answer for 4 s")]
)
def test_an_agent_that_loses_the_head_kills_without_grace(sandbox, number, evidence):
    job = Job(
        sandbox, 2, "--nnodes", 2, "--heartbeat-timeout", 4, "--shutdown-timeout", 600, setup=[IGNORE_TERM]
    )
    worker = job.workers(0, 2)[1]
    job.head.signal(number)
    assert evidence in job.agents[1].wait(75).stderr
    assert not alive(worker.pid)


def test_a_frozen_agents_keeper_kills_its_workers_before_the_spare_starts(sandbox):
    job = Job(sandbox, 3, "--nnodes", 2, "--spares", 1, "--heartbeat-timeout", 4)
    old = job.workers(0, 2)[1]
    old.program.signal(signal.SIGSTOP)
    wait_until(lambda: "attempt 1" in job.head.stderr)
    assert not alive(old.pid)
    assert "no heartbeat for 4 s" in job.head.stderr
    job.workers(1, 2)
    old.program.signal(signal.SIGCONT)
    old.program.wait(75)
    job.finish(without=[old.program])


def test_a_whole_node_that_thaws_after_its_replacement_holds_its_workers(sandbox):
    job = Job(sandbox, 3, "--nnodes", 2, "--spares", 1, "--heartbeat-timeout", 4)
    old = job.workers(0, 2)[1]
    keeper = keeper_of(old)
    for pid in [old.program.pid, *descendants(old.program.pid)]:
        os.kill(pid, signal.SIGSTOP)
    job.workers(1, 2)
    os.kill(old.pid, signal.SIGCONT)
    os.kill(keeper, signal.SIGCONT)
    wait_until(lambda: not alive(old.pid) or state_of(old.pid) == "T", "the hold")
    wait_until(lambda: not alive(old.pid), "the kill")
    job.finish(without=[old.program])


def test_an_elastic_job_shrinks_and_grows(sandbox):
    job = Job(sandbox, 3, "--nnodes", "2:3", "--max-restarts", 1)
    job.workers(0, 3)
    job.agents[1].kill()
    assert nodes_by_rank(job, job.workers(1, 2)) == [0, 2]
    job.add_agent()
    assert nodes_by_rank(job, job.workers(2, 3)) == [0, 2, 3]
    job.finish(without=[job.agents[1]])


def test_a_node_that_keeps_failing_is_left_out(sandbox):
    job = Job(sandbox, 3, "--nnodes", 2, "--spares", 1, "--max-restarts", 2)
    for attempt in (0, 1):
        assert nodes_by_rank(job, job.workers(attempt, 2)) == [0, 1]
        order(sandbox, 1, "os._exit(1)")
    assert nodes_by_rank(job, job.workers(2, 2)) == [0, 2]
    job.finish()


def test_health_is_checked_before_each_attempt(sandbox):
    check = 'echo "GPU fell off the bus"; test "$SICK_IN" != "$TORCHELASTIC_RESTART_COUNT"'
    job = Job(sandbox, 1, "--nnodes", 2, "--spares", 1, "--health-check", check)
    job.add_agent(env={"SICK_IN": 1})
    job.add_agent()
    assert nodes_by_rank(job, job.workers(0, 2)) == [0, 1]
    order(sandbox, 0, "os._exit(1)")
    assert nodes_by_rank(job, job.workers(1, 2)) == [0, 2]
    assert "health check exited with status 1: GPU fell off the bus" in job.head.stderr
    job.finish()


def test_a_health_check_has_a_deadline(sandbox):
    flags = ["--health-check", "setsid sleep 600 & sleep 600", "--health-check-timeout", 0.3]
    agent = sandbox.run_agent(flags, "--", "echo", "ran", status=75)
    assert "did not finish within 300 ms" in agent.stderr
    assert agent.stdout == ""


@pytest.mark.unsanitized  # LeakSanitizer cannot run under strace.
def test_a_dead_keepers_process_id_is_not_signalled(sandbox):
    trace = sandbox.dir / "trace"
    agent = sandbox.start("strace", "-o", trace, "-e", "trace=kill", sandbox.binary, "--", PUPPET)
    keeper = keeper_of(workers_of([agent], 0, 1)[0])
    os.kill(keeper, signal.SIGKILL)
    agent.wait(75)
    assert f"kill({keeper}," not in trace.read_text()


def test_a_keeper_that_freezes_during_a_health_check_does_not_hang_the_job(sandbox):
    flags = ["--health-check", "kill -STOP $PPID", "--health-check-timeout", 1]
    assert "keeper" in sandbox.run_agent(flags, "--", "true", status=75).stderr
