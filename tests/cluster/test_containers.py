"""Agents and workers in the real Apptainer, run by a user who is not root."""

import pytest

from support import conda_prefix
from support.world import WHO, hosts_by_rank

pytestmark = [pytest.mark.conda("apptainer"), pytest.mark.unsanitized]


@pytest.fixture
def user(sandbox):
    """Words that become that user, with Apptainer on PATH although it is installed in root's home."""
    image = sandbox.dir / "image"
    for folder in ("usr", "etc", "tmp", "proc", "sys", "dev", "var/tmp"):
        (image / folder).mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (image / name).symlink_to(f"usr/{name}")
    prefix = sandbox.dir / "runtime"
    prefix.mkdir()
    sandbox.env["PATH"] += f":{prefix}/bin"
    # The shell stays, since Apptainer loses its own path if this namespace ends.
    mount = ["unshare", "--mount", "sh", "-c", 'mount --bind "$1" "$2" && shift 2 && "$@"; exit', "-"]
    return [mount, conda_prefix("apptainer"), prefix, sandbox.unprivileged()]


def container(sandbox, *flags):
    return [
        "apptainer",
        "--silent",
        "exec",
        "--userns",
        "--bind",
        "/usr,/etc/alternatives",
        "--home",
        sandbox.home,
        *flags,
        "image",
    ]


@pytest.mark.parametrize("launcher", ["srun", "hydra"])
def test_agents_inside_containers_meet(cluster, sandbox, user, launcher):
    job = sandbox.run(cluster.launcher(launcher, nodes=2), user, container(sandbox), sandbox.binary, WHO)
    assert hosts_by_rank(job) == ["node7", "node8"]


def test_variables_reach_a_worker_in_a_clean_container(cluster, sandbox, user):
    job = sandbox.run(
        cluster.launcher("srun", nodes=2), user, "hpclaunch", "--", container(sandbox, "--cleanenv"), WHO[1:]
    )
    assert hosts_by_rank(job) == ["node7", "node8"]


def test_an_agent_in_a_clean_container_does_not_quietly_run_alone(cluster, sandbox, user):
    inside = [cluster.launcher("srun", nodes=2), user, container(sandbox, "--cleanenv"), sandbox.binary]
    assert "leave out --cleanenv" in sandbox.run(inside, "--nnodes", 2, WHO, status=2).stderr
    assert "srun started this container" in sandbox.run(inside, WHO, status=2).stderr
    assert len(sandbox.run(inside, "--standalone", WHO).stdout.splitlines()) == 2
    flags = ["--nnodes", 2, "--rdzv-endpoint", "node7"]
    assert hosts_by_rank(sandbox.run(inside, flags, WHO)) == ["node7", "node8"]
