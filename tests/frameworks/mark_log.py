"""Runs a function in fresh processes, and logs the marks that the hooks make in them.

A step reads like "F0[model] B0[] clip O[update]": each pass with its microbatch, after its stage if
that is not 0, and whatever the job logged inside or between the passes.
"""

import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from io import StringIO
from typing import NamedTuple

import torch
import torch.distributed as dist

from wattshed import Job, _annotations, sim
from wattshed._watcher import watch

LETTERS = {"forward": "F", "backward": "B", "backward_input": "I", "backward_weight": "W"}

# Importing PyTorch takes seconds, and forking a process that has imported it takes none.
# torch.compile would import the third and the fourth in each process.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    [
        "frameworks",
        "torch._dynamo",
        "torch._dynamo.repro.after_dynamo",
        "torch._inductor.compile_fx",
        "frameworks.sft_job",
    ]
)

_words = []
_jobs = []


class Record(NamedTuple):
    result: object
    steps: list
    jobs: list  # the rank, ranks, workload and device of each that was opened
    stderr: str


def log(word):
    _words.append(word)


def _pass_begin(job, kind, stage, microbatch):
    log("O[" if kind == "optimizer" else f"{stage or ''}{LETTERS[kind]}{microbatch}[")


def _run(function, arguments, hooked, rank, ranks, folder):
    os.chdir(folder)
    os.environ.update(GLOO_SOCKET_IFNAME="lo", HF_HUB_OFFLINE="1", CUDA_VISIBLE_DEVICES="")
    # Work on the CPU is marked as it is under the simulator, but no driver is loaded.
    os.environ["WATTSHED_SIMULATION"] = "recorded"
    sim._gpu = lambda: None
    torch.set_num_threads(1)
    torch.manual_seed(0)
    Job._open = lambda job, *arguments: _jobs.append(arguments[:4])
    Job.step = lambda job: log("|")
    Job.pass_begin = _pass_begin
    Job.pass_end = lambda job: log("]")
    Job._next_step = lambda job: (job.pass_end(), job.step())
    Job._next_pass = lambda job, *arguments: (job.pass_end(), job.pass_begin(*arguments))
    if ranks > 1:
        dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=ranks)
    with redirect_stderr(StringIO()) as stderr:
        if hooked:
            watch()
        result = function(*arguments)
    if ranks > 1:
        dist.barrier()
    # Nothing before the first step's mark is in a step, and a last step may never have begun.
    steps = " ".join(_words).replace("[ ", "[").replace(" ]", "]").split("|")[1:]
    steps = [step.strip() for step in steps if step.strip() != "F0["]
    return Record(result, steps, _jobs, stderr.getvalue())


def record_ranks(ranks, function, *arguments, hooked=True):
    with tempfile.TemporaryDirectory() as folder:
        pools = [ProcessPoolExecutor(1, _PROCESSES) for _ in range(ranks)]
        runs = [
            pool.submit(_run, function, arguments, hooked, rank, ranks, folder)
            for rank, pool in enumerate(pools)
        ]
        try:
            return [run.result(timeout=200) for run in runs]
        except BaseException:
            for pool in pools:  # a rank may be waiting for the one that failed
                for process in pool._processes.values():
                    process.kill()
            raise
        finally:
            for pool in pools:
                pool.shutdown()


class Notes:
    """Stands for the session, in a process that `record` has started without hooks."""

    def __init__(self):
        self.counts, self.labels = [], {}
        _annotations.Session.active = True
        _annotations._call = self._take
        watch()

    def _take(self, function, *arguments, in_stream=False):
        if function == "ws_label":
            self.labels[arguments[0].decode()] = arguments[1].decode()
        elif function == "ws_count":
            self.counts.append(
                (arguments[0].tokens, arguments[0].padded_tokens, arguments[0].samples)
            )

    def take_totals(self):
        counts, self.counts = self.counts, []
        return tuple(map(sum, zip(*counts)))


def record(function, *arguments, hooked=True):
    return record_ranks(1, function, *arguments, hooked=hooked)[0]
