"""Trains with Lightning or Accelerate, loses the last rank in the first attempt, and prints what each saw."""

import os
import signal
import sys

import torch

ATTEMPT = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
# One step of plain SGD from zero, with every sample in it once, moves the weight to minus their mean.
SAMPLES = torch.utils.data.DataLoader(torch.arange(1.0, 5.0).reshape(4, 1))


def new_layer():
    layer = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(layer.weight)
    return layer


def report(rank, local_rank, size, layer, barrier):
    print(f"attempt {ATTEMPT} rank {rank} of {size}, local {local_rank}, weight {layer.weight.item()}")
    barrier()
    if ATTEMPT == 0 and rank == size - 1:
        os.kill(os.getpid(), signal.SIGKILL)
    barrier()


def lightning():
    import pytorch_lightning

    class Model(pytorch_lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = new_layer()

        def training_step(self, batch):
            return self.layer(batch).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=1)

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = pytorch_lightning.Trainer(accelerator="cpu", devices=2, num_nodes=2, max_epochs=1, **quiet)
    model = Model()
    trainer.fit(model, SAMPLES)
    report(trainer.global_rank, trainer.local_rank, trainer.world_size, model.layer, trainer.strategy.barrier)


def accelerate():
    from accelerate import Accelerator

    state = Accelerator(cpu=True)
    layer = new_layer()
    model, optimizer, batches = state.prepare(layer, torch.optim.SGD(layer.parameters(), lr=1), SAMPLES)
    for batch in batches:
        state.backward(model(batch).sum())
        optimizer.step()
    report(
        state.process_index, state.local_process_index, state.num_processes, layer, state.wait_for_everyone
    )


globals()[sys.argv[1]]()
torch.distributed.destroy_process_group()
