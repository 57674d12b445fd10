"""A network of its own, with only loopback, for a program that would ask the machine's name server."""

import subprocess

# PyTorch's store looks up the name of each connection's peer.
OFFLINE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def can_go_offline():
    return subprocess.run([*OFFLINE, "true"], env={"PATH": "/usr/bin:/bin:/usr/sbin:/sbin"}).returncode == 0
