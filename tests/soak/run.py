#!/usr/bin/env python3
"""Random real faults against real agents on this host: tests/soak/run.py [FAULTS [SEED]]

Most strike one long job, which must come back whole each time without growing. Every tenth ends a job of its
own, which must exit with the right status. No process may be left, and no two attempts may overlap.
"""

import collections
import contextlib
import os
import random
import re
import signal
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import Sandbox, alive, descendants, free_port, processes, wait_until
from support.puppets import SECRET, parent_of

NODES, WORKERS = 3, 6
# The lock passes to all descendants, so a worker gets it only if all of the last attempt's are gone.
WORKER = """
exec 9>lock.$RANK
flock -n 9 || touch overlap
trap 'exit 3' ALRM
(setsid sleep 600 &)
echo "$TORCHELASTIC_RESTART_COUNT $WORLD_SIZE $$" >>up
until [ -e finish ]; do
  [ -e "hang.$TORCHELASTIC_RESTART_COUNT" ] || touch "$HPCLAUNCH_HEARTBEAT_FILE"
  sleep 0.5 & wait $!
done
"""


def send(pid, number):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


class Job:
    def __init__(self, sandbox, dice, *flags):
        self.sandbox, self.dice = sandbox, dice
        meeting = [
            "--rdzv-backend",
            "c10d",
            "--rdzv-endpoint",
            f"127.0.0.1:{free_port()}",
            "--nproc-per-node",
            2,
        ]
        self.line = [meeting, flags, "--heartbeat-timeout", 4, "--hang-timeout", 4, "--", "sh", "-c", WORKER]
        self.log = sandbox.write("up", "")
        self.head = self.start(is_host=1)
        self.others = []
        self.attempt, self.workers = -1, []
        self.await_whole()

    def start(self, is_host=0):
        return self.sandbox.start_agent("--rdzv-conf", f"is_host={is_host}", self.line, env=SECRET)

    def await_whole(self):
        def whole():
            assert self.head.status is None, f"the job ended with {self.head.status}"
            assert all(agent.status != 0 for agent in self.others), "an agent exited 0 from a running job"
            self.others = [agent for agent in self.others if agent.status is None]
            self.others += [self.start() for _ in range(NODES - 1 - len(self.others))]
            lines = [line.split() for line in self.log.read_text().splitlines()[-WORKERS:]]
            attempts = {(int(attempt), int(size)) for attempt, size, _ in lines}
            if len(lines) < WORKERS or len(attempts) > 1 or not all(alive(int(pid)) for *_, pid in lines):
                return None
            [(attempt, size)] = attempts
            return attempt > self.attempt and size == WORKERS and (attempt, [int(pid) for *_, pid in lines])

        self.attempt, self.workers = wait_until(whole, "a whole new attempt")
        assert not (self.sandbox.dir / "overlap").exists(), "two attempts overlapped"

    def keeper_of(self, agent):
        return next(parent_of(pid) for pid in self.workers if parent_of(parent_of(pid)) == agent.pid)

    def usage(self):
        """Descriptors and KiB of private memory, of the head and its keeper."""
        pids = [self.head.pid, self.keeper_of(self.head)]
        memory = [int(re.search(r"RssAnon:\s+(\d+)", processes.read_proc(pid, "status"))[1]) for pid in pids]
        return sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids), sum(memory)

    # Faults that the job survives.

    def kill_worker(self):
        send(
            self.dice.choice(self.workers), self.dice.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGALRM])
        )

    def kill_several_workers(self):
        for pid in self.dice.sample(self.workers, self.dice.randint(2, WORKERS)):
            send(pid, signal.SIGKILL)

    def kill_worker_beside_a_stopped_one(self):
        stopped, killed = self.dice.sample(self.workers, 2)
        send(stopped, signal.SIGSTOP)
        send(killed, signal.SIGKILL)

    def kill_agent(self):
        self.dice.choice(self.others).kill()

    def kill_agent_during_a_restart(self):
        self.kill_worker()
        self.kill_agent()

    def kill_keeper(self):
        agent = self.dice.choice(self.others)
        family = descendants(agent.pid)
        send(self.keeper_of(agent), signal.SIGKILL)
        wait_until(lambda: not any(map(alive, family)), "the agent to clean up after its keeper")
        agent.kill()

    def freeze_agent(self):
        agent, losses = self.dice.choice(self.others), self.head.stderr.count("no heartbeat")
        agent.signal(signal.SIGSTOP)
        wait_until(lambda: self.head.stderr.count("no heartbeat") > losses, "the frozen agent to be given up")
        agent.signal(signal.SIGCONT)
        agent.wait(75)

    def hang(self):
        self.sandbox.write(f"hang.{self.attempt}", "")

    # Faults that end it. Each returns the status of the agents that are left.

    def fail_with_no_restart_left(self):
        send(self.dice.choice(self.workers), signal.SIGALRM)
        return 3

    def terminate(self):
        self.dice.choice([self.head, *self.others]).signal(signal.SIGTERM)
        return 143

    def kill_head(self):
        self.head.kill()
        return 75

    def lose_node_with_no_spare(self):
        self.kill_agent()
        return 75

    def wait(self, status):
        for agent in (self.head, *self.others):
            if agent.status != -signal.SIGKILL:
                agent.wait(status)


SURVIVABLE = {
    Job.kill_worker: 40,
    Job.kill_several_workers: 15,
    Job.kill_worker_beside_a_stopped_one: 10,
    Job.kill_agent: 12,
    Job.kill_agent_during_a_restart: 12,
    Job.kill_keeper: 8,
    Job.freeze_agent: 1.5,
    Job.hang: 1.5,
}
FATAL = [Job.fail_with_no_restart_left, Job.terminate, Job.kill_head, Job.lose_node_with_no_spare]


def soak(count, seed):
    dice, tally = random.Random(seed), collections.Counter()
    fatal = [FATAL[number % len(FATAL)] for number in range(count // 10)]
    survivable = [
        *SURVIVABLE,
        *dice.choices([*SURVIVABLE], SURVIVABLE.values(), k=count - len(fatal) - len(SURVIVABLE)),
    ]
    with Sandbox() as sandbox:
        job = Job(
            sandbox, dice, "--nnodes", f"2:{NODES}", "--max-restarts", 10**6, "--restart-window", 0.000001
        )
        samples = []
        for fault in survivable:
            fault(job)
            job.await_whole()
            samples.append(job.usage())
            tally[fault.__name__] += 1
        sandbox.write("finish", "")
        job.wait(0)
    # The least of each, since a sample may catch descriptors that are just being passed on.
    quarter = len(samples) // 4
    early, late = (
        [min(column) for column in zip(*part)]
        for part in (samples[quarter : 2 * quarter], samples[-quarter:])
    )
    for fault in fatal:
        with Sandbox() as sandbox:
            job = Job(sandbox, dice, "--nnodes", NODES)
            job.wait(fault(job))
            tally[fault.__name__] += 1
    for name, times in tally.most_common():
        print(f"{times:5} {name.replace('_', ' ')}")
    print(f"the head and its keeper: {early[0]} descriptors, then {late[0]}; {early[1]} KiB, then {late[1]}")
    assert late[0] <= early[0], "descriptors grew"
    assert late[1] <= early[1] + 256, "memory grew"
    return sum(tally.values())


if __name__ == "__main__":
    faults, seed = (int(word) for word in (sys.argv[1:] + ["1000", "1"][len(sys.argv) - 1 :]))
    print(f"{soak(faults, seed)} faults: no orphan, hang, overlap or false status")
