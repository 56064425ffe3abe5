"""A loop, or DDP in forked processes, that reports its losses and its simulated GPUs' true power.

Rank 0 prints one line of JSON. Its windows begin just before the first step.
"""

import argparse
import contextlib
import ctypes
import importlib
import json
import os
import random
import threading
import time

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

from wattshed import sim

parser = argparse.ArgumentParser()
parser.add_argument("--ranks", type=int, default=1)
parser.add_argument("--steps", type=int, default=20)
parser.add_argument("--accumulate", type=int, default=1)
parser.add_argument("--backward", type=float, default=0.06, help="seconds, or twice a forward pass")
parser.add_argument("--spread", type=float, default=0, help="of the logarithm of batches' lengths")
parser.add_argument("--ahead", type=int, default=0, help="steps by which the host may run ahead")
parser.add_argument("--evaluate", type=int, default=0, help="batches, halfway through")
parser.add_argument("--wait", type=float, default=0, help="the most seconds for a batch to come")
OPTIONS = parser.parse_args()

# Ranks are forked after the slow imports, which an optimizer would otherwise make in each.
importlib.import_module("torch._dynamo")
RANKS, STORE = OPTIONS.ranks, f"file://{os.getcwd()}/store-{os.getpid()}"
RANK = next((rank for rank in range(1, RANKS) if os.fork() == 0), 0)
os.environ["LOCAL_RANK"] = str(RANK)
READINGS_A_SECOND = 200


class GpuTime(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.seconds = OPTIONS.backward * len(x) / 100
        sim.charge("forward", context.seconds / 2, wait=not OPTIONS.ahead)
        return x.view_as(x)

    @staticmethod
    def backward(context, gradient):
        sim.charge("backward", context.seconds, wait=not OPTIONS.ahead)
        return gradient


def read_totals():
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    time_s, energy_j, total_j = ctypes.c_double(), ctypes.c_double(), 0
    for gpu in range(RANKS):
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), gpu)
        driver.ws_sim_read_totals(context, ctypes.byref(time_s), ctypes.byref(energy_j))
        total_j += energy_j.value
    return time_s.value, total_j


def watch(totals, done):
    while not done.wait(1 / READINGS_A_SECOND):
        totals.append(read_totals())


def load(count):
    chance = random.Random(RANK)
    lengths = [round(100 * chance.lognormvariate(0, OPTIONS.spread)) for _ in range(count)]
    return DataLoader([torch.randn(length, 4) for length in lengths], batch_size=None)


def train(model, optimizer, batches):
    for step in range(OPTIONS.steps):
        for left in reversed(range(OPTIONS.accumulate)):
            time.sleep(random.uniform(0, OPTIONS.wait))
            with model.no_sync() if left and RANKS > 1 else contextlib.nullcontext():
                loss = GpuTime.apply(model(next(batches))).square().mean()
                loss.backward()
        sim.collective(0.002)
        optimizer.step()
        optimizer.zero_grad()
        sim.synchronize(OPTIONS.ahead)
        yield loss.item()
        if step == OPTIONS.steps // 2:
            for batch in load(OPTIONS.evaluate):
                GpuTime.apply(batch)
    sim.synchronize()


torch.manual_seed(RANK)
model = torch.nn.Linear(4, 4)
if RANKS > 1:
    dist.init_process_group("gloo", STORE, rank=RANK, world_size=RANKS)
    model = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
batches = iter(load(OPTIONS.steps * OPTIONS.accumulate))
totals, done = [read_totals()], threading.Event()
watcher = threading.Thread(target=watch, args=(totals, done))
watcher.start()
losses = list(train(model, optimizer, batches))
done.set()
watcher.join()
if RANK == 0:
    print(json.dumps({"losses": losses, "totals": [*totals, read_totals()]}))
if RANKS > 1:
    dist.destroy_process_group()
for _ in range(RANKS - 1 if RANK == 0 else 0):
    os.wait()
