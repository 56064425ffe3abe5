"""Small jobs on the CPU, one for each framework. Each yields the loss of step after step.

    python -m frameworks.jobs NAME RANKS

trains until a file named "stop" appears, and saves the losses.
The jobs know nothing of Wattshed, but for `add_gpu_time`, which stands in for real kernels.
"""

import json
import os
import sys
from functools import partial
from itertools import count, islice
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

from wattshed import sim

WIDTH = 8
MIN_STEPS = 23  # from here on every job's loss is well below its first


class GpuTime(torch.autograd.Function):
    @staticmethod
    def forward(context, x, seconds):
        context.seconds = seconds
        sim.charge("forward", seconds)
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        sim.charge("backward", 2 * context.seconds)
        return gradient, None


def add_gpu_time(module, seconds):
    module.register_forward_hook(lambda _, inputs, output: GpuTime.apply(output, seconds))
    return module


class Adam(torch.optim.Adam):
    def step(self, closure=None):
        sim.charge("optimizer", 0.02)
        return super().step(closure)


def layers(seconds):
    return nn.Sequential(add_gpu_time(nn.Linear(WIDTH, WIDTH), seconds), nn.Tanh())


def batches(seed):
    generator = torch.Generator().manual_seed(seed)
    while True:
        x = torch.randn(8, WIDTH, generator=generator)
        yield x, x.flip(1).tanh()


def loop(model, microbatches):
    optimizer = Adam(model.parameters(), lr=0.03)
    data = batches(dist.get_rank())
    while True:
        for x, target in islice(data, microbatches):
            loss = nn.functional.mse_loss(model(x), target)
            loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        yield loss.item()


def ddp():
    """The second rank has 30% less work."""
    return loop(nn.parallel.DistributedDataParallel(layers((0.1, 0.07)[dist.get_rank()])), 1)


def fsdp():
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    model, mesh = nn.Sequential(layers(0.025), layers(0.025)), init_device_mesh("cpu", (2,))
    for module in (*model, model):
        fully_shard(module, mesh=mesh)
    return loop(model, 2)


def pipeline(schedule_name):
    """Four stages, of which each of two ranks has every other one. The last is the heaviest."""
    from torch.distributed import pipelining

    rank = dist.get_rank()
    stages = [
        pipelining.PipelineStage(layers(0.02 if i == 3 else 0.015), i, 4, torch.device("cpu"))
        for i in (rank, rank + 2)
    ]
    schedule = getattr(pipelining, schedule_name)(stages, 2, loss_fn=nn.functional.mse_loss)
    optimizer = Adam([each for stage in stages for each in stage.submod.parameters()], lr=0.03)
    for x, target in batches(0):
        losses = []
        schedule.step(*[x][rank:], target=target if rank else None, losses=losses)
        optimizer.step()
        optimizer.zero_grad()
        yield float(sum(loss.item() for loss in losses))


def megatron(**options):
    from frameworks import megatron_job

    return megatron_job.train(**options)


JOBS = {
    "ddp": ddp,
    "fsdp": fsdp,
    "interleaved": partial(pipeline, "ScheduleInterleaved1F1B"),
    "zero-bubble": partial(pipeline, "ScheduleInterleavedZeroBubble"),
    "megatron": partial(megatron, stages=2),
}


def train(name, stops):
    """Gives the job's losses, up to the step for whose number `stops` is true."""
    torch.manual_seed(0)
    if name == "trainer":
        from frameworks import trainer_job

        return trainer_job.train(stops)
    losses, steps = [], JOBS[name]()
    for step in count(1):
        losses.append(next(steps))
        if stops(step):
            return losses


def train_for(name, steps):
    return train(name, lambda step: step == steps)


def is_told_to_stop(step):
    stop = torch.tensor(int(step >= MIN_STEPS and Path("stop").exists()))
    if dist.is_initialized():
        dist.all_reduce(stop)
    return bool(stop)


def run_rank(rank, ranks, name):
    if ranks > 1:
        os.environ["LOCAL_RANK"] = str(rank)
        dist.init_process_group("gloo", f"file://{Path.cwd()}/store", rank=rank, world_size=ranks)
    Path(f"losses-{rank}.json").write_text(json.dumps(train(name, is_told_to_stop)))
    if ranks > 1:
        dist.barrier()


if __name__ == "__main__":
    # Importing this takes seconds, so the ranks are forked after it. Every optimizer needs it.
    import torch._dynamo

    name, ranks = sys.argv[1], int(sys.argv[2])
    torch.multiprocessing.start_processes(run_rank, (ranks, name), ranks, start_method="fork")
