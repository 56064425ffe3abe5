"""The hooks must leave torch.compile with the same graphs, breaks and compilations."""

import unittest

import torch
from torch import nn
from torch._dynamo.utils import counters

from frameworks.recorder import record_ranks
from wattshed._loop import PATIENCE

STEP = "F0[] B0[] O[]"


class Training:
    def __init__(self):
        self.model = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01, momentum=0.5)
        self.graphs = []

    def compile(self, function, **options):
        def backend(graph, inputs):
            self.graphs.append([str(node.target) for node in graph.graph.nodes])
            return graph

        return torch.compile(function, backend=backend, **options)

    def step(self, x):
        self.optimizer.zero_grad()
        loss = self.model(x).square().sum()
        loss.backward()
        self.update()
        return loss.detach()

    def update(self):
        self.optimizer.step()


class Descent(torch.optim.Optimizer):
    """PyTorch's own optimizers break the graph on purpose."""

    def step(self):
        with torch.no_grad():
            for parameter in self.param_groups[0]["params"]:
                parameter.sub_(0.01 * parameter.grad)


def model(training):
    training.model = training.compile(training.model, fullgraph=True)


def optimizer(training):
    training.update = training.compile(training.update)


def whole_optimizer(training):
    training.optimizer = Descent(training.model.parameters(), {})
    training.update = training.compile(training.update, fullgraph=True)


def step(training):
    training.step = training.compile(training.step)


def autograd(training):
    torch._dynamo.config.compiled_autograd = True
    step(training)


def train(compile_part, steps):
    training = Training()
    compile_part(training)
    losses = [training.step(torch.ones(4)).item() for _ in range(steps)]
    counts = {kind: dict(counter) for kind, counter in counters.items() if counter}
    return losses, counts, [len(graph) for graph in training.graphs]


class Compile(unittest.TestCase):
    maxDiff = None

    def steps_of(self, compile_part, steps=5, ranks=1):
        plain, hooked = (
            record_ranks(ranks, train, compile_part, steps, hooked=hooked)[0]
            for hooked in (False, True)
        )
        self.assertGreater(plain.result[1]["stats"]["unique_graphs"], 0)
        self.assertEqual(hooked.result, plain.result)
        self.assertEqual(hooked.stderr, "")
        return hooked.steps

    def test_a_model_in_one_graph(self):
        self.assertEqual(self.steps_of(model), [STEP] * 3)

    def test_an_optimizer(self):
        self.assertEqual(self.steps_of(optimizer), [STEP] * 3)

    def test_an_optimizer_in_one_graph_is_hidden_so_only_steps_are_marked(self):
        self.assertEqual(self.steps_of(whole_optimizer, PATIENCE + 3), [""] * 3)

    def test_a_whole_step(self):
        self.assertEqual(self.steps_of(step), [STEP] * 3)

    def test_compiled_autograd(self):
        self.assertEqual(self.steps_of(autograd, ranks=2), [STEP] * 3)
