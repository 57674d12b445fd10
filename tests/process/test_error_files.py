"""TORCHELASTIC_ERROR_FILE and the file timer."""

import json

import pytest

from support import PYTHON, alive, free_port

TIMER = {"TORCHELASTIC_ENABLE_FILE_TIMER": 1}


def set_timer(pid, signal=9, expiry=1):
    request = f'{{"version":1,"pid":{pid},"scope_id":"step","expiration_time":{expiry},"signal":{signal}}}'
    return "echo " + json.dumps(request) + ' >"$TORCHELASTIC_TIMER_FILE"; '


def test_the_root_cause_is_copied_to_the_agents_own_error_file(sandbox):
    sandbox.write("t.py", "import os\nif os.environ['RANK'] == '1': raise ValueError('boom')")
    own = {"TORCHELASTIC_ERROR_FILE": "errors/agent.json"}
    agent = sandbox.run_agent("--nproc-per-node", 2, "--run-path", "t.py", env=own, status=1)
    copied = json.loads((sandbox.dir / "errors/agent.json").read_text())["message"]
    assert (copied["message"], copied["errorCode"]) == ("ValueError: boom", 1)
    assert 'File "t.py", line 2' in copied["extraInfo"]["py_callstack"]
    assert int(copied["extraInfo"]["timestamp"]) > 0
    assert "ValueError: boom" in agent.stderr


def test_a_node_that_does_not_report_records_its_own_failure(sandbox):
    line = ["--nnodes", 2, "--master-port", free_port(), "--", "sh", "-c", "[ $RANK = 0 ] || kill -SEGV $$"]
    agents = [
        sandbox.start_agent("--node-rank", rank, line, env={"TORCHELASTIC_ERROR_FILE": rank})
        for rank in (0, 1)
    ]
    for rank, agent in enumerate(agents):
        agent.wait(139)
        recorded = json.loads((sandbox.dir / str(rank)).read_text())["message"]
        assert recorded["errorCode"] == -11
        assert "rank 1" in recorded["message"]


def test_a_job_that_recovers_leaves_no_error_file(sandbox):
    script = "[ $TORCHELASTIC_RESTART_COUNT = 1 ]"
    sandbox.run_agent("--max-restarts", 1, "--", "sh", "-c", script, env={"TORCHELASTIC_ERROR_FILE": "e"})
    assert not (sandbox.dir / "e").exists()


def test_a_malformed_error_file_is_a_warning_and_the_restart_follows(sandbox):
    script = (
        """[ $TORCHELASTIC_RESTART_COUNT = 1 ] || { echo '{"mess' >"$TORCHELASTIC_ERROR_FILE"; exit 1; }"""
    )
    agent = sandbox.run_agent("--max-restarts", 1, "--", "sh", "-c", script)
    assert agent.stderr.count("warning: ignoring the error file") == 1


@pytest.mark.torch
def test_pytorchs_timer_kills_the_worker_and_its_record_reaches_the_report(sandbox):
    script = """
        import os, time
        from torch.distributed.elastic import timer
        from torch.distributed.elastic.multiprocessing.errors import record

        @record
        def main():
            timer.configure(timer.FileTimerClient(os.environ["TORCHELASTIC_TIMER_FILE"]))
            with timer.expires(after=600, scope="quick"):
                pass
            if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
                with timer.expires(after=0.1, scope="stuck"):
                    time.sleep(600)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            raise KeyError("only recorded")

        main()"""
    agent = sandbox.run_agent("--max-restarts", 1, sandbox.write("t.py", script), env=TIMER, status=1)
    assert "the timer 'stuck'" in agent.stderr
    assert "SIGKILL" in agent.stderr
    assert "KeyError: 'only recorded'" in agent.stderr


def test_the_timer_signals_only_the_jobs_own_processes(sandbox):
    bystander = sandbox.start("sleep", 600)
    script = set_timer(bystander.pid) + set_timer("$PPID") + set_timer("$$", signal=0) + "exec sleep 600"
    agent = sandbox.start_agent("--", "sh", "-c", script, env={**TIMER, "TORCHELASTIC_TIMER_FILE": "fifo"})
    agent.wait_for_output("has expired", count=3)
    assert agent.stderr.count("no process of this job") == 2
    assert alive(bystander.pid)
    agent.signal(15)
    agent.wait(143)
    assert not (sandbox.dir / "fifo").exists()


def test_the_timer_file_replaces_nobodys_data(sandbox):
    data = sandbox.write("data", "precious")
    agent = sandbox.run_agent("--", PYTHON, "-V", env={**TIMER, "TORCHELASTIC_TIMER_FILE": data}, status=75)
    assert "File exists" in agent.stderr
    assert data.read_text() == "precious"
