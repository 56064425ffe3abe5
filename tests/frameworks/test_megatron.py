"""The marks that the hooks make in megatron-core's own schedules, on two ranks."""

import unittest
from itertools import islice

import torch

from frameworks import jobs
from frameworks.mark_log import record_ranks
from frameworks.test_graph_marks import captured, hook_stand_in


def train(options):
    return list(islice(jobs.megatron(**options), 4))


def train_with_graph():
    """As with a full-iteration graph, only an optimizer runs once the schedule is captured."""
    hook_stand_in()
    steps = jobs.megatron(stages=2)
    next(steps), next(steps)
    with captured():
        next(steps)
    optimizer = torch.optim.SGD([torch.ones(1)])
    for _ in range(4):
        optimizer.step()


class Megatron(unittest.TestCase):
    def assert_steps(self, steps_of_ranks, count, **options):
        for rank, run in enumerate(record_ranks(2, train, options)):
            self.assertEqual(run.steps, [steps_of_ranks[rank]] * count)
            self.assertEqual([job[:2] for job in run.jobs], [(rank, 2)])
            self.assertNotIn("wattshed", run.stderr)

    def test_1f1b_with_an_evaluation_after_each_step(self):
        steps = "F0[] F1[] B0[] B1[]", "1F0[] 1B0[] 1F1[] 1B1[]"
        self.assert_steps(steps, 3, stages=2, evaluates=True)

    def test_interleaved_1f1b(self):
        steps = (
            "F0[] F1[] 2F0[] 2F1[] 2B0[] 2B1[] B0[] B1[]",
            "1F0[] 1F1[] 3F0[] 3B0[] 3F1[] 3B1[] 1B0[] 1B1[]",
        )
        self.assert_steps(steps, 3, stages=2, chunks=2)

    def test_data_parallel_ranks_are_a_loop(self):
        self.assert_steps(["F0[] B0[] F1[] B1[] O[]"] * 2, 2, stages=1)

    def test_once_a_schedule_is_captured_its_optimizer_gives_the_steps(self):
        for run in record_ranks(2, train_with_graph, hooked=False):
            self.assertEqual(run.steps[1:], [""] * 3)
            self.assertEqual(len(run.jobs), 2)
