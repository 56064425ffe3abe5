"""The hooks must leave torch.compile with the same graphs, breaks and compilations."""

import unittest

import torch
from torch import nn
from torch._dynamo.utils import counters, guard_failures
from torch.utils.data import DataLoader

from frameworks.mark_log import record_ranks

STEP = "F0[] B0[] O[]"
# The compiler takes the hook before an optimizer into its graph, and leaves the one after.
STEP_WITHOUT_OPTIMIZER = "F0[] B0[]"


class Training:
    def __init__(self):
        self.model = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01, momentum=0.5)
        self.microbatches = 1
        self.graphs = []
        self.batches = iter(DataLoader([torch.ones(4)] * 16, 1))

    def compile(self, function, **options):
        def backend(graph, inputs):
            self.graphs.append([str(node.target) for node in graph.graph.nodes])
            return graph

        return torch.compile(function, backend=backend, **options)

    def fetch(self):
        return next(self.batches)

    def step(self, x):
        self.optimizer.zero_grad()
        for _ in range(self.microbatches):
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


def ddp_model(training):
    model(training)
    training.model = nn.parallel.DistributedDataParallel(training.model)


def optimizer(training):
    training.update = training.compile(training.update)


def two_optimizers(training):
    other = torch.optim.Adam(training.model.parameters())
    steps = [training.compile(each.step) for each in (training.optimizer, other)]
    training.update = lambda: [step() for step in steps]


def whole_optimizer(training):
    training.microbatches = 3
    training.optimizer = Descent(training.model.parameters(), {})
    training.update = training.compile(training.update, fullgraph=True)


def step(training):
    training.step = training.compile(training.step)


def whole_step(training):
    torch._dynamo.config.trace_autograd_ops = True
    training.optimizer = Descent(training.model.parameters(), {})
    training.optimizer.zero_grad = lambda: None
    training.step = training.compile(training.step, fullgraph=True)


def step_that_fetches(training):
    step = training.step
    training.step = training.compile(lambda x: step(x + training.fetch()))


def step_that_iterates(training):
    step, loader = training.step, DataLoader([torch.ones(4)], 1)
    training.step = training.compile(lambda x: step(x + next(iter(loader))))


def autograd(training):
    torch._dynamo.config.compiled_autograd = True
    step(training)


def train(compile_part):
    training = Training()
    compile_part(training)
    losses = [training.step(training.fetch()).item() for _ in range(5)]
    counts = {kind: dict(counter) for kind, counter in counters.items() if counter}
    # The compiler breaks at a loader in any case, but words that differently within a wrapper.
    breaks = counts.pop("graph_break", {}).items()
    counts["breaks"] = sorted(("loader" if "DataLoader" in why else why, n) for why, n in breaks)
    recompiles = {code.co_name: len(failures) for code, failures in guard_failures.items()}
    return losses, counts, recompiles, [len(graph) for graph in training.graphs]


class Compile(unittest.TestCase):
    maxDiff = None

    def steps_of(self, compile_part, ranks=1):
        plain, hooked = (
            record_ranks(ranks, train, compile_part, hooked=hooked)[0] for hooked in (False, True)
        )
        self.assertGreater(plain.result[1]["stats"]["unique_graphs"], 0)
        self.assertEqual(hooked.result, plain.result)
        self.assertNotIn("wattshed", hooked.stderr)
        return hooked.steps

    def test_a_model_in_one_graph(self):
        self.assertEqual(self.steps_of(model), [STEP] * 3)

    def test_an_optimizer(self):
        self.assertEqual(self.steps_of(optimizer), [STEP_WITHOUT_OPTIMIZER] * 3)

    def test_two_optimizers(self):
        self.assertEqual(self.steps_of(two_optimizers), [STEP_WITHOUT_OPTIMIZER] * 3)

    def test_with_an_optimizer_in_one_graph_only_steps_are_marked(self):
        self.assertEqual(self.steps_of(whole_optimizer), [""] * 3)

    def test_a_model_under_ddp(self):
        self.assertEqual(self.steps_of(ddp_model, ranks=2), [STEP] * 3)

    def test_a_whole_step(self):
        self.assertEqual(self.steps_of(step), [STEP_WITHOUT_OPTIMIZER] * 3)

    def test_a_step_that_reads_a_loader(self):
        for compile_part in step_that_fetches, step_that_iterates:
            self.assertEqual(self.steps_of(compile_part), [STEP_WITHOUT_OPTIMIZER] * 3)

    def test_a_whole_step_in_one_graph_is_not_seen(self):
        self.assertEqual(self.steps_of(whole_step), [])

    def test_compiled_autograd(self):
        self.assertEqual(self.steps_of(autograd, ranks=2), [STEP_WITHOUT_OPTIMIZER] * 3)
