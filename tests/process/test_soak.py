"""A short run of tests/soak/run.py."""

import pytest

from support import PYTHON, ROOT


@pytest.mark.unsanitized
def test_a_short_soak(sandbox):
    soak = sandbox.run(
        PYTHON, ROOT / "tests/soak/run.py", 60, env={"HPCLAUNCH_BIN": sandbox.binary}, timeout=600
    )
    assert "60 faults: no orphan" in soak.stdout
