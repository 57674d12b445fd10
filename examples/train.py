"""A stock PyTorch DDP job that checkpoints, and can crash on purpose.

    srun hpclaunch --nproc-per-node 4 --max-restarts 1 -- python train.py --crash-at 25

Nothing here is particular to hpclaunch. A run that restarts ends with the same weights, bit for bit, as one
that does not, since each batch depends only on its step and rank. With several nodes, the checkpoint must be
on a file system that all of them see.
"""

import argparse
import hashlib
import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

FEATURES, CLASSES, BATCH = 32, 4, 64


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.pt"))
    parser.add_argument("--checkpoint-every", type=int, default=10, metavar="STEPS")
    parser.add_argument(
        "--crash-at", type=int, metavar="STEP", help="the first attempt's last rank is killed"
    )
    parser.add_argument("--save-on-signal", action="store_true", help="on USR1 or TERM, save and exit 75")
    parser.add_argument("--step-time", type=float, default=0, metavar="SECONDS", help="makes steps longer")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: cuda, where there is a GPU")
    return parser.parse_args()


def make_batch(step: int, rank: int) -> tuple[torch.Tensor, torch.Tensor]:
    generator = torch.Generator().manual_seed(step * dist.get_world_size() + rank)
    inputs = torch.randn(BATCH, FEATURES, generator=generator)
    return inputs, inputs[:, :CLASSES].argmax(dim=1)


def save(path: Path, state: dict[str, object]) -> None:
    # A crash in mid-write must leave the last checkpoint whole.
    partial = path.with_name(path.name + ".partial")
    with partial.open("wb") as file:
        torch.save(state, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def any_rank(condition: bool, device: torch.device) -> bool:
    # A signal reaches the ranks at different moments, and all must stop at the same step.
    votes = torch.tensor([int(condition)], device=device)
    dist.all_reduce(votes)
    return bool(votes.item())


def main() -> None:
    arguments = parse_arguments()
    signals: list[int] = []
    if arguments.save_on_signal:
        for number in (signal.SIGUSR1, signal.SIGTERM):
            signal.signal(number, lambda caught, _frame: signals.append(caught))
    device = torch.device("cpu")
    if arguments.device == "cuda" or (arguments.device is None and torch.cuda.is_available()):
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    rank, world_size = dist.get_rank(), dist.get_world_size()
    attempt = int(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0"))

    def report(text: str) -> None:
        if rank == 0:
            print(text, flush=True)

    # One parameter only: DDP reorders several after its first step, which changes how their sums round.
    torch.manual_seed(0)
    model = torch.nn.Linear(FEATURES, CLASSES, bias=False).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    done = 0
    if arguments.checkpoint.exists():
        state = torch.load(arguments.checkpoint, map_location=device)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["step"]
    parallel_model = DistributedDataParallel(model)
    report(f"attempt {attempt}: {world_size} workers start after step {done}")

    for step in range(done + 1, arguments.steps + 1):
        if step == arguments.crash_at and attempt == 0 and rank == world_size - 1:
            os.kill(os.getpid(), signal.SIGKILL)
        inputs, labels = make_batch(step, rank)
        loss = torch.nn.functional.cross_entropy(parallel_model(inputs.to(device)), labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        time.sleep(arguments.step_time)
        leaving = arguments.save_on_signal and any_rank(bool(signals), device)
        if rank == 0 and (leaving or step % arguments.checkpoint_every == 0 or step == arguments.steps):
            state = {"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}
            save(arguments.checkpoint, state)
            report(f"step {step}: loss {loss.item():.4f}, saved")
        if leaving:
            dist.barrier()
            sys.exit(os.EX_TEMPFAIL)

    digest = hashlib.sha256(repr(model.weight.tolist()).encode()).hexdigest()
    report(f"final weights {digest[:16]}")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
