"""`hpclaunch coordinator`, with real agents and with one written from the specification."""

import configparser
import contextlib
import os
import re
import shlex
import signal
import socket
import time

import pytest

from support import ROOT, descendants, processes, wait_until
from support.puppets import SECRET, Job
from support.wire import ScriptedAgent, join_message


def start_daemon(sandbox, *prefix):
    daemon = sandbox.start(prefix, sandbox.binary, "coordinator", "--port", 0, "--loopback-only", env=SECRET)
    daemon.port = int(daemon.wait_for_output(r"listening on 127.0.0.1:(\d+)")[0])
    return daemon


@pytest.fixture
def daemon(sandbox):
    running = start_daemon(sandbox)
    yield running
    running.signal(signal.SIGTERM)
    running.wait(0)


def scripted(daemon):
    return ScriptedAgent(daemon.port, SECRET["HPCLAUNCH_SECRET"])


def run_scripted_job(daemon, name, checked=True):
    with scripted(daemon) as agent:
        agent.send(join_message(name))
        agent.expect("host", checked)
        agent.send({"type": "hosting", "attempt": 0, "port": 1, "extra_port": 0, "agent_store": True})
        assert agent.expect("start", checked)["placement"]["world_size"] == 1
        agent.send({"type": "ended", "attempt": 0})
        agent.expect("job_ended", checked)
        agent.send({"type": "reported"})
        return agent.expect("verdict", checked)["status"]


def test_an_agent_written_from_the_specification_runs_a_job(daemon):
    assert run_scripted_job(daemon, "job") == 0


def test_a_job_survives_node_zero_and_another_job_is_untouched(sandbox, daemon):
    job = Job(
        sandbox, 3, "--rdzv-id", "a", "--nnodes", 2, "--spares", 1, "--report", "a.json", port=daemon.port
    )
    other = Job(sandbox, 2, "--rdzv-id", "b", "--nnodes", 2, port=daemon.port)
    job.workers(0, 2)
    other.workers(0, 2)
    job.head.kill()
    assert job.workers(1, 2)[0].program is job.agents[2]
    job.finish(without=[job.head])
    other.wait(0)
    assert "lost node" in job.agents[1].stderr + job.agents[2].stderr + job.head.stderr
    assert re.findall(r'"attempt": (\d)', (sandbox.dir / "a.json").read_text()) == ["0", "1"]
    assert "attempt 1" not in "".join(agent.stderr for agent in other.agents)


def test_a_suspended_job_is_waited_for(sandbox, daemon):
    job = Job(sandbox, 2, "--rdzv-id", "a", "--nnodes", 2, "--heartbeat-timeout", 3, port=daemon.port)
    job.workers(0, 2)
    everything = [pid for agent in job.agents for pid in (agent.pid, *descendants(agent.pid))]
    for number in (signal.SIGSTOP, signal.SIGCONT):
        for pid in everything:
            os.kill(pid, number)
        time.sleep(5 if number == signal.SIGSTOP else 1)
    job.finish()


def test_a_silent_job_whose_id_was_taken_does_not_run_on(sandbox, daemon):
    flags = ["--rdzv-id", "a", "--nnodes", 1, "--heartbeat-timeout", 2]
    old = Job(sandbox, 1, flags, port=daemon.port)
    old.workers(0, 1)
    everything = [old.head.pid, *descendants(old.head.pid)]
    for pid in everything:
        os.kill(pid, signal.SIGSTOP)

    def takes_the_id():
        with scripted(daemon) as agent:
            # Its size differs, so it is turned away until the id is free.
            agent.send(join_message("a", nodes=2))
            return agent.receive()["type"] == "welcome"

    wait_until(takes_the_id)
    # Children first, since a parent that runs will end them.
    for pid in reversed(everything):
        os.kill(pid, signal.SIGCONT)
    assert "a newer job took this one's id" in old.head.wait(75).stderr


@pytest.mark.unsanitized
def test_finished_jobs_free_their_memory_and_descriptors(daemon):
    def after_jobs(count):
        for number in range(count):
            run_scripted_job(daemon, f"{number:05}" + "x" * 20_000, checked=False)
        wait_until(lambda: len(os.listdir(f"/proc/{daemon.pid}/fd")) <= descriptors)
        return int(re.search(r"RssAnon:\s+(\d+)", processes.read_proc(daemon.pid, "status"))[1])

    descriptors = len(os.listdir(f"/proc/{daemon.pid}/fd")) + 1
    settled = after_jobs(20)
    assert after_jobs(200) - settled < 1000, "200 jobs hold over 4,000 KiB of names alone"


def test_bad_peers_are_hung_up_on(daemon):
    with ScriptedAgent(daemon.port, "another secret") as agent:
        assert not agent.admitted
        assert agent.receive() is None
    oversized, unknown = b"\xff" * 4, {"type": "run", "command": ["true"]}
    for message in (oversized, unknown, {"type": "ping", "sequence": 1}, b"\0\0\0\2{}" + bytes(16)):
        with scripted(daemon) as agent:
            agent.socket.sendall(message if isinstance(message, bytes) else agent.framed(message))
            assert agent.receive() is None
    assert run_scripted_job(daemon, "job") == 0


def test_silent_strangers_and_a_client_that_never_reads_stall_nobody(sandbox):
    daemon = start_daemon(sandbox, "prlimit", "--nofile=100")
    with contextlib.ExitStack() as stack:
        deaf = stack.enter_context(scripted(daemon))
        deaf.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        deaf.send(join_message("deaf", nodes=2))
        for _ in range(100):
            deaf.send({"type": "notice", "level": "info", "topic": "", "text": "x" * 100_000})
        for _ in range(300):
            stack.enter_context(socket.create_connection(("127.0.0.1", daemon.port)))
        assert run_scripted_job(daemon, "job") == 0


def test_the_systemd_units_command_serves_jobs(sandbox):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(ROOT / "deploy/systemd/hpclaunch-coordinator.service")
    program, *arguments = shlex.split(unit["Service"]["ExecStart"].replace("%h", str(sandbox.home)))
    os.makedirs(os.path.dirname(program))
    os.symlink(sandbox.binary, program)
    daemon = sandbox.start(program, arguments, "--port", 0, "--loopback-only")
    [port] = daemon.wait_for_output(r"listening on \S+:(\d+)")
    endpoint = [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        f"127.0.0.1:{port}",
        "--rdzv-id",
        "keyed-by-home",
    ]
    sandbox.run_agent(endpoint, "--", "true")
    daemon.wait_for_output("job 'keyed-by-home' ended")
