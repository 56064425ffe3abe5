"""A small transformer trained as a PyTorch pipeline, on the CPU and on simulated GPUs:

    wattshed simulate --gpus 2 -- wattshed run -- torchrun --nproc-per-node 2 examples/train.py

`GpuTime` stands in for the time that real kernels would take. Nothing else knows of Wattshed.
"""

import argparse
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.pipelining import PipelineStage, Schedule1F1B

from wattshed import sim

VOCABULARY, WIDTH, LENGTH, MICROBATCHES = 64, 32, 16, 4


class GpuTime(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, seconds: float) -> torch.Tensor:
        context.seconds = seconds
        sim.charge("forward", seconds)
        return x.view_as(x)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        sim.charge("backward", 2 * context.seconds)
        return gradient, None


class Stage(nn.Module):
    def __init__(self, first: bool, last: bool) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH) if first else nn.Identity()
        self.block = nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, batch_first=True)
        self.head = nn.Linear(WIDTH, VOCABULARY) if last else nn.Identity()
        self.seconds = 0.036 if last else 0.027

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(GpuTime.apply(self.block(self.embed(x)), self.seconds))


def loss_of(logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    return nn.functional.cross_entropy(logits.flatten(0, 1), target.flatten())


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=120)
    steps = parser.parse_args().steps

    dist.init_process_group("gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()
    first, last = rank == 0, rank == ranks - 1
    torch.manual_seed(rank)
    model = Stage(first, last)
    stage = PipelineStage(model, rank, ranks, torch.device("cpu"))
    schedule = Schedule1F1B(stage, max(MICROBATCHES, ranks), loss_fn=loss_of)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    data = torch.Generator().manual_seed(0)

    for step in range(steps):
        tokens = torch.randint(VOCABULARY, (2 * max(MICROBATCHES, ranks), LENGTH), generator=data)
        losses: list[torch.Tensor] = []
        optimizer.zero_grad()
        inputs = [tokens] if first else []
        schedule.step(*inputs, target=(tokens + 1) % VOCABULARY if last else None, losses=losses)
        optimizer.step()
        if last:
            print(f"step {step} loss {torch.stack(losses).mean().item()!r}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
