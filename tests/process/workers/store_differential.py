"""Runs seeded operations through PyTorch's client against hpclaunch's store and PyTorch's own."""

import collections
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import torch.distributed as dist

PATIENCE = timedelta(seconds=100)
BRIEF = timedelta(milliseconds=2)
KEYS = ["a", "b", "", "/", "a/b", "é\0x", "k" * 4000]
QUEUES = ["queue", "other queue"]
VALUES = [b"", b"0", b"-7", b" +12 apples", b"word", b"\0\xff\n", b"9223372036854775808", b"x" * 70000]


class Side:
    """Three clients of one server."""

    def __init__(self, port):
        self.port = port
        self.clients = [self.connect() for _ in range(3)]

    def connect(self):
        return dist.TCPStore("127.0.0.1", self.port, timeout=PATIENCE, wait_for_workers=False)

    def call(self, index, name, *arguments):
        client = self.clients[index]
        client.set_timeout(BRIEF if name in ("get", "multi_get") and self.lacks(arguments[0]) else PATIENCE)
        try:
            answer = getattr(client, name)(*arguments)
            # Writes have no reply, and the next call may come from another connection.
            client.num_keys()
        except dist.DistNetworkError:
            self.clients[index] = self.connect()
            return "closed"
        except dist.DistError as error:
            return type(error).__name__
        return sorted(answer) if name == "list_keys" else answer

    def lacks(self, keys):
        return not self.clients[0].check([keys] if isinstance(keys, str) else keys)


def operation(chance, side):
    key, queue, value = chance.choice(KEYS), chance.choice(QUEUES), chance.choice(VALUES)
    keys = chance.choices(KEYS, k=chance.randint(1, 3))
    # A wait that can end gets all the time it needs, so that load cannot change an answer.
    awaited = chance.choice([keys, [queue]])
    return chance.choice(
        [
            ("set", key, value),
            ("get", key),
            ("add", key, chance.choice([1, -3, 2**40])),
            ("append", key, value),
            ("compare_set", key, chance.choice(VALUES), value),
            ("compare_set", key, b"", value),
            ("check", [*keys, queue][: chance.randint(1, 4)]),
            ("wait", awaited, BRIEF if side.lacks(awaited) else PATIENCE),
            ("delete_key", key),
            ("num_keys",),
            ("list_keys",),
            ("multi_get", keys),
            ("multi_set", keys, chance.choices(VALUES, k=len(keys))),
            ("queue_push", queue, value),
            ("queue_pop", queue, False),
            ("queue_len", queue),
            ("barrier", key, -(2**62), PATIENCE),
            ("barrier", "never", 2**40, BRIEF),
        ]
    )


def concurrent_answers(side):
    """Calls that block until another client acts."""
    first, second, third = side.clients
    for client in side.clients:
        client.set_timeout(PATIENCE)
    with ThreadPoolExecutor() as threads:
        getting = threads.submit(first.multi_get, ["late", "later"])
        popping = threads.submit(second.queue_pop, "jobs")
        third.add("late", 4)
        third.append("later", b"tail")
        third.queue_push("jobs", b"job")
        answers = [getting.result(), popping.result()]

        early = [threads.submit(client.barrier, "gate", 3) for client in (first, second)]
        while not third.check(["gate"]) or third.get("gate") != b"2":
            time.sleep(0.005)
        answers.append([arrival.done() for arrival in early])
        third.barrier("gate", 3)
        return [*answers, [arrival.result() for arrival in early], third.clone().get("gate")]


server = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False, use_libuv=True)
theirs, ours = Side(server.port), Side(int(os.environ["MASTER_PORT"]))

outcomes = collections.Counter()
for seed in range(5):
    chance = random.Random(seed)
    for step in range(400):
        call = (chance.randrange(3), *operation(chance, theirs))
        expected, got = theirs.call(*call), ours.call(*call)
        assert got == expected, (
            f"seed {seed}, step {step}, {call!s:.300}: {got!s:.300}, not {expected!s:.300}"
        )
        outcomes[expected if isinstance(expected, str) else call[1]] += 1
assert concurrent_answers(ours) == concurrent_answers(theirs)
print(*sorted(outcomes))
