"""`hpclaunch status`."""

import json
import os
import re
import signal

from support import validate, wait_until
from support.puppets import PUPPET, SECRET, Job, order, workers_of
from support.wire import ScriptedAgent


def cards(sandbox, count=1):
    return wait_until(
        lambda: len(found := list(sandbox.home.glob(".hpclaunch/job-*.json"))) == count and found
    )


def status_of(sandbox, *arguments, **options):
    return validate(json.loads(sandbox.run_agent("status", arguments, "--json", **options).stdout), "status")


def test_it_shows_restarts_and_each_ranks_state_and_its_file_goes_with_the_job(sandbox):
    job = Job(sandbox, 3, "--nnodes", 2, "--spares", 1, "--nproc-per-node", 2, "--rdzv-id", "mine")
    job.workers(0, 4)
    order(sandbox, 2, "os._exit(3)")
    workers = job.workers(1, 4)
    os.kill(workers[3].pid, signal.SIGSTOP)
    order(sandbox, 1, "os._exit(0)")
    [card] = cards(sandbox)
    assert card.stat().st_mode & 0o777 == 0o600
    validate(json.loads(card.read_text()), "job-card")

    def ranks():
        return [worker for agent in status_of(sandbox, "mine")["agents"] for worker in agent["workers"]]

    wait_until(lambda: [worker["state"] for worker in ranks()] == ["running", "exited", "running", "stopped"])
    assert [worker["pid"] for worker in ranks()] == [workers[rank].pid for rank in range(4)]
    text = sandbox.run_agent("status").stdout
    assert text.startswith("job mine: running, attempt 1, ")
    assert re.search(r"attempt 0: rank 2 on .* exited with status 3; restart 1 of 1", text)
    [cpu, *_] = sorted(os.sched_getaffinity(workers[3].pid))
    assert re.search(rf"^1 +\S+ +3 +stopped +{workers[3].pid} +- +{cpu}\S* +[\d.]+ m?s ago$", text, re.M)
    assert re.search(r"^- +\S+ +- +spare ", text, re.M)
    os.kill(workers[3].pid, signal.SIGCONT)
    job.finish()
    assert not card.exists()


def test_an_endpoint_serves_where_there_is_no_file_and_shows_who_is_missing(sandbox):
    job = Job(sandbox, 1, "--nnodes", 2)
    cards(sandbox)
    elsewhere = {**SECRET, "HOME": sandbox.dir}
    status = status_of(sandbox, f"127.0.0.1:{job.port}", env=elsewhere)
    assert (status["state"], status["detail"]) == ("gathering", "1/2 joined, waiting for node rank 1")
    wrong = sandbox.run_agent(
        "status", f"127.0.0.1:{job.port}", env={**elsewhere, "HPCLAUNCH_SECRET": "x" * 40}, status=1
    )
    assert "keys differ" in wrong.stderr


def test_a_frozen_agent_shows_as_silent_and_askers_cannot_disturb_the_job(sandbox):
    job = Job(sandbox, 2, "--nnodes", 2)
    job.workers(0, 2)
    cards(sandbox)
    with ScriptedAgent(job.port, SECRET["HPCLAUNCH_SECRET"]) as asker:
        for message in (
            {"type": "inquire"},
            {"type": "interrupted", "signal": 15},
            {"type": "ended", "attempt": 0},
        ):
            asker.send(message)
        assert asker.expect("overview")["state"] == "running"
    job.agents[1].signal(signal.SIGSTOP)
    assert [agent["state"] for agent in status_of(sandbox)["agents"]] == ["working", "silent"]
    job.agents[1].signal(signal.SIGCONT)
    job.finish()


def test_watching_ends_with_the_job(sandbox):
    agent = sandbox.start_agent("--", PUPPET)
    workers_of([agent], 0, 1)
    cards(sandbox)
    watcher = sandbox.start_agent("status", "--watch")
    watcher.wait_for_output("LAST OUTPUT", 2)
    agent.kill()
    assert "the job has ended" in watcher.wait(0).stderr


def test_it_says_which_jobs_there_are(sandbox):
    assert "no running job" in sandbox.run_agent("status", status=1).stderr
    daemon = sandbox.start_agent("coordinator", "--port", 0, "--loopback-only", env=SECRET)
    port = int(daemon.wait_for_output(r"listening on \S+:(\d+)")[0])
    for name in ("first", "second"):
        Job(sandbox, 1, "--rdzv-id", name, port=port)
    cards(sandbox, 2)
    (sandbox.home / ".hpclaunch/job-torn.json").touch(0o600)
    for arguments, env, status in [
        ([], {}, 2),
        (["third"], {}, 1),
        ([f"127.0.0.1:{port}"], {"HOME": sandbox.dir}, 1),
    ]:
        said = sandbox.run_agent("status", arguments, env={**SECRET, **env}, status=status).stderr
        assert "first" in said
        assert "second" in said
    assert status_of(sandbox, "second")["run_id"] == "second"


def test_the_files_of_jobs_that_were_killed_outright_are_passed_over(sandbox):
    def start(name):
        agent = sandbox.start_agent("--rdzv-id", name, "--", PUPPET)
        return agent, workers_of([agent], 0, 1)[0]

    dead = [start("first"), start("second")]
    left = {path: path.read_bytes() for path in cards(sandbox, 2)}
    for agent, _ in dead:
        agent.signal(signal.SIGTERM)
        agent.wait(143)
    for path, content in left.items():
        path.touch(0o600)
        path.write_bytes(content)
    said = sandbox.run_agent("status", status=1).stderr
    assert [str(path) in said for path in left] == [True, True]
    start("slurm-7.0")
    cards(sandbox, 3)
    assert status_of(sandbox)["run_id"] == status_of(sandbox, "7.0")["run_id"] == "slurm-7.0"
