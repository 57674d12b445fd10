"""An attempt is stopped twice when its last worker fails: by its agent, and then by the coordinator."""

import pytest

WORKER = '[ "$TORCHELASTIC_RESTART_COUNT" = 0 ] || sleep 0.3; exit 3'


@pytest.mark.unsanitized
def test_a_slow_keepers_answer_to_the_second_stop_does_not_end_the_next_attempt(sandbox):
    # The keeper reads its requests with recvmsg. In some of these jobs it reads the two stops apart.
    slowed = ["strace", "-f", "--seccomp-bpf", "--trace=recvmsg", "--inject=recvmsg:delay_exit=100ms"]
    agent = ["hpclaunch", "--max-restarts", 1, "--", "sh", "-c", WORKER]
    jobs = [sandbox.start(slowed, agent) for _ in range(8)]
    assert [job.wait(status=None).status for job in jobs] == [3] * 8
