"""Waiting on conditions, and ports that no other test will take."""

import random
import socket
import time

# Seconds. Only a failing test waits this long, so it is sized for an overloaded machine.
DEADLINE = 120

_port_claims = []


def wait_until(condition, what="the condition", timeout=DEADLINE):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


def free_port():
    """A TCP port below the ephemeral range, claimed against other test processes until this one ends."""
    for port in random.SystemRandom().sample(range(2000, 6000), 500):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0hpclaunch-test-port-{port}")
            with socket.socket() as probe:
                probe.bind(("", port))
        except OSError:
            claim.close()
            continue
        _port_claims.append(claim)
        return port
    raise AssertionError("no free port")
