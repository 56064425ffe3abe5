"""DeepSpeed's pipeline engines and ZeRO, on two ranks."""

import sys
from itertools import islice

import torch
import torch.distributed as dist
from torch import nn

from cli.harness import ROOT, Case
from frameworks import deepspeed_job, jobs
from frameworks.launching import ENV, FAILURES, WATTSHED
from frameworks.mark_log import log, record_ranks

SHARDS = 12  # more than the loop's hooks allow one optimizer in a step


def train_pipelines():
    list(islice(deepspeed_job.pipeline(evaluates=True), 4))
    list(islice(deepspeed_job.pipeline("DualPipeVModule", count=4), 1))


def train_pytorch_pipeline():
    from torch.distributed import pipelining

    rank = dist.get_rank()
    stage = pipelining.PipelineStage(deepspeed_job.stages(2)[rank], rank, 2, torch.device("cpu"))
    schedule = pipelining.Schedule1F1B(stage, deepspeed_job.MICROBATCHES, nn.functional.mse_loss)
    for x, target in islice(jobs.batches(0), 4):
        schedule.step(*[x][rank:], target=target if rank else None)


class Optimizer(torch.optim.SGD):
    def step(self, closure=None):
        log("update")
        return super().step(closure)


def train_zero(stages, width=jobs.WIDTH):
    """Each parameter has a group of its own, which ZeRO updates in a call of its own."""
    for stage in stages:
        model = nn.Sequential(*(nn.Linear(width, width) for _ in range(SHARDS // 2)))
        model.register_forward_pre_hook(lambda *_: log("model"))
        optimizer = Optimizer([{"params": each} for each in model.parameters()], lr=0.01)
        sizes = {"reduce_bucket_size": 1000, "allgather_bucket_size": 1000}
        engine = deepspeed_job.make_engine(
            model, optimizer, 2, zero_optimization={"stage": stage, **sizes}
        )
        for _ in range(2 * 3):
            engine.backward(engine(torch.ones(8, width)).sum())
            engine.step()


def train_loops():
    train_zero([3, 2, 1, 0])
    list(islice(deepspeed_job.pipeline(ranks=1), 3))


def train_for(steps):
    return list(islice(deepspeed_job.pipeline(), steps))


class DeepSpeed(Case):
    def test_a_pipeline_is_marked_as_pytorchs_is_and_so_is_planned_alike(self):
        dual_pipe = (
            "F0[] F1[] F2[] 3F0[] 3B0[] 3F1[] F3[] 3B1[] 3F2[] B0[] 3B2[] 3F3[] B1[] "
            "3B3[] B2[] B3[]",
            "1F0[] 2F0[] 1F1[] 2F1[] 1F2[] 2B0[] 2F2[] 1B0[] 1F3[] 2B1[] 2F3[] 1B1[] 2B2[] 1B2[] "
            "2B3[] 1B3[]",
        )
        runs = zip(record_ranks(2, train_pipelines), record_ranks(2, train_pytorch_pipeline))
        for rank, (run, pytorch) in enumerate(runs):
            self.assertEqual(len(pytorch.steps), 3)
            self.assertEqual(run.steps, [*pytorch.steps, dual_pipe[rank]])
            self.assertEqual([job[:2] for job in run.jobs], [(rank, 2)])
            self.assertNotRegex(run.stderr, FAILURES)

    def test_zero_and_a_pipeline_of_one_stage_are_loops_with_one_pass_for_the_whole_update(self):
        passes = "F0[model] B0[] F1[model] B1[]"
        sharded = f"{passes} O[{' '.join(['update'] * SHARDS)}]"
        one_stage = "F0[] B0[] F1[] B1[] F2[] B2[] F3[] B3[] O[]"
        for run in record_ranks(2, train_loops):
            self.assertEqual(run.steps[:10], [sharded] * 7 + [f"{passes} O[update]"] * 3)
            self.assertEqual(run.steps[12:], [one_stage])
            # The workload has the parameters' whole shapes, though ZeRO 3 has emptied them.
            ((_, _, workload, _),) = run.jobs
            self.assertEqual(workload.count(f"({jobs.WIDTH}, {jobs.WIDTH})"), SHARDS // 2)
            self.assertNotRegex(run.stderr, FAILURES)

    def test_a_pipeline_follows_a_plan_and_its_losses_are_bit_for_bit_the_same(self):
        job = self.start(
            *(WATTSHED, "simulate", "--gpus", 2, "--"),
            *(WATTSHED, "run", "--slowdown", "5%", "-o", "run", "--"),
            *(sys.executable, "-m", "frameworks.deepspeed_job"),
            env={**ENV, "PYTHONPATH": str(ROOT / "tests")},
        )
        self.await_progress(job, "a plan lowers clocks", lambda: self.count_lowered(0, "plan"))
        (self.folder / "stop").touch()
        _, stderr = job.communicate(timeout=60)
        self.assertEqual(job.returncode, 0, stderr)
        self.assertNotRegex(stderr, FAILURES)
        planned = {(row["stage"], row["instruction"]) for row in self.read_rows("run/plan-1.csv")}
        self.assertEqual(planned, {(s, kind) for s in "01" for kind in ("forward", "backward")})

        losses = self.read_json("losses-1.json")
        self.assertEqual(losses, record_ranks(2, train_for, len(losses), hooked=False)[1].result)
        self.assertLess(losses[-1], 0.75 * losses[0])
