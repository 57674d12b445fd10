"""Configures and starts Slurm on a cluster's hosts."""

import os
import stat
import subprocess

from support.waiting import wait_until

GPUS_PER_NODE = 4

CONFIGURATION = {
    "slurm.conf": """
ClusterName=test
SlurmctldHost={head}
SlurmUser=root
AuthInfo=socket={dir}/munge.socket
StateSaveLocation={dir}
SlurmctldPidFile={dir}/local/slurmctld.pid
MailProg=/bin/true
# Each host has its own file system at local/; the PMIx plugin fails where nodes share these.
SlurmdPidFile={dir}/local/slurmd.pid
SlurmdSpoolDir={dir}/local
TmpFS={dir}/local
# The hosts have no cgroups, and fewer CPUs than they claim.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
GresTypes=gpu
MpiDefault=none
SchedulerParameters=bf_interval=1,batch_sched_delay=0,sched_interval=1,sched_min_interval=0
KillWait=5
MessageTimeout=60
ReturnToService=2
NodeName={nodes} Sockets=2 CoresPerSocket=8 ThreadsPerCore=1 RealMemory=64000 Gres=gpu:a100:{gpus}
PartitionName=gpu Nodes=ALL Default=YES
""",
    "gres.conf": "Name=gpu Type=a100 File={dir}/gpu[0-{last_gpu}] Flags=nvidia_gpu_env\n",
    # Left to detect the version, slurmd dies of the missing /sys/fs/cgroup.
    "cgroup.conf": "CgroupPlugin=cgroup/v1\n",
}


def start(cluster):
    folder = cluster.dir
    values = {"dir": folder, "head": cluster.head, "nodes": ",".join(cluster.nodes)}
    for name, text in CONFIGURATION.items():
        (folder / name).write_text(text.format(**values, gpus=GPUS_PER_NODE, last_gpu=GPUS_PER_NODE - 1))
    for index in range(GPUS_PER_NODE):
        os.mknod(folder / f"gpu{index}", stat.S_IFCHR | 0o666, os.stat(os.devnull).st_rdev)

    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
    cluster.start_daemon(cluster.head, "munged", "--foreground", f"--socket={folder}/munge.socket", *files)
    wait_until((folder / "munge.socket").exists, "munged")
    cluster.start_daemon(cluster.head, "slurmctld", "-D", "-c")
    # A slurmd that finds no controller sleeps before it tries again.
    wait_until(lambda: cluster.sh(cluster.head, "ss -Hltn sport = :6817"), "slurmctld")
    for node in cluster.nodes:
        cluster.start_daemon(node, "slurmd", "-D")
    wait_until(lambda: is_idle(cluster), "Slurm's nodes")


def is_idle(cluster):
    try:
        return cluster.sh(cluster.head, "sinfo --noheader --format=%t").split() == ["idle"]
    except subprocess.CalledProcessError:
        return False


def cancel_jobs(cluster, wait=True):
    cluster.sh(cluster.head, "squeue --noheader --format=%F | xargs -r scancel --quiet")
    if wait:
        wait_until(lambda: not cluster.sh(cluster.head, "squeue --noheader"), "Slurm's queue to empty")
