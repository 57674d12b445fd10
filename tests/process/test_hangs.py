"""The watchdog."""

import json
import re

from support import PYTHON, validate
from support.puppets import Job, order

HANG = """
import ctypes, os, time

def collective():
    time.sleep(600)

def deadlock_in_c():
    ctypes.PyDLL(None).pause()
    ctypes.PyDLL(None).sleep(600)

open("ready." + os.environ["RANK"], "w").close()
while len([name for name in os.listdir() if name.startswith("ready.")]) < 3:
    time.sleep(0.02)
print("step", flush=True)
if os.environ["RANK"] == "1":
    deadlock_in_c()
collective()
"""


def test_a_hang_names_the_odd_rank_with_its_python_stack_through_a_wrapper(sandbox):
    sandbox.write("train.py", HANG)
    flags = ["--nproc-per-node", 3, "--hang-timeout", 2, "--startup-timeout", 100, "--report", "report.json"]
    agent = sandbox.run_agent(flags, "--", "sh", "-c", "python train.py; true", status=124)
    assert "the odd one out is rank 1" in agent.stderr
    assert re.search(r"rank 1 on \S+: \w+\n.*\n.*line \d+ in deadlock_in_c", agent.stderr)
    assert re.search(r"ranks 0,2: \w+\n.*\n.*line \d+ in collective", agent.stderr)
    report = validate(json.loads((sandbox.dir / "report.json").read_text()), "report")
    assert [group["ranks"] for group in report["attempts"][0]["stuck"]] == ["1", "0,2"]


def test_one_rank_that_prints_or_touches_its_file_keeps_the_job_alive_and_a_hang_restarts(sandbox):
    job = Job(sandbox, 0, "--nnodes", 2, "--hang-timeout", 3, "--startup-timeout", 100, "--max-restarts", 1)
    for_a_while = "[({}, time.sleep(0.1)) for _ in range(45)]"
    touch = for_a_while.format("os.utime(os.environ['HPCLAUNCH_HEARTBEAT_FILE'])")
    order(sandbox, 1, f"{for_a_while.format('say(0)')}; {touch}; say('lasted')")
    job.add_agent()
    job.add_agent()
    job.workers(1, 2)
    assert "lasted" in job.agents[1].stdout
    assert "the job hung" in job.head.stderr
    job.finish()


def test_the_start_up_allowance_is_the_hang_time_out_by_default(sandbox):
    agent = sandbox.run_agent("--hang-timeout", 0.3, "--", "sleep", 600, status=124)
    assert "in the first 300 ms" in agent.stderr


def test_the_stack_hook_leaves_python_as_it_was(sandbox):
    sandbox.write("site/sitecustomize.py", "mark = 'their own'")
    code = "import sys; print(sys.path, getattr(sys.modules.get('sitecustomize'), 'mark', None))"
    for env in ({}, {"PYTHONPATH": sandbox.dir / "site"}):
        watched = sandbox.run_agent("--hang-timeout", 100, "--", PYTHON, "-c", code, env=env)
        assert watched.stdout == sandbox.run(PYTHON, "-c", code, env=env).stdout
        assert len(watched.stderr.splitlines()) == 1
