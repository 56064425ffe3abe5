"""Small jobs on the CPU, one for each framework. Each yields the loss of step after step.

    python -m frameworks.jobs NAME RANKS

trains until a file named "stop" appears, and saves the losses.
The jobs know nothing of Wattshed, but for the simulated work that stands in for real kernels.
"""

import json
import os
import queue
import random
import sys
import threading
from functools import partial
from itertools import count
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader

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
    waits = True

    def step(self, closure=None):
        sim.charge("optimizer", 0.02, wait=self.waits)
        return super().step(closure)


def lengths(seed, count):
    """About 16 tokens, give or take a half."""
    chance = random.Random(seed)
    return [min(max(round(16 * chance.lognormvariate(0, 0.5)), 4), 48) for _ in range(count)]


def note_length(length):
    """Tells the test which rank had the lighter microbatch."""
    with open(f"lengths-{dist.get_rank()}", "a") as file:
        print(length, file=file)


def layers(seconds):
    return nn.Sequential(add_gpu_time(nn.Linear(WIDTH, WIDTH), seconds), nn.Tanh())


def batches(seed):
    generator = torch.Generator().manual_seed(seed)
    while True:
        x = torch.randn(8, WIDTH, generator=generator)
        yield x, x.flip(1).tanh()


def loop(model, optimizer, data):
    for x, target in data:
        loss = nn.functional.mse_loss(model(x), target)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        yield loss.item()


def ddp():
    """The second rank has 30% less work."""
    model = nn.parallel.DistributedDataParallel(layers((0.1, 0.07)[dist.get_rank()]))
    return loop(model, Adam(model.parameters(), lr=0.03), batches(dist.get_rank()))


class ShardedTime(torch.autograd.Function):
    """Queues a layer's work between the collectives that gather its weights and share gradients."""

    @staticmethod
    def forward(context, x):
        context.seconds = 0.002 * x.shape[1]
        sim.collective(0.001)
        sim.charge("forward", context.seconds, wait=False)
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        sim.charge("backward", 2 * context.seconds, wait=False)
        sim.collective(0.001)
        return gradient


def prefetched_sequences(seed):
    """Batches of varying length, which a thread fetches some way ahead."""
    generator, ready = torch.Generator().manual_seed(seed), queue.Queue(2)

    def collate(length):
        x = torch.randn(2, length, WIDTH, generator=generator)
        return x, x.flip(2).tanh()

    def fetch(batches):
        for batch in batches:
            ready.put(batch)

    loader = DataLoader(lengths(seed, 10_000), None, collate_fn=collate)
    threading.Thread(target=fetch, args=[iter(loader)], daemon=True).start()
    while True:
        x, target = ready.get()
        note_length(x.shape[1])
        yield x, target


def fsdp():
    """The host runs two steps ahead of the stream."""
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    model = nn.Sequential(*(nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh()) for _ in range(3)))
    mesh = init_device_mesh("cpu", (2,))
    for layer in model:
        layer[0].register_forward_hook(lambda _, inputs, output: ShardedTime.apply(output))
        fully_shard(layer, mesh=mesh)
    fully_shard(model, mesh=mesh)
    optimizer = Adam(model.parameters(), lr=0.03)
    optimizer.waits = False
    for loss in loop(model, optimizer, prefetched_sequences(dist.get_rank())):
        sim.synchronize(ahead=2)
        yield loss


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
    if name == "sft":
        from frameworks import sft_job

        return sft_job.train(stops)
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
    sim.synchronize()
    if ranks > 1:
        dist.barrier()


if __name__ == "__main__":
    # Importing this takes seconds, so the ranks are forked after it. Every optimizer needs it.
    import torch._dynamo

    name, ranks = sys.argv[1], int(sys.argv[2])
    if name == "sft":
        import frameworks.sft_job  # noqa: F401
    torch.multiprocessing.start_processes(run_rank, (ranks, name), ranks, start_method="fork")
