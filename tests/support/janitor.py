"""Once stdin closes, empties the network namespaces of a cluster and removes its folder.

A pipe closes however its writer dies, so a cluster never outlives the process that made it.
"""

import os
import shutil
import sys

from support.processes import all_pids, kill_all
from support.waiting import wait_until


def network_of(pid):
    try:
        return os.stat(f"/proc/{pid}/ns/net").st_ino
    except OSError:
        return None


def members(networks):
    return [pid for pid in all_pids() if network_of(pid) in networks]


def main(folder, *holders):
    # While these stay open, the kernel cannot give a namespace's number to somebody else's.
    networks = {os.fstat(os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)).st_ino for pid in holders}
    assert network_of(os.getpid()) not in networks
    print("ready", flush=True)
    sys.stdin.read()
    wait_until(lambda: kill_all(members(networks)) or not members(networks), "the hosts to empty")
    shutil.rmtree(folder, ignore_errors=True)
