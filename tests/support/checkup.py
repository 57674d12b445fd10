"""Runs `hpclaunch doctor` on software that a test has made up, and reads its findings."""

import json
import re

from support.paths import PYTHON
from support.schemas import validate

TORCH = """
import types
__version__ = "{version}"
version = types.SimpleNamespace(cuda={cuda!r})
cuda = types.SimpleNamespace(nccl=types.SimpleNamespace(version=lambda: {nccl}))
"""


def bare_python(sandbox):
    """Makes `python3` one that sees only the packages in site/HOST and site/all."""
    script = f'#!/bin/sh\nPYTHONPATH="$PWD/site/$(hostname):$PWD/site/all" exec {PYTHON} -SB "$@"\n'
    sandbox.write(sandbox.bin / "python3", script)


def fake_torch(sandbox, host="all", version="2.9.0", cuda=None, nccl=(2, 27, 5)):
    sandbox.write(f"site/{host}/torch.py", TORCH.format(version=version, cuda=cuda, nccl=nccl))


def compile_library(sandbox, name, source):
    (sandbox.dir / name).parent.mkdir(parents=True, exist_ok=True)
    sandbox.run("cc", "-shared", "-fPIC", "-o", name, sandbox.write(f"{name}.c", source))
    return sandbox.dir / name


class Findings:
    """All of stdout must be one report, so this also checks that one agent printed."""

    def __init__(self, process):
        self.rows = validate(json.loads(process.stdout), "doctor")["findings"]

    def having(self, status):
        return {row["check"] for row in self.rows if row["status"] == status}

    def one(self, check, status, pattern=""):
        """The only such finding whose detail and fix match."""
        found = [
            row
            for row in self.rows
            if (row["check"], row["status"]) == (check, status)
            and re.search(pattern, f"{row['detail']} {row.get('fix', '')}")
        ]
        assert len(found) == 1, json.dumps(self.rows, indent=1)
        return found[0]


def doctor(sandbox, *flags, before=(), status=0, **options):
    return Findings(sandbox.run(before, "hpclaunch", "doctor", "--json", flags, status=status, **options))
