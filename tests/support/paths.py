"""Where the checkout, the binary under test and the tools are."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("HPCLAUNCH_BIN") or ROOT / "build/bin/hpclaunch").resolve()
# tests/run.sh starts pytest with an interpreter that has PyTorch.
PYTHON = sys.executable
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hpclaunch"


def conda_prefix(name):
    """Where the environment that deploy/setup/conda/NAME.txt lists is installed."""
    return CACHE / name
