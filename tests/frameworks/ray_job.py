"""Drivers that start Ray actors as veRL does. Only their simulated work knows of Wattshed.

    python -m frameworks.ray_job train

joins a cluster, trains with DDP until a file named "stop" appears, and saves the losses.

    python -m frameworks.ray_job count

starts a Ray of its own, whose actors only count tokens, so that they need not import PyTorch.
"""

import json
import os
import sys
from pathlib import Path

import ray

RANKS = 2
ADDRESS = "127.0.0.1"


@ray.remote(num_cpus=0, num_gpus=1)
class Worker:
    def train(self):
        import torch
        import torch.distributed as dist

        from frameworks import jobs

        torch.set_num_threads(1)
        dist.init_process_group("gloo")
        return jobs.train("ddp", jobs.is_told_to_stop)

    def count(self):
        import wattshed
        from wattshed import sim

        wattshed.tokens(100)
        sim.charge("forward", 0.1)
        while "tokens" not in Path("run/events.jsonl").read_text():
            sim.charge("forward", 0.1)

    def describe(self):
        return os.environ["CUDA_VISIBLE_DEVICES"], os.environ["PYTHONPATH"].split(os.pathsep)[1:]


def start_workers(*own_variables):
    shared = {"WORLD_SIZE": str(RANKS), "LOCAL_RANK": "0"}
    shared.update(MASTER_ADDR=ADDRESS, MASTER_PORT="29500")
    return [
        Worker.options(runtime_env={"env_vars": {"RANK": str(rank), **shared, **own}}).remote()
        for rank, own in enumerate(own_variables)
    ]


def train():
    """The second actor has a path of its own, which replaces the job's."""
    ray.init(f"{ADDRESS}:6379", _node_ip_address=ADDRESS)
    workers = start_workers({}, {"PYTHONPATH": "/own:${PYTHONPATH}"})
    for rank, losses in enumerate(ray.get([worker.train.remote() for worker in workers])):
        Path(f"losses-{rank}.json").write_text(json.dumps(losses))
    return workers


def count():
    """The job has a path of its own, which replaces the one that the actors would inherit."""
    ray.init(
        "local",
        num_cpus=0,
        num_gpus=RANKS,
        object_store_memory=80 << 20,
        include_dashboard=False,
        runtime_env={"env_vars": {"PYTHONPATH": sys.argv[2]}},
        _node_ip_address=ADDRESS,
    )
    workers = start_workers({})
    ray.get([worker.count.remote() for worker in workers])
    return workers


if __name__ == "__main__":
    workers = {"train": train, "count": count}[sys.argv[1]]()
    described = ray.get([worker.describe.remote() for worker in workers])
    Path("workers.json").write_text(json.dumps(described))
