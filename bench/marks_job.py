"""The job that marks.py times. It takes a turn for each line of its input, and prints it as JSON.

A round's cost is the difference in the thread's processor time between a tiny step with marks and
the same step without. It includes the stand-in driver's calls. A cold step follows a sleep, which
leaves little in the processor's caches, and a warm one follows straight after that.
"""

import inspect
import itertools
import json
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
import torch.distributed as dist
from torch.distributed import pipelining
from torch.optim import optimizer as optimizers
from torch.utils.data import DataLoader, dataloader

import wattshed
from wattshed import _torch

TURNS, ROUNDS = 125, 8
REST_S = 0.001  # in each round, so that the worker thread keeps up as it would

Step = Callable[[], Any]


@contextmanager
def unhooked() -> Iterator[None]:
    stage, schedules = pipelining.stage._PipelineStageBase, pipelining.schedules
    with ExitStack() as stack:
        for owner, name in (
            (torch.autograd, "_engine_run_backward"),
            (dataloader._BaseDataLoaderIter, "__next__"),
            (stage, "forward_one_chunk"),
            (stage, "backward_one_chunk"),
            (schedules.PipelineScheduleSingle, "step"),
            (schedules._PipelineSchedule, "_maybe_compute_loss"),
        ):
            function = getattr(owner, name)  # the earlier build does not wrap them all
            stack.enter_context(patch.object(owner, name, inspect.unwrap(function)))
        for name in ("_global_optimizer_pre_hooks", "_global_optimizer_post_hooks"):
            stack.enter_context(patch.object(optimizers, name, {}))
        yield


def time_of(step: Step) -> float:
    start = time.thread_time()
    step()
    return time.thread_time() - start


def cold_and_warm(step: Step) -> tuple[float, float]:
    time.sleep(REST_S)
    return time_of(step), time_of(step)


def cost_of(passes: int, marked: Step, plain: Step) -> list[float]:
    with unhooked():
        plain_s = cold_and_warm(plain)
    with unhooked():
        pass  # so that both steps follow the same work
    return [1e6 * (a - b) / passes for a, b in zip(cold_and_warm(marked), plain_s)]


def compare(name: str, passes: int, marked: Step, plain: Step) -> None:
    for _ in range(TURNS):
        input()
        costs = [cost_of(passes, marked, plain) for _ in range(ROUNDS)]
        print(json.dumps([name, costs]), flush=True)


def loop(name: str, microbatches: int) -> None:
    weight = torch.ones((), requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=0)
    ids = [torch.ones(4, length, dtype=torch.int64) for length in range(20, 41)]
    rows: Any = [{"input_ids": each, "attention_mask": each} for each in ids]
    order = itertools.cycle(range(len(rows)))
    batches = iter(DataLoader(rows, None, sampler=order, collate_fn=lambda batch: batch))

    def step() -> None:
        for _ in range(microbatches):
            next(batches)
            (weight * 2).backward()
        optimizer.step()

    compare(name, 2 * microbatches + 1, step, step)


def pipeline(microbatches: int) -> None:
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    stage = pipelining.PipelineStage(torch.nn.Linear(1, 1), 0, 1, torch.device("cpu"))
    schedule = pipelining.Schedule1F1B(stage, microbatches, loss_fn=torch.nn.functional.mse_loss)
    batch = torch.ones(microbatches, 1)

    def step() -> None:
        schedule.step(batch, target=batch)

    compare("pipeline hooks", 2 * microbatches, step, step)
    dist.destroy_process_group()


def api(microbatches: int) -> None:
    job = wattshed.Job(0, 1)

    def step() -> None:
        job.step()
        for microbatch in range(microbatches):
            job.pass_begin("forward", 0, microbatch)
            job.pass_end()
            job.pass_begin("backward", 0, microbatch)
            job.pass_end()

    compare("Python API", 2 * microbatches, step, lambda: None)


if __name__ == "__main__":
    torch.set_num_threads(1)
    loop("loop hooks, one rank", 1)
    _torch._loop.ranks = 2  # with others to wait for, a backward pass takes one more hook
    loop("loop hooks, several ranks", 1)
    loop("  with 8 microbatches", 8)
    pipeline(8)
    api(8)
    input()
    print(json.dumps(None), flush=True)
