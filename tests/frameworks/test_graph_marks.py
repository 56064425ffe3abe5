"""CUDA graphs need a GPU, so here a class with the same methods only logs its replays."""

import unittest
from contextlib import contextmanager
from unittest import mock

import torch

from frameworks.mark_log import log, record
from frameworks.test_loop_marks import PLAIN, Model, Optimizer, accumulate
from wattshed import Job
from wattshed._loop import MAX_OPTIMIZER_CALLS
from wattshed._watcher import watch


class Graph:
    def capture_begin(self):
        pass

    def capture_end_pre(self):
        pass

    def capture_end(self):
        self.capture_end_pre()

    def replay(self):
        log("replay")


def hook_stand_in():
    torch.cuda.CUDAGraph = Graph
    watch()


@contextmanager
def captured():
    graph = Graph()
    graph.capture_begin()
    yield graph
    graph.capture_end()


def train(graphed, steps):
    """Warms up for three steps, and then replays each of the parts that are named as one graph."""
    hook_stand_in()
    model = Model()
    parts = {"passes": lambda: model().backward(), "update": Optimizer(model).step}
    for part in [*parts.values()] * 3:
        part()
    with captured() as graph:
        for name in graphed:
            parts[name]()
            parts[name] = graph.replay if name == graphed[0] else lambda: None
    for part in [*parts.values()] * steps:
        part()


def fail_to_capture():
    """As torch.cuda.graph unwinds a capture that it could not set up."""
    hook_stand_in()
    graph = Graph()
    graph.capture_begin()
    graph.capture_end_pre()
    accumulate([1] * 4)


def count_pause_points(filler):
    with (
        mock.patch.dict("os.environ", WATTSHED_FILLER=filler),
        mock.patch.object(Job, "pause_point") as pause_point,
    ):
        train(["passes"], 1)
    return pause_point.call_count


class Graphs(unittest.TestCase):
    def steps_of(self, *graphed):
        run = record(train, graphed, MAX_OPTIMIZER_CALLS + 6, hooked=False)
        self.assertEqual((run.steps[0], run.stderr), (PLAIN, ""))
        return run.steps

    def test_a_graph_of_the_whole_step_gives_steps_without_passes(self):
        self.assertEqual(self.steps_of("passes", "update")[-4:], ["replay"] * 3 + [""])

    def test_a_graph_of_the_passes_gives_steps_without_passes(self):
        self.assertEqual(self.steps_of("passes")[-4:], ["replay update"] * 3 + [""])

    def test_a_graph_of_the_optimizer_is_its_pass_and_its_capture_is_no_step(self):
        usual = "F0[model] B0[] O[replay]"
        first = usual.replace("F0[", "F0[update ")
        self.assertEqual(self.steps_of("update")[1:], [first] + [usual] * (MAX_OPTIMIZER_CALLS + 5))

    def test_marks_go_on_after_a_capture_that_fails(self):
        self.assertEqual(record(fail_to_capture, hooked=False).steps, [PLAIN] * 2)

    def test_only_a_filler_is_told_as_a_capture_begins_and_ends(self):
        for filler, calls in ("1", 2), ("", 0):
            self.assertEqual(record(count_pause_points, filler, hooked=False).result, calls)

    def test_pytorchs_own_classes_take_the_hooks(self):
        run = record(hooked_methods)
        self.assertEqual((run.result, run.stderr), ([True] * 6, ""))


def hooked_methods():
    cuda, other = torch.cuda.CUDAGraph, torch.accelerator.Graph
    methods = [cuda.capture_begin, cuda.capture_end_pre, cuda.replay]
    methods += [other.capture_begin, other.capture_end, other.replay]
    return ["wattshed" in method.__code__.co_filename for method in methods]
