"""One failure stops all workers, restarts are counted for the job, and no process is left."""

import os
import re
import signal

import pytest

from support import alive, wait_until
from support.puppets import PUPPET, Job, keeper_of, order, workers_of

STUBBORN_CHILD = "leave_child('trap \"\" TERM; (exec setsid sleep 600) & echo child $!; exec sleep 600')"


def children(program, count):
    return [int(pid) for pid in program.wait_for_output(r"^child (\d+)", count)]


def test_a_healthy_job_prints_one_line_from_the_head(sandbox):
    job = Job(sandbox, 2, "--nnodes", 2, "--nproc-per-node", 2)
    job.workers(0, 4)
    job.finish()
    assert re.fullmatch(r"hpclaunch: starting 4 workers on 2 nodes, master \S+\n", job.head.stderr)
    assert job.agents[1].stderr == ""
    assert not list(sandbox.tmp.iterdir())


def test_every_agent_exits_with_the_root_causes_status_and_the_head_tells_it_once(sandbox):
    job = Job(sandbox, 3, "--nnodes", 3, "--nproc-per-node", 2)
    workers = job.workers(0, 6)
    order(sandbox, 3, "os.write(2, b'the last words\\n'); os._exit(42)")
    job.wait(42)
    assert (
        f"rank 3 on {workers[3].host} (local rank 1, pid {workers[3].pid}) exited with status 42"
        in job.head.stderr
    )
    assert "  | the last words" in job.head.stderr
    assert len(re.findall(r"rank \d", job.head.stderr)) == 2, "the ranks that were stopped are not blamed"
    assert [agent.stderr for agent in job.agents[1:]] == ["the last words\n", ""]


def test_failures_at_once_cost_one_restart_and_no_old_process_sees_it(sandbox):
    # The lock passes to the children, so a new worker gets it only if all the old are gone.
    lock = "import fcntl; held = open(f'lock.{rank}', 'w'); fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)"
    loader = "leave_child('trap \"\" TERM; exec sleep 600', pass_fds=[held.fileno()], start_new_session=True)"
    flags = ["--nnodes", 2, "--nproc-per-node", 2, "--max-restarts", 1, "--shutdown-timeout", 1]
    job = Job(sandbox, 2, flags, setup=[lock, loader])
    first = job.workers(0, 4)
    for rank in (0, 3):
        os.kill(first[rank].pid, signal.SIGSTOP)
    for rank in (0, 3):
        os.kill(first[rank].pid, signal.SIGKILL)
    second = job.workers(1, 4)
    assert len({worker.port for worker in second.values()} - {first[0].port}) == 1
    job.finish()
    assert job.head.stderr.count("failed:") == 1


def test_a_stopped_worker_is_continued_so_that_it_can_handle_term(sandbox):
    handler = "signal.signal(signal.SIGTERM, lambda *_: (say('saved'), os._exit(0)))"
    agent = sandbox.start_agent("--nproc-per-node", 2, "--shutdown-timeout", 600, "--", PUPPET, handler)
    os.kill(workers_of([agent], 0, 2)[0].pid, signal.SIGSTOP)
    order(sandbox, 1, "os._exit(5)")
    assert "saved" in agent.wait(5).stdout


@pytest.mark.parametrize(
    ("ending", "status"), [("success", 0), ("failure", 1), ("agent", -9), ("group", -9), ("keeper", 75)]
)
def test_no_descendant_survives(sandbox, ending, status):
    grace = 600 if status not in (0, 1) else 0.2
    agent = sandbox.start_agent(
        "--nproc-per-node", 2, "--shutdown-timeout", grace, "--", PUPPET, STUBBORN_CHILD
    )
    workers = workers_of([agent], 0, 2)
    pids = [*children(agent, 4), workers[0].pid, workers[1].pid, keeper_of(workers[0])]
    if ending in ("success", "failure"):
        order(sandbox, "all", f"os._exit({status})")
    else:
        os.kill({"agent": agent.pid, "group": -agent.pid, "keeper": pids[-1]}[ending], signal.SIGKILL)
    agent.wait(status)
    if status < 0:
        wait_until(lambda: not alive(pids[-1]), "the keeper's exit")
    assert not [pid for pid in pids if alive(pid)]
    assert not list(sandbox.tmp.iterdir())


@pytest.mark.root
def test_a_process_that_cannot_be_killed_is_named_and_not_awaited(sandbox):
    # A set-user-id program puts itself out of its user's reach, as a stuck driver does.
    as_user = sandbox.unprivileged()
    (setpriv := sandbox.dir / "setpriv").write_bytes(open("/usr/bin/setpriv", "rb").read())  # noqa: SIM115
    setpriv.chmod(0o4755)
    script = (
        "./setpriv --reuid=0 sleep 600 & echo child $!; while kill -0 $! 2>/dev/null; do sleep 0.05; done"
    )
    agent = sandbox.run(as_user, sandbox.binary, "--shutdown-timeout", 0, "--", "sh", "-c", script)
    [pid] = children(agent, 1)
    os.kill(pid, signal.SIGKILL)
    assert re.search(rf"on {os.uname().nodename} that SIGKILL does not end: sleep \(pid {pid}", agent.stderr)


@pytest.mark.parametrize(("program", "status"), [("./missing", 127), ("./not-executable", 126)])
def test_a_command_that_cannot_run_is_never_retried(sandbox, program, status):
    sandbox.write("not-executable", "text")
    agent = sandbox.run_agent("--max-restarts", 5, "--", program, status=status)
    assert f"could not start: '{program}'" in agent.stderr
    assert "attempt 1" not in agent.stderr


def test_a_listed_status_is_final_and_another_is_not(sandbox):
    script = "echo ran; exit $((41 + TORCHELASTIC_RESTART_COUNT))"
    agent = sandbox.run_agent(
        "--max-restarts", 5, "--no-restart-on", "7,42", "--", "sh", "-c", script, status=42
    )
    assert agent.stdout == "ran\nran\n"


def test_a_node_may_finish_long_after_the_others(sandbox):
    job = Job(
        sandbox, 2, "--nnodes", 2, "--heartbeat-timeout", 3, "--shutdown-timeout", 0, "--rdzv-timeout", 20
    )
    workers = job.workers(0, 2)
    order(sandbox, 0, "os._exit(0)")
    wait_until(lambda: not alive(workers[0].pid))
    order(sandbox, 1, "time.sleep(5); say('saved'); os._exit(0)")
    job.wait(0)
    assert "saved" in job.agents[1].stdout


def test_workers_get_no_stray_descriptor_and_the_signal_state_of_a_plain_child(sandbox):
    script = "grep -E '^Sig(Blk|Ign)' /proc/self/status; exec ls /proc/self/fd"
    with open(os.devnull) as inherited:
        agent = sandbox.run_agent("--", "sh", "-c", script, pass_fds=[inherited.fileno()])
    assert agent.stdout == sandbox.run("sh", "-c", script).stdout
