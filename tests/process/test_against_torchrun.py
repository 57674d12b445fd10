"""Runs the same lines through the real torchrun and hpclaunch, and compares what workers and users see.

Each start of torchrun takes seconds, so each line carries as many features as go together.
"""

import importlib.metadata
import json
import re

import pytest

from support import PYTHON, ROOT, free_port

pytestmark = pytest.mark.torch

PROBE = """
    import json, os, sys
    seen = {"argv": sys.argv, "name": __name__, "env": dict(os.environ), "cwd": os.getcwd()}
    seen["python"] = [os.path.realpath(sys.executable), sys.stdout.write_through]
    seen["leads_session"] = os.getsid(0) == os.getpid()
    with open(f"seen.{os.environ['RANK']}", "w") as file:
        json.dump(seen, file)
    for stream in ("stdout", "stderr"):
        for text in ("plain", "loss,1"):
            os.write(getattr(sys, stream).fileno(), f"probe {stream} {text} {os.environ['RANK']}\\n".encode())
"""
# Each is chosen afresh for every run, or has a row in docs/torchrun.md.
MAY_DIFFER = {"MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_ERROR_FILE"}


@pytest.fixture(autouse=True)
def recent_torch():
    if [int(part) for part in importlib.metadata.version("torch").split(".")[:2]] < [2, 13]:
        pytest.skip("needs the torchrun of PyTorch 2.13, which tests/run.sh installs with micromamba")


def without_random_suffix(path):
    return re.sub(r"(logs/[^/]*_)\w{8}", r"\1*", str(path))


def observe(sandbox, launcher, lines, env):
    """Runs one agent for each line, and takes away all that they wrote."""
    agents = [sandbox.start(launcher, line, env=env) for line in lines]
    result = {"files": {}, "workers": {}}
    for agent in agents:
        agent.wait()
    for stream in ("stdout", "stderr"):
        text = "".join(getattr(agent, stream) for agent in agents)
        result[stream] = sorted(line for line in text.splitlines() if "probe std" in line)
    for path in sorted(sandbox.dir.glob("seen.*")):
        result["workers"][path.suffix] = json.loads(path.read_text())
        path.unlink()
    for path in sorted(sandbox.dir.glob("logs/**/*"), reverse=True):
        content = sorted(path.read_text().splitlines()) if path.is_file() else None
        result["files"][without_random_suffix(path.relative_to(sandbox.dir))] = content
        path.unlink() if path.is_file() else path.rmdir()
    return result


def compare(sandbox, *lines, env=None, also_equal=(), torchrun="torch.distributed.run", own_flags=()):
    sandbox.write("probe.py", PROBE)
    theirs = observe(sandbox, [PYTHON, "-m", torchrun], lines, env)
    ours = observe(sandbox, [sandbox.binary, own_flags], lines, env)
    assert theirs["workers"]
    assert ours["workers"].keys() == theirs["workers"].keys()
    manual = (ROOT / "docs/torchrun.md").read_text()
    for rank, expected in theirs["workers"].items():
        found, wanted = ours["workers"][rank].pop("env"), expected.pop("env")
        assert wanted.keys() <= found.keys()
        for name in wanted.keys() - (MAY_DIFFER - set(also_equal)):
            assert without_random_suffix(found[name]) == without_random_suffix(wanted[name]), name
        assert [name for name in found.keys() - wanted.keys() if f"`{name}`" not in manual] == []
    return ours, theirs


def test_a_script_with_abbreviations_placeholders_and_logs(sandbox):
    flags = "--stand --nproc_per=3 --max_restarts 2 --role trainer --monitor-interval .05 --start_method=fork"
    logs = (
        "--log-dir logs -r=0:2,1:3 -t 0:1,2:3 --local-ranks-filter 0,1 --duplicate_stdout_filters loss,,1,x"
    )
    arguments = ["--", "--nnodes", "-h", "${local_rank}/$local_rank", "$$ $x $local_rank_x", "--", "", "a b"]
    ours, theirs = compare(sandbox, [flags.split(), logs.split(), "probe.py", arguments])
    for result in (ours, theirs):
        result["files"] = {re.sub(r"^logs/[^/]*", "", path): text for path, text in result["files"].items()}
    assert ours == theirs
    assert ours["files"]["/attempt_0/filtered_stdout.log"] == ["[trainer0]:probe stdout loss,1 0"]


def test_a_module_set_up_by_variables_in_c10d_mode(sandbox):
    env = {
        "PET_NPROC_PER_NODE": 2,
        "PET_MODULE": 1,
        "PET_RDZV_BACKEND": "c10d",
        "PET_RDZV_ENDPOINT": f"localhost:{free_port()}",
        "PET_RDZV_ID": "loses to the flag",
        "PET_RDZV_CONF": "join_timeout=100, is_host=true,stray='key'",
        "PET_LOCAL_ADDR": "127.0.0.1",
        "PET_LOG_DIR": sandbox.dir / "logs",
        "PET_TEE": 3,
        "PET_SIGNALS_TO_HANDLE": "SIGTERM,SIGUSR1",
        "PET_VIRTUAL_LOCAL_RANK": 1,
        "CUDA_VISIBLE_DEVICES": "4,5",
        "OMP_NUM_THREADS": 3,
        "RANK": 99,
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": 1,
        "TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE": "$role_name|${rank}|$local_rank|${other}$$ ",
    }
    line = ["--rdzv_id", "job", "--duplicate-stderr-filters", "plain", "probe", "$local_rank"]
    ours, theirs = compare(sandbox, line, env=env, also_equal=MAY_DIFFER - {"MASTER_PORT"})
    assert ours == theirs


def test_two_uneven_nodes_in_static_mode(sandbox):
    common = ["--nnodes", "1:2", "--master_addr", "localhost", "--master_port", free_port(), "--rdzv-id", "j"]
    lines = [
        [common, "--node_rank", 1, "--nproc-per-node", 2, "--role", "b", "--no-python", PYTHON, "probe.py"],
        [common, "--log-dir", "/dev/null", "-r3", "--local_ranks_filter", 5, "probe.py"],
    ]
    ours, theirs = compare(sandbox, *lines, also_equal=MAY_DIFFER - {"TORCHELASTIC_ERROR_FILE"})
    assert ours == theirs


def test_a_script_written_for_torch_distributed_launch(sandbox):
    line = ["--nproc_per_node", 2, "--master_port", free_port(), "probe.py", "--lr", 1]
    options = {"torchrun": "torch.distributed.launch", "own_flags": ["--local-rank-arg"]}
    ours, theirs = compare(sandbox, line, also_equal={"MASTER_ADDR", "MASTER_PORT"}, **options)
    assert ours == theirs


def test_a_script_run_by_its_path(sandbox):
    ours, theirs = compare(sandbox, ["--run-path", "--no-python", "probe.py", "${local_rank}"])
    for key in ("argv", "name", "cwd"):
        assert ours["workers"][".0"][key] == theirs["workers"][".0"][key]


def test_every_flag_and_abbreviation_that_torchrun_takes_means_the_same_flag(sandbox):
    listing = """
        import json
        from torch.distributed.run import get_args_parser
        print(json.dumps([(a.option_strings, a.nargs != 0) for a in get_args_parser()._actions]))"""
    flags = json.loads(sandbox.run(PYTHON, sandbox.write("flags.py", listing)).stdout)
    spellings = {word: (words, takes_value) for words, takes_value in flags for word in words}
    assert len([words for words, _ in flags if words]) == 31

    for word, (words, takes_value) in spellings.items():
        starts = [word[:end] for end in range(3, len(word))]
        usable = [start for start in starts if sum(other.startswith(start) for other in spellings) == 1]
        name = next(other for other in words if other.startswith("--") and "_" not in other)
        for typed in [word, *usable[:1]]:
            if takes_value or typed.startswith("--"):
                # The refusal names the flag that hpclaunch took the word for.
                refusal = sandbox.run_agent(typed if takes_value else f"{typed}=1", status=2).stderr
                assert f"{name} {'needs a' if takes_value else 'takes no'} value" in refusal, typed
