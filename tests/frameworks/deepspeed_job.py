"""Small jobs under DeepSpeed's engines. Each yields the loss of step after step.

    python -m frameworks.deepspeed_job

trains a pipeline of two stages until a file named "stop" appears, and saves the losses.
"""

import os
from contextlib import redirect_stdout

import torch
import torch.distributed as dist
from torch import nn

from frameworks import jobs

MICROBATCHES = 4


def start_deepspeed():
    """It is imported late, so that a test can choose whether it is hooked."""
    import deepspeed

    os.environ["LOCAL_RANK"] = str(dist.get_rank())
    # This would compile a kernel for its collectives.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    deepspeed.logger.setLevel("ERROR")
    deepspeed.init_distributed("gloo")
    return deepspeed


def make_engine(model, optimizer, microbatches, **config):
    config.update(train_micro_batch_size_per_gpu=8, gradient_accumulation_steps=microbatches)
    config.update(zero_allow_untested_optimizer=True, gradient_clipping=1)
    return start_deepspeed().initialize(model=model, optimizer=optimizer, config=config)[0]


def stages(count):
    """The last is the heaviest."""
    return [jobs.layers(0.02 if i == count - 1 else 0.015) for i in range(count)]


def pipeline(kind="PipelineModule", count=2, ranks=2, evaluates=False):
    module = getattr(start_deepspeed().pipe, kind)
    with redirect_stdout(None):
        model = module(stages(count), ranks, loss_fn=nn.MSELoss(), partition_method="uniform")
    engine = make_engine(model, jobs.Adam(model.parameters(), lr=0.03), MICROBATCHES)
    data = jobs.batches(0)
    while True:
        yield engine.train_batch(data).item()
        if evaluates:
            engine.eval_batch(data)


if __name__ == "__main__":
    # Importing this takes seconds, so the ranks are forked after it. Every optimizer needs it.
    import torch._dynamo

    jobs.JOBS["deepspeed"] = pipeline
    torch.multiprocessing.start_processes(jobs.run_rank, (2, "deepspeed"), 2, start_method="fork")
