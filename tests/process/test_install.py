"""An installed copy needs neither the checkout nor the build tree."""

import pytest

from support import BINARY, ROOT

TREE = BINARY.parents[1]
# In this mount namespace the folders are empty, as if deleted.
WITHOUT_SOURCES = 'mount -t tmpfs none "$1"; mount -t tmpfs none "$2"; shift 2; exec "$@"'


@pytest.mark.root
@pytest.mark.unsanitized
def test_an_installed_copy_runs_after_it_is_moved_and_the_checkout_is_gone(sandbox):
    sandbox.run("cmake", "--install", TREE, "--prefix", sandbox.dir / "first")
    prefix = (sandbox.dir / "first").rename(sandbox.dir / "moved here")
    alone = ["unshare", "--mount", "sh", "-ec", WITHOUT_SOURCES, "sh", TREE, ROOT]
    sandbox.run(alone, "test", "!", "-e", BINARY)

    # This lists the helper programs that the copy finds.
    assert (
        sandbox.run(alone, prefix / "bin/hpclaunch", "--version").stdout
        == sandbox.run_agent("--version").stdout
    )
    job = sandbox.run(alone, prefix / "bin/hpclaunch", "--nproc-per-node", 2, "--", "sh", "-c", "echo $RANK")
    assert sorted(job.stdout.split()) == ["0", "1"]
