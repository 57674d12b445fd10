"""--mpi on one host, with real MPI libraries."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support import BINARY, conda_prefix, descendants, free_port, mpi, wait_until
from support.mpi import MPICH_4, MPICH_5, OPEN_MPI_4, OPEN_MPI_5, case
from support.processes import command_line, read_proc
from support.puppets import PUPPET, SECRET, workers_of

EVERY_LIBRARY = [*map(case, (MPICH_4, MPICH_5, OPEN_MPI_4, OPEN_MPI_5)), case(mpi.MVAPICH, extra=True)]
EACH_SERVER = [case(MPICH_5), case(OPEN_MPI_4)]


def start(sandbox, library, *arguments, flags=(), workers=2):
    words = [library.flag, f"--nproc-per-node={workers}", flags, "--", library.program, arguments]
    return sandbox.start_agent(words, env=mpi.LOCAL_ENV)


@pytest.mark.parametrize("library", EVERY_LIBRARY)
def test_a_restart_is_a_new_world(sandbox, library):
    run = start(sandbox, library, "die", 1, flags=["--max-restarts=1"], workers=3).wait()
    assert mpi.reported_lines(run) == mpi.expected_lines([3], attempts=2)


@pytest.mark.parametrize("library", [case(mpi.INTEL_MPI, extra=True)])
def test_intel_mpi_runs_where_the_site_points_it_at_the_schedulers_pmi(sandbox, library):
    flags = [library.flag, "--nproc-per-node=2", "--max-restarts=1"]
    env = {"I_MPI_PMI_LIBRARY": "/nowhere/libpmi2.so", "I_MPI_FABRICS": "shm"}
    run = sandbox.run_agent(flags, "--", library.python, mpi.EXAMPLE, "--kill-rank=1", env=env)
    assert mpi.reported_lines(run) == mpi.expected_lines([2], attempts=2)


@pytest.mark.parametrize("library", EACH_SERVER)
@pytest.mark.parametrize(
    ("action", "status", "reason"),
    [
        ("abort", 7, "called MPI_Abort with code 7"),
        ("abort-with-0", 1, "called MPI_Abort with code 0"),
        ("skip-finalize", 1, "exited without calling MPI_Finalize"),
        ("skip-init", 1, "exited without calling MPI_Init"),
        ("die", 137, "SIGKILL"),
    ],
)
def test_the_rank_that_leaves_the_world_is_blamed(sandbox, library, action, status, reason):
    run = start(sandbox, library, action, 1).wait(status)
    assert re.search(rf"^hpclaunch: .*rank 1\b.*{reason}", run.stderr, re.MULTILINE)


@pytest.mark.parametrize("library", [case(MPICH_5), case(OPEN_MPI_5)])
def test_the_report_of_an_abort_has_the_ranks_last_words(sandbox, library):
    script = "from mpi4py import MPI\nassert MPI.COMM_WORLD.rank == 0, 'the cause'\nMPI.COMM_WORLD.barrier()"
    command = [library.python, "-m", "mpi4py", sandbox.write("train.py", script)]
    run = sandbox.run_agent(library.flag, "--nproc-per-node=2", "--", command, env=mpi.LOCAL_ENV, status=1)
    assert re.search(r"error: rank 1 .*MPI_Abort.*  \| AssertionError: the cause", run.stderr, re.S)


def test_the_pmix_server_does_not_get_the_key(sandbox):
    agent = sandbox.start_agent("--mpi=pmix", "--", PUPPET, env=SECRET)
    workers_of([agent], 0, 1)
    [server] = [pid for pid in descendants(agent.pid) if "pmix-server" in command_line(pid)]
    assert "HPCLAUNCH_SECRET" not in read_proc(server, "environ")


@pytest.mark.parametrize(("flag", "words"), [("--mpi=pmi1", "--mpi is off on"), ("--jax", "Give every node")])
def test_a_flag_that_only_a_later_node_has_is_an_error(sandbox, flag, words):
    meeting = ["--nnodes", 2, "--rdzv-endpoint", f"127.0.0.1:{free_port()}"]
    head = sandbox.start_agent(meeting, "--node-rank", 0, "--", "sleep", 600)
    other = sandbox.start_agent(meeting, "--node-rank", 1, flag, "--", "sleep", 600)
    assert words in head.wait(2).stderr
    other.wait(2)


@pytest.mark.parametrize("library", [case(MPICH_5), case(OPEN_MPI_5)])
def test_a_preloaded_worker_joins_the_new_world(sandbox, library):
    script = f"""
    import os, runpy, sys, time
    if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
        while not os.path.exists("go"):
            time.sleep(0.02)
    print("warm" if "standby_probe" in sys.modules else "cold")
    runpy.run_path({str(mpi.EXAMPLE)!r})
    """
    sandbox.write("standby_probe.py", "import os; open(f'imported.{os.getpid()}', 'w')")
    flags = [library.flag, "--nproc-per-node=2", "--max-restarts=1", "--preload=standby_probe"]
    command = ["--", library.python, sandbox.write("train.py", script), "--kill-rank=1"]
    agent = sandbox.start_agent(flags, command, env={**mpi.LOCAL_ENV, "PYTHONPATH": sandbox.dir})
    wait_until(lambda: len(list(sandbox.dir.glob("imported.*"))) >= 2, "the standbys")
    sandbox.write("go", "")
    assert mpi.reported_lines(agent.wait()) == mpi.expected_lines([2], attempts=2)
    assert agent.stdout.count("warm") == 2


@pytest.mark.parametrize("library", EVERY_LIBRARY[:4])
def test_spawn_is_refused_at_once(sandbox, library):
    assert "spawn refused" in start(sandbox, library, "spawn", 0).wait().stdout


@pytest.mark.parametrize("library", EACH_SERVER)
def test_agents_on_one_host_form_one_mpi_node(sandbox, library):
    meeting = ["--nnodes=2", "--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{free_port()}"]
    flags = [*meeting, "--max-restarts=1"]
    runs = [start(sandbox, library, "die", 2, flags=flags, workers=count) for count in (1, 2)]
    assert mpi.reported_lines(*(run.wait() for run in runs)) == mpi.expected_lines([3], attempts=2)


@pytest.mark.parametrize("library", EACH_SERVER)
def test_workers_that_never_start_mpi_succeed(sandbox, library):
    sandbox.run_agent(library.flag, "--nproc-per-node=2", "--", "true", status=0)


@pytest.mark.parametrize("library", [case(MPICH_5)])
@pytest.mark.parametrize("victim", ["agent", "rank"])
def test_mpichs_and_libfabrics_shared_memory_goes_with_a_dead_attempt(sandbox, library, victim):
    through_libfabric = ["MPIR_CVAR_CH4_NETMOD=ofi", "MPIR_CVAR_NOLOCAL=1", "FI_PROVIDER=shm"]
    flags = [f"--env={setting}" for setting in through_libfabric if victim == "rank"]
    agent = start(sandbox, library, "hang", 0, flags=flags)
    agent.wait_for_output("^attempt", count=2)
    ranks = [pid for pid in descendants(agent.pid) if command_line(pid).startswith(str(library.program))]
    files = {file for pid in ranks for file in re.findall(r"(?m)/dev/shm/\S+$", read_proc(pid, "maps"))}
    assert any("mpich_shm" in file for file in files) and any(":" in file for file in files) == bool(flags)
    os.kill(agent.pid if victim == "agent" else ranks[0], signal.SIGKILL)
    wait_until(lambda: not any(map(os.path.exists, files)), f"{files} to go")


def helper_of(agent):
    [pid] = [pid for pid in descendants(agent.pid) if "hpclaunch-pmix-server" in command_line(pid)]
    return pid, Path(re.search(r"/\S*hpclaunch-pmix-\w{6}\s*$", command_line(pid))[0].strip())


@pytest.mark.parametrize("library", [case(OPEN_MPI_4)])
@pytest.mark.parametrize("victim", ["agent", "helper"])
def test_the_pmix_folder_goes_whichever_process_is_killed(sandbox, library, victim):
    agent = start(sandbox, library, "hang", 0)
    agent.wait_for_output("^attempt", count=2)
    helper, folder = helper_of(agent)
    assert list(folder.glob("vader_segment*")) and folder.stat().st_mode & 0o077 == 0
    os.kill(agent.pid if victim == "agent" else helper, signal.SIGKILL)
    if victim == "helper":
        assert "hpclaunch-pmix-server has died" in agent.wait(75).stderr
    wait_until(lambda: not folder.exists(), "the folder to go")


def test_a_copy_without_the_helper_says_how_to_get_it(sandbox):
    (sandbox.dir / "bin").mkdir()
    run = sandbox.run(shutil.copy(BINARY, sandbox.dir / "bin"), "--mpi=pmix", "--", "true", status=2)
    assert "build hpclaunch with PMIx" in run.stderr


def test_the_main_binary_links_neither_mpi_nor_pmix():
    libraries = subprocess.check_output(["ldd", BINARY], text=True)
    assert "libc.so" in libraries and not re.search(r"libmpi|libpmi", libraries)


@pytest.mark.parametrize("library", EVERY_LIBRARY[:4])
def test_auto_believes_the_programs_library_over_the_environment(sandbox, library):
    other = {"pmi1": "openmpi/5.0", "pmix": "mpich/4.2"}[library.mode]
    run = sandbox.run_agent(
        "--mpi=auto", "--", "env", library.program, env={**mpi.LOCAL_ENV, "LOADEDMODULES": other}
    )
    assert f"chose {library.mode}, since {library.program} links libmpi" in run.stderr
    assert mpi.reported_lines(run) == mpi.expected_lines([1])


@pytest.mark.parametrize("library", [case(MPICH_5), case(OPEN_MPI_5)])
def test_auto_finds_the_library_of_mpi4py(sandbox, library):
    env = {**mpi.LOCAL_ENV, "CONDA_PREFIX": conda_prefix(library.name)}
    run = sandbox.run_agent("--mpi=auto", "--nproc-per-node=2", mpi.EXAMPLE, env=env)
    assert re.search(rf"chose {library.mode}, since .*/mpi4py/MPI\.", run.stderr)
    assert mpi.reported_lines(run) == mpi.expected_lines([2])


@pytest.mark.parametrize(
    ("env", "status", "message"),
    [
        ({"LOADEDMODULES": "gcc/13:mpi/OpenMPI/5.0.3"}, 0, "chose pmix, since the module mpi/OpenMPI/5.0.3"),
        ({"LOADEDMODULES": "mvapich-plus/4.1"}, 0, "chose pmi1"),
        ({"LOADEDMODULES": "craype/2.7:cray-mpich/8.1.29"}, 2, "--mpi=inherit passes on"),
        ({"LD_LIBRARY_PATH": "lib"}, 0, "chose pmi1, since LD_LIBRARY_PATH has lib/libmpi.so.12"),
        ({"PATH": "lib"}, 0, "chose pmix, since mpiexec on PATH"),
        ({}, 2, "found no MPI library"),
    ],
)
def test_auto_falls_back_on_the_loaded_environment(sandbox, env, status, message):
    sandbox.write("lib/libmpi.so.12", "")
    (sandbox.dir / "lib/mpiexec").symlink_to(sandbox.write("lib/orterun", ""))
    cut_short = sandbox.dir / "cut-short"
    cut_short.write_bytes(Path("/bin/true").read_bytes()[:200])
    run = sandbox.run_agent(
        "--mpi=auto", "--", "/bin/true", cut_short, env={"PATH": "", **env}, status=status
    )
    assert message in run.stderr


@pytest.mark.parametrize(
    ("flags", "text", "warnings"),
    [
        (["--nproc-per-node=2", "--max-restarts=1"], "from mpi4py import MPI", 1),
        (["--nproc-per-node=1"], "from mpi4py import MPI", 0),
        (["--nproc-per-node=2", "--mpi=off"], "import mpi4py", 0),
        (["--nproc-per-node=2"], "# import mpi4py", 0),
    ],
)
def test_several_workers_that_use_mpi4py_without_the_flag_get_one_warning(sandbox, flags, text, warnings):
    script = sandbox.write("train.py", f"import sys\nsys.exit(1)\n{text}\n")
    assert sandbox.run_agent(flags, script, status=1).stderr.count("Add --mpi=auto") == warnings


@pytest.mark.parametrize("library", [case(MPICH_5)])
def test_mpi4py_is_noticed_where_another_module_imports_it(sandbox, library):
    sandbox.write("helper.py", "import mpi4py; mpi4py.rc.initialize = False; import mpi4py.MPI")
    script = sandbox.write("train.py", "import signal, helper; signal.pause()")
    sandbox.start_agent("--nproc-per-node=2", "--", library.python, script).wait_for_output("Add --mpi=auto")


def test_inherit_cannot_restart(sandbox):
    run = sandbox.run_agent("--mpi=inherit", "--max-restarts=1", "--", "true", status=2)
    assert "cannot restart" in run.stderr
