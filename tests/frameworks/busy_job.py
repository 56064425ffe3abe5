"""A pipeline that evaluates after every step, forks a data loader, and works only in its loss."""

import torch
import torch.distributed as dist
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.utils.data import DataLoader

from wattshed import sim


def heavy_loss(output, target):
    sim.charge("forward", 0.1)
    return (output - target).square().mean()


dist.init_process_group("gloo")
rank = dist.get_rank()
stage = PipelineStage(torch.nn.Linear(4, 4), rank, 2, torch.device("cpu"))
schedule = Schedule1F1B(stage, 2, loss_fn=heavy_loss)

for step in range(5):
    (batch,) = DataLoader(torch.ones(4, 4), 4, num_workers=1, multiprocessing_context="fork")
    for run in (schedule.step, schedule.eval)[: 2 if 0 < step < 4 else 1]:
        run(*[batch][rank:], target=batch if rank else None)
dist.destroy_process_group()
