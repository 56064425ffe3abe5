"""A DDP job on simulated GPUs, which prints its losses: nodes_job.py STEPS [auto|accelerate]

Batches vary in length, and the last rank's are the shortest.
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

TOKEN_S = 0.0001  # of a forward pass


def batches(steps):
    """The last rank is alone on its node, and can learn only from the others that it is light."""
    is_last = dist.get_rank() + 1 == dist.get_world_size()
    chance = torch.Generator().manual_seed(dist.get_rank())

    def collate(_):
        length = int(torch.randint(*((50, 70) if is_last else (120, 180)), (), generator=chance))
        return torch.randint(8, (4, length), generator=chance)

    return torch.utils.data.DataLoader(range(steps), collate_fn=collate)


def is_told_to_stop():
    stop = torch.tensor(int(os.path.exists("stop")))
    dist.all_reduce(stop)
    return bool(stop)


def train(steps, accelerator=None):
    torch.manual_seed(0)
    model = nn.Embedding(8, 8)
    optimizer = torch.optim.SGD(model.parameters(), lr=1)
    if accelerator:
        (model, optimizer), backward = accelerator.prepare(model, optimizer), accelerator.backward
    else:
        model, backward = nn.parallel.DistributedDataParallel(model), torch.Tensor.backward

    losses = []
    for tokens in batches(steps):
        forward_s = TOKEN_S * tokens.numel()
        optimizer.zero_grad()
        sim.charge("forward", forward_s)
        output = model(tokens)
        output.register_hook(lambda _, seconds=2 * forward_s: sim.charge("backward", seconds))
        loss = output.square().mean()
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
