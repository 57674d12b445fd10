"""Uses the parts of PyTorch that meet through the store, on three workers, and checks each result."""

import sys

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()


def new_model(seed=0):
    torch.manual_seed(seed)
    return torch.nn.Linear(6, 6, bias=False)


def train_step(model):
    """Each gradient is the mean of the ranks' inputs."""
    model(torch.full((1, 6), float(rank))).sum().backward()
    torch.optim.SGD(model.parameters(), lr=1).step()
    return new_model().weight.detach() - (size - 1) / 2


def ddp():
    model = torch.nn.parallel.DistributedDataParallel(new_model(seed=rank))
    expected = train_step(model)
    torch.testing.assert_close(model.module.weight.detach(), expected)


def new_group():
    group = dist.new_group([0, 2])
    total = torch.tensor([rank + 1])
    if rank != 1:
        dist.all_reduce(total, group=group)
    assert total.item() == (2 if rank == 1 else 4)


def fsdp_with_checkpoint():
    import torch.distributed.checkpoint as checkpoint
    from torch.distributed.fsdp import fully_shard

    mesh = dist.init_device_mesh("cpu", (size,))
    model = fully_shard(new_model(), mesh=mesh)
    expected = train_step(model)
    assert model.weight.to_local().shape == (6 // size, 6)
    checkpoint.save(model.state_dict(), checkpoint_id="saved")
    restored = fully_shard(new_model(seed=1), mesh=mesh).state_dict()
    checkpoint.load(restored, checkpoint_id="saved")
    torch.testing.assert_close(restored["weight"].full_tensor(), expected)


def delete_key():
    store = dist.distributed_c10d._get_default_store()
    store.set(f"own{rank}", "x")
    assert [store.delete_key(f"own{rank}") for _ in range(2)] == [True, False]


for name in sys.argv[1:]:
    globals()[name]()
    print(f"{name} passed")
dist.barrier()
dist.destroy_process_group()
