"""A parallel job under the real Grid Engine."""

import re
import shlex
from pathlib import Path

import pytest

from support import wait_until
from support.world import WHO, hosts_by_rank

PROGRAMS, SHARE = Path("/usr/lib/gridengine"), Path("/usr/share/gridengine")
NODES = ["node7", "node8"]

pytestmark = [
    pytest.mark.extra,
    pytest.mark.skipif(not PROGRAMS.exists(), reason="needs Grid Engine; tests/run.sh --extras installs it"),
]


def edited(text, **settings):
    for name, value in settings.items():
        text = re.sub(rf"(?m)^{name} .*", f"{name} {value}", text)
    return text


@pytest.fixture
def grid(network, sandbox):
    """Runs a command on the master of a new cell."""
    root, spool = sandbox.dir / "sge", sandbox.dir / "spool"
    for folder in (root / "default/common", spool / "db", spool / "qmaster", spool / "execd"):
        folder.mkdir(parents=True)
    for name in ("bin", "lib", "util", "utilbin"):
        (root / name).symlink_to(f"/var/lib/gridengine/{name}")
    sandbox.env.update(SGE_ROOT=str(root), SGE_CELL="default", SGE_QMASTER_PORT="6444", SGE_EXECD_PORT="6445")
    places = {"admin_user": "none", "spooling_params": spool / "db", "qmaster_spool_dir": spool / "qmaster"}
    sandbox.write("sge/default/common/bootstrap", edited((SHARE / "default-bootstrap").read_text(), **places))
    sandbox.write("sge/default/common/act_qmaster", "head\n")
    rules = {
        "execd_spool_dir": spool / "execd",
        "min_uid": 0,
        "min_gid": 0,
        "mailer": "/bin/true",
        "load_report_time": "00:00:01",
    }
    configuration = sandbox.write(
        "configuration", edited((SHARE / "default-configuration").read_text(), **rules)
    )

    def run(*words):
        return sandbox.run(network.on("head"), words).stdout

    run(PROGRAMS / "spoolinit", "berkeleydb", "libspoolb", spool / "db", "init")
    defaults = {
        "configuration": configuration,
        "complexes": SHARE / "util/resources/centry",
        "usersets": SHARE / "util/resources/usersets",
        "managers": "root",
    }
    for kind, source in defaults.items():
        run(PROGRAMS / "spooldefaults", kind, source)
    in_foreground = {"SGE_ND": 1}
    sandbox.start(network.on("head"), PROGRAMS / "sge_qmaster", env=in_foreground)
    wait_until(lambda: sandbox.run(network.on("head"), "qconf", "-sh", status=None).status == 0)
    run("qconf", "-ah", ",".join(NODES))
    run("qconf", "-as", ",".join(["head", *NODES]))
    run(
        "qconf",
        "-Msconf",
        sandbox.write("scheduler", edited(run("qconf", "-ssconf"), schedule_interval="0:0:1")),
    )
    run("qconf", "-Ap", SHARE / "util/resources/pe/mpi")
    queue = {
        "qname": "all.q",
        "hostlist": " ".join(NODES),
        "pe_list": "mpi",
        "slots": 2,
        "load_thresholds": "NONE",
        "shell": "/bin/bash",
    }
    run("qconf", "-Aq", sandbox.write("queue", edited(run("qconf", "-sq"), **queue)))
    for node in NODES:
        sandbox.start(network.on(node), PROGRAMS / "sge_execd", env=in_foreground)
    return run


def test_a_parallel_job_runs_under_mpiexec_and_warns_without_it(grid, sandbox):
    agent = shlex.join([str(sandbox.binary), *WHO])
    script = sandbox.write(
        "job.sh", f"mpiexec.mpich -n 2 --ppn 1 {agent} >launched\n{agent} >alone\necho ended\n"
    )
    grid("qsub", "-cwd", "-V", "-pe", "mpi", 4, "-j", "y", "-o", "out", script)
    output = sandbox.dir / "out"
    wait_until(lambda: output.exists() and "ended" in output.read_text())
    launched = (sandbox.dir / "launched").read_text()
    assert launched, output.read_text()
    assert sorted(hosts_by_rank(launched)) == NODES
    assert len(hosts_by_rank((sandbox.dir / "alone").read_text())) == 1
    assert re.search(r"warning: the job has 2 nodes.*mpiexec -n 2", output.read_text())
