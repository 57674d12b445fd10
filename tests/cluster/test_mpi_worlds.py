"""MPI workers on three hosts, under each real launcher."""

import re

import pytest

from support import LAUNCHERS, mpi
from support.mpi import MPICH_5, OPEN_MPI_4, OPEN_MPI_5, case

RESTARTING = ["--nproc-per-node=2", "--max-restarts=1"]


def run(sandbox, cluster, *words, status=0):
    """Also checks that no host's /dev/shm has gained a file."""

    def shared_memory():
        return [cluster.sh(node, "ls -A /dev/shm") for node in cluster.nodes]

    before = shared_memory()
    job = sandbox.run(*words, env=mpi.ENV, status=status, timeout=300)
    assert shared_memory() == before
    return job


def agent(sandbox, library, *flags):
    # Open MPI's mpiexec forwards few variables.
    return [
        sandbox.binary,
        library.flag,
        [f"--env={name}={value}" for name, value in mpi.ENV.items()],
        flags,
        "--",
    ]


@pytest.mark.parametrize("launcher", LAUNCHERS)
@pytest.mark.parametrize("library", [case(MPICH_5), case(OPEN_MPI_4)])
def test_a_c_program_is_right_before_and_after_a_killed_rank(sandbox, cluster, library, launcher):
    job = run(
        sandbox,
        cluster,
        cluster.launcher(launcher),
        agent(sandbox, library, RESTARTING),
        library.program,
        "die",
        3,
    )
    assert mpi.reported_lines(job) == mpi.expected_lines([2, 2, 2], attempts=2)


@pytest.mark.parametrize("launcher", LAUNCHERS)
@pytest.mark.parametrize("library", [case(MPICH_5), case(OPEN_MPI_5)])
def test_mpi4py_is_right_before_and_after_a_killed_rank(sandbox, cluster, library, launcher):
    command = [library.python, mpi.EXAMPLE, "--kill-rank=3"]
    job = run(sandbox, cluster, cluster.launcher(launcher), agent(sandbox, library, RESTARTING), command)
    assert mpi.reported_lines(job) == mpi.expected_lines([2, 2, 2], attempts=2)


@pytest.mark.parametrize(
    ("library", "outer"),
    [
        case(MPICH_5, "pmix"),
        case(OPEN_MPI_4, "pmix"),
        case(OPEN_MPI_5, "pmi2"),
        case(mpi.MVAPICH, "pmi2", extra=True),
    ],
)
def test_uneven_tasks_under_sruns_own_pmi_make_the_right_nodes(sandbox, cluster, library, outer):
    srun = cluster.srun(f"--mpi={outer}", "-N3", "-n4")
    job = run(sandbox, cluster, srun, agent(sandbox, library), library.program)
    assert mpi.reported_lines(job) == mpi.expected_lines([2, 1, 1])


@pytest.mark.parametrize("library", [case(MPICH_5), case(OPEN_MPI_4)])
def test_a_node_that_never_starts_mpi_is_named(sandbox, cluster, library):
    words = [cluster.launcher("srun"), agent(sandbox, library), library.program, "skip-init", 2]
    job = run(sandbox, cluster, words, status=1)
    assert re.search(rf"rank 2\b.*{cluster.nodes[2]}.*without calling MPI_Init", job.stderr)


@pytest.mark.parametrize(
    ("library", "launcher", "flag"),
    [
        case(MPICH_5, "hydra", "-genvall"),
        case(MPICH_5, "srun", "--mpi=pmi2"),
        case(OPEN_MPI_4, "openmpi", "-q"),
    ],
)
def test_inherit_gives_each_worker_its_tasks_pmi(sandbox, cluster, library, launcher, flag):
    outer = cluster.launcher(launcher, flag, nodes=2, tasks_per_node=2)
    # The launcher's own ranks leave files as they please.
    job = sandbox.run(outer, sandbox.binary, "--mpi=inherit", "--", library.program, env=mpi.ENV)
    assert mpi.reported_lines(job) == mpi.expected_lines([2, 2])


def test_inherit_refuses_two_workers_for_one_task(sandbox, cluster):
    words = [cluster.launcher("srun"), sandbox.binary, "--mpi=inherit", "--nproc-per-node=2", "--", "true"]
    assert sandbox.run(words, status=2).stderr.count("needs one worker for each task") == 1


def test_a_fence_of_many_chunks_reaches_every_node(sandbox, cluster):
    client = """
    import os, socket

    pmi = socket.socket(fileno=int(os.environ["PMI_FD"])).makefile("rw")
    rank, size = int(os.environ["PMI_RANK"]), int(os.environ["PMI_SIZE"])

    def ask(request):
        print(request, file=pmi, flush=True)
        return pmi.readline().split()

    def value(rank, index):
        return f"{rank}.{index}.".ljust(1000, "x")

    ask("cmd=init pmi_version=1 pmi_subversion=1")
    for index in range(1000):
        ask(f"cmd=put key={rank}.{index} value={value(rank, index)}")
    ask("cmd=barrier_in")
    others = [(other, index) for other in range(size) for index in range(1000)]
    print(all(ask(f"cmd=get key={key[0]}.{key[1]}")[-1] == f"value={value(*key)}" for key in others))
    ask("cmd=finalize")
    """
    job = sandbox.run(
        cluster.launcher("srun"), sandbox.binary, "--mpi=pmi1", sandbox.write("client.py", client)
    )
    assert job.stdout.split() == ["True"] * 3
