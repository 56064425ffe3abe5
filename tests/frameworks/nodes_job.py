"""A DDP job on simulated GPUs, which prints its losses: nodes_job.py STEPS [auto|accelerate]

It ends early if a file named "stop" appears.
"""

import os
import sys

if "auto" in sys.argv:
    import wattshed.auto  # noqa: F401

import torch
import torch.distributed as dist
from torch import nn

from wattshed import sim

FORWARD_S = 0.03


def is_told_to_stop():
    stop = torch.tensor(int(os.path.exists("stop")))
    dist.all_reduce(stop)
    return bool(stop)


def train(steps, accelerator=None):
    torch.manual_seed(0)
    model = nn.Linear(8, 8)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    if accelerator:
        (model, optimizer), backward = accelerator.prepare(model, optimizer), accelerator.backward
    else:
        model, backward = nn.parallel.DistributedDataParallel(model), torch.Tensor.backward

    data, losses = torch.Generator().manual_seed(dist.get_rank()), []
    for _ in range(steps):
        inputs = torch.randn(16, 8, generator=data)
        optimizer.zero_grad()
        sim.charge("forward", FORWARD_S)
        output = model(inputs)
        output.register_hook(lambda _: sim.charge("backward", 2 * FORWARD_S))
        loss = nn.functional.mse_loss(output, inputs.flip(1))
        backward(loss)
        optimizer.step()
        losses.append(loss.item())
        if is_told_to_stop():
            break
    return losses


def main():
    accelerator = None
    if "accelerate" in sys.argv:
        from accelerate import Accelerator

        accelerator = Accelerator(cpu=True)
    else:
        if "SLURM_PROCID" in os.environ:
            os.environ.update(
                RANK=os.environ["SLURM_PROCID"], WORLD_SIZE=os.environ["SLURM_NTASKS"]
            )
        dist.init_process_group("gloo")
    losses = train(int(sys.argv[1]), accelerator)
    if dist.get_rank() == 0:
        print(*losses, sep="\n")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
