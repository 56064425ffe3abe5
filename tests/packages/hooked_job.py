"""A PyTorch job that marks nothing, in a Python where Wattshed is not installed."""

import importlib.util

assert importlib.util.find_spec("wattshed") is None

import torch  # noqa: E402

from wattshed import sim  # noqa: E402 (the hooks have loaded the package by now)

weight = torch.ones(1, requires_grad=True)
weight.register_hook(lambda _: sim.charge("backward", 0.2))
optimizer = torch.optim.SGD([weight], lr=0.01)
for _ in range(100):
    sim.charge("forward", 0.1)
    weight.square().sum().backward()
    optimizer.step()
    optimizer.zero_grad()
