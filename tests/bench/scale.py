"""The coordinator's cost for up to 10,000 agents, beside a bare Asio server."""

import subprocess

from bench import plot
from bench.measure import PROGRAMS, Row, Samples, cpu_seconds, memory
from support import free_port

COUNTS = (100, 300, 1000, 3000, 10000)
SECRET = {"HPCLAUNCH_SECRET": "only for this benchmark, on loopback"}


def once(sandbox, count):
    port = free_port()
    daemon = sandbox.start_agent("coordinator", "--port", port, "--loopback-only", env=SECRET)
    daemon.wait_for_output(str(port))
    cpu, resident = cpu_seconds(daemon.pid), memory(daemon.pid)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    load = sandbox.start(PROGRAMS / "agent_load", port, count, env=SECRET, **pipes)
    line = load.popen.stdout.readline()
    assert line, load.stderr + daemon.stderr
    cpu, resident = cpu_seconds(daemon.pid) - cpu, memory(daemon.pid, "VmHWM") - resident
    load.popen.communicate()
    load.wait()
    daemon.kill()
    wall, *sizes = line.split()
    bare = float(sandbox.run(PROGRAMS / "bare_star", count, sizes).stdout)
    return cpu, bare, float(wall), resident / count


def scale(sandbox):
    runs = [[once(sandbox, count) for count in COUNTS] for _ in range(5)]
    ours, bare, wall, each = (
        {count: Samples([run[at][column] for run in runs], unit) for at, count in enumerate(COUNTS)}
        for column, unit in enumerate("sssB")
    )
    work = "10,000 agents join, get ranks and restart"
    overhead, growth = ours[10000] / bare[10000], ours[10000] / ours[1000]
    yield Row(
        f"{work}: coordinator's CPU",
        ours[10000],
        f"bare Asio {bare[10000]}",
        overhead,
        "at most 3×",
        overhead <= 3,
    )
    yield Row(
        "The same, against 1,000 agents", ours[10000], str(ours[1000]), growth, "at most 12×", growth <= 12
    )
    yield Row("The same, elapsed, with all agents played by one thread", wall[10000], "")
    yield Row(
        "Coordinator's peak memory for each of 10,000 agents",
        each[10000],
        "",
        None,
        "under 10 KB",
        each[10000].median < 10e3,
    )
    yield plot.Plot({"hpclaunch coordinator": ours, "bare Asio server": bare})
