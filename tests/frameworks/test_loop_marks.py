"""The marks that the hooks make in jobs without a pipeline. The first two steps have none."""

import os
import sys
import threading
import time
import unittest
from contextlib import nullcontext, suppress

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.checkpoint import checkpoint

import wattshed
from frameworks.mark_log import log, record, record_ranks
from wattshed._loop import MAX_BACKWARDS

PLAIN = "F0[model] B0[] O[update]"


class Model(nn.Linear):
    def __init__(self, width=4, **options):
        super().__init__(4, width, **options)

    def forward(self, scale=1.0):
        log("model")
        return super().forward(self.weight.new_ones(4)).sum() * scale


class Optimizer(torch.optim.SGD):
    def __init__(self, model, word="update"):
        super().__init__(model.parameters(), lr=0.01)
        self.word = word

    def step(self, closure=None):
        if closure:
            closure()
        log(self.word)
        super().step()
        self.zero_grad()


def accumulate(counts, model=None):
    model = model or Model()
    optimizer = Optimizer(model)
    for count in counts:
        for _ in range(count):
            model(1.0).backward()
        optimizer.step()


def with_clipping_and_saving():
    model = Model()
    optimizer = Optimizer(model)
    for step in range(5):
        model().backward()
        log("clip")
        optimizer.step()
        if step == 2:
            with torch.no_grad():
                model()
            torch.save(optimizer.state_dict(), "checkpoint")
            log("save")


def call_optimizers(script):
    """A dot is a forward and a backward pass, and a letter is the step of one optimizer."""
    torch.optim.SGD(Model().parameters())  # so that a step of its subclass calls the hooks twice
    model = Model()
    optimizers = {letter: Optimizer(model, letter) for letter in set(script) - {".", " "}}
    for letter in script.replace(" ", ""):
        model().backward() if letter == "." else optimizers[letter].step()


def overflow():
    model, scaler = Model(), torch.amp.GradScaler("cpu")
    optimizer = Optimizer(model)
    for step in range(6):
        scaler.scale(model(float("inf") if step == 3 else 1.0)).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()


def with_closure():
    model = Model()
    optimizer = Optimizer(model)
    for _ in range(4):
        model().backward()
        optimizer.step(closure=lambda: model().backward())


def with_inner_gradients():
    model = Model()
    optimizer = Optimizer(model)
    for _ in range(4):
        loss = checkpoint(model, torch.ones((), requires_grad=True), use_reentrant=True)
        (slope,) = torch.autograd.grad(model.weight.square().sum(), model.weight, create_graph=True)
        (loss + slope.sum()).backward()
        optimizer.step()


def with_errors():
    model = Model()
    optimizer = Optimizer(model)
    for step in range(8):
        with suppress(RuntimeError):
            loss = model()
            (loss.detach() if step == 2 else loss).backward(torch.ones(()))
            optimizer.param_groups[0]["lr"] = 1j if step == 3 else 0.01
            optimizer.step()


def without_backward():
    model = Model()
    optimizers = Optimizer(model, "a"), Optimizer(model, "b")
    for _ in range(5):
        (model.weight.grad,) = torch.autograd.grad(model(), model.weight)
        for optimizer in optimizers:
            optimizer.step()


def with_optimizer_in_backward(steps):
    model = Model()
    optimizer = Optimizer(model)
    model.weight.register_post_accumulate_grad_hook(lambda _: optimizer.step())
    for _ in range(steps):
        model().backward()


def on_cpu_then_elsewhere():
    del os.environ["WATTSHED_SIMULATION"]
    accumulate([1] * 3)
    accumulate([1] * 3, Model(device="meta"))


def with_own_job():
    accumulate([1] * 3)
    job = wattshed.Job(0, 1, workload="mine")
    job.step()
    accumulate([1] * 3)


def with_broken_hook():
    wattshed.Job.step = None
    accumulate([1] * 5)
    return "trained"


def with_broken_hook_and_no_stderr():
    with open(os.devnull, "w") as closed:
        sys.stderr = closed
    return with_broken_hook()


class Loops(unittest.TestCase):
    def assert_steps(self, steps, function, *arguments):
        run = record(function, *arguments)
        self.assertEqual((run.steps, run.stderr), (steps, ""))

    def test_clipping_is_in_no_pass_and_evaluation_and_saving_are_in_the_first_forward(self):
        usual = "F0[model] B0[] clip O[update]"
        self.assert_steps(
            [usual, usual.replace("F0[", "F0[model save "), usual], with_clipping_and_saving
        )

    def test_accumulation_is_followed_once_a_count_has_been_seen_twice(self):
        two = "F0[model] B0[] F1[model] B1[] O[update]"
        short = "F0[model] B0[] F1[update] O[]"
        self.assert_steps([two, short, two], accumulate, [2, 2, 2, 1, 2])
        self.assert_steps([short, short, PLAIN, PLAIN], accumulate, [2, 2, 1, 1, 1, 1])

    def test_a_step_that_a_scaler_skips_joins_the_next(self):
        self.assert_steps([PLAIN, "F0[model] B0[] model F1[] B1[] O[update]", PLAIN], overflow)

    def test_several_optimizers_make_one_pass_whichever_is_seen_first(self):
        self.assert_steps(["F0[model] B0[] O[a b c]"] * 2, call_optimizers, ".abc" * 4)
        steps = record(call_optimizers, ".b" + ".ab" * 5).steps
        self.assertEqual(steps[1:], ["F0[model] B0[] O[a b]"] * 3)

    def test_a_gans_step_holds_all_its_critics_updates(self):
        steps = record(call_optimizers, ".d .d .g" * 6).steps
        self.assertEqual(steps[-2:], ["F0[model] B0[] F1[d model] B1[] F2[d model] B2[] O[g]"] * 2)

    def test_steps_go_on_after_an_optimizer_that_runs_only_once(self):
        steps = record(call_optimizers, ".ab" * 3 + ".z" + ".ab" * 16).steps
        self.assertEqual(steps[-3:], ["F0[model] B0[] O[a b]"] * 3)

    def test_an_optimizer_that_is_called_for_each_shard_ends_the_step_once(self):
        steps = record(call_optimizers, ".aaa" * 5).steps
        self.assertEqual(steps[:-1], ["F0[a a model] B0[] O[a]"] * 3)

    def test_a_closures_passes_are_not_the_optimizers(self):
        self.assert_steps(["F0[model] B0[] F1[model] B1[] O[update]"] * 2, with_closure)

    def test_checkpointing_and_gradient_penalties_add_no_passes(self):
        self.assert_steps(["F0[model] B0[model] O[update]"] * 2, with_inner_gradients)

    def test_marks_recover_from_a_backward_pass_and_an_optimizer_that_raise(self):
        self.assertEqual(record(with_errors).steps[-3:], [PLAIN] * 3)

    def test_without_a_backward_pass_only_steps_are_marked(self):
        self.assert_steps(["model a b"] * 3 + [""], without_backward)

    def test_without_an_optimizer_backward_passes_come_to_count_as_steps(self):
        steps = ["update model", "update model", "update"]
        self.assert_steps(steps, with_optimizer_in_backward, MAX_BACKWARDS + 3)

    def test_the_workload_changes_with_the_models_shapes(self):
        small, same, large = (record(accumulate, [1] * 3, Model(width)).jobs for width in (4, 4, 5))
        self.assertEqual(small, same)
        self.assertNotEqual(small, large)
        self.assertEqual([job[:2] for job in small], [(0, 1)])

    def test_what_a_job_fits_on_the_cpu_is_not_marked(self):
        devices = [job[3].type for job in record(on_cpu_then_elsewhere).jobs]
        self.assertEqual(devices, ["meta"])

    def test_the_hooks_mark_nothing_beside_a_scripts_own_job(self):
        run = record(with_own_job)
        self.assertEqual(run.steps, [PLAIN, "model update model update model update"])
        self.assertEqual(len(run.jobs), 2)

    def test_a_hook_that_fails_says_so_once_and_training_goes_on(self):
        run = record(with_broken_hook)
        self.assertEqual(run.result, "trained")
        self.assertRegex(run.stderr, r"\Awattshed: marking steps is disabled .*: TypeError.*\n\Z")
        self.assertEqual(record(with_broken_hook_and_no_stderr).result, "trained")


def slow_all_reduce(_, bucket):
    def finish():
        time.sleep(0.1)
        log("reduced")
        future.set_result(bucket.buffer())

    future = torch.futures.Future()
    threading.Thread(target=finish).start()
    return future


def ddp():
    model = nn.parallel.DistributedDataParallel(Model())
    model.register_comm_hook(None, slow_all_reduce)
    optimizer = Optimizer(model)
    for _ in range(4):
        for context in (model.no_sync, nullcontext):
            with context():
                model(1.0).backward()
        optimizer.step()


def fsdp(version):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard

    if version == 1:
        model = FullyShardedDataParallel(Model(), device_id=torch.device("cpu"))
    else:
        model = fully_shard(Model(), mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
    accumulate([1] * 4, model)


class Ranks(unittest.TestCase):
    def test_ddps_wait_for_its_all_reduce_is_in_no_pass(self):
        for rank, run in enumerate(record_ranks(2, ddp)):
            self.assertEqual(run.steps, ["F0[model] B0[] F1[model] B1[] reduced O[update]"] * 2)
            self.assertEqual([job[:2] for job in run.jobs], [(rank, 2)])

    def test_both_kinds_of_fsdp(self):
        for version in (1, 2):
            for run in record_ranks(2, fsdp, version):
                self.assertEqual(run.steps, [PLAIN] * 2)
