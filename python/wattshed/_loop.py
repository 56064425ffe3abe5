"""Marks a job without a pipeline, knowing only when its backward passes and optimizers run.

A step ends with its last optimizer. Whatever runs from there, or from one backward pass, to the
next backward pass is a forward pass. None is begun after the step's last backward pass, so that
waiting for other ranks' gradients lies in no pass; which is the last is learnt from earlier steps.
"""

from __future__ import annotations

from typing import Any
from weakref import WeakSet

from . import _provider, _setup
from ._batches import scaled
from ._counts import counter, share_of_batch
from ._marking import StepMarker, shapes
from ._sizes import Sizes

# The first steps identify the workload, and marks begin after them.
UNMARKED_STEPS = 2

# After this many backward passes without an optimizer, the hooks assume that they cannot see it.
MAX_BACKWARDS = 128

# The most times that one optimizer may be called within a training step.
MAX_OPTIMIZER_CALLS = 10


class OptimizerOrder:
    """Tells which of a job's optimizers ends a training step.

    It is the one that appeared last: the second of two that step together, a GAN's generator after
    several updates of its critic, or that of a new model. It is replaced by an optimizer that is
    called straight after it, or by one of the others if it is no longer called.
    """

    def __init__(self) -> None:
        self.optimizers: WeakSet[Any] = WeakSet()
        self._last = self._previous = 0
        self._since_backward: set[int] = set()
        self._calls: dict[int, int] = {}

    def before_backward(self) -> None:
        self._since_backward.clear()

    def ends_step(self, optimizer: Any) -> bool:
        """Call when an optimizer has stepped."""
        key = id(optimizer)
        follows_last = self._last in self._since_backward and key not in self._since_backward
        calls = self._calls[key] = self._calls.get(key, 0) + 1
        if follows_last or optimizer not in self.optimizers:
            self._last = key
            self.optimizers.add(optimizer)
        elif calls > MAX_OPTIMIZER_CALLS:
            self._last = self._previous
            self._calls.clear()
        self._previous = key
        self._since_backward.add(key)
        if key != self._last:
            return False
        self._calls.clear()
        # The one that it follows has ended this step already.
        return not follows_last


class Loop(StepMarker):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.compiled_optimizer_ran = False  # set by compiled code that holds an optimizer
        self._sizes = sizes
        self._setup = _setup.Setup()
        self._is_starting = True  # no step has been marked
        self._order = OptimizerOrder()
        self._steps = 0
        self._backwards = 0  # in this step so far
        self._last_backwards = 0  # in the step before
        self._max_backwards = MAX_BACKWARDS
        self._microbatches = 0  # backward passes in a usual step; none if they are hidden
        self._extra_calls = 0  # of the last optimizer, with no backward pass before them
        self._optimizer_depth = 0
        self._has_closure = False
        self._device: Any = None

    def _workload(self) -> list[str]:
        return sorted(
            repr((type(each).__name__, shapes([group["params"] for group in each.param_groups])))
            for each in self._order.optimizers
        )

    def _begin_step(self) -> None:
        # A job may fit something small on the CPU first, or in another process.
        if self.job is None and _provider.may_be_gpu(self._device):
            self.open(self._workload(), self._device)
        if self._is_starting and self.job is not None:
            self._is_starting = False
            self._setup.report()
        self.step()

    def _count(self, backwards: int) -> None:
        """Counts the batches that the last so many backward passes have trained on."""
        if counter.by_trainer or (self.job is None and not _provider.may_be_gpu(self._device)):
            return
        for source, work in self._sizes.take_trained(backwards):
            if source.share is None:
                source.share = share_of_batch(source.loader(), self._order.optimizers)
            counter.add(work if source.share == 1 else scaled(work, source.share), self._steps)

    def _begin_optimizer(self) -> None:
        if 0 < self._microbatches <= self._backwards < self._max_backwards and not self.current:
            self.begin("optimizer", 0, 0)

    def _end_step(self, *, at_optimizer: bool) -> None:
        # A step that is cut short must still end as one that trained, or it would not be counted.
        if self.current == "forward" and self._backwards:
            self.begin("optimizer", 0, 0)
        # One odd step, such as an epoch's last or the one after an overflow, changes nothing.
        if self._steps == 0 or self._backwards == self._last_backwards:
            self._microbatches = self._backwards if at_optimizer else 0
        self._last_backwards, self._backwards = self._backwards, 0
        self._max_backwards = max(MAX_BACKWARDS, 4 * self._last_backwards)
        self._steps += 1
        self._sizes.end_step()
        self._count(self._last_backwards)
        if self._steps >= UNMARKED_STEPS:
            self._begin_step()
        self._sizes.begin_step(self.job, self._microbatches)
        if self._microbatches:
            self.begin("forward", 0, 0)

    def before_backward(self, root: Any) -> None:
        if self._is_starting:
            self._device = getattr(root, "device", None)
            self._setup.before_backward(root)
        self._order.before_backward()
        if self.compiled_optimizer_ran and self._backwards:
            self._end_step(at_optimizer=False)
        self.compiled_optimizer_ran = False
        self._extra_calls = 0
        if not self._has_closure:
            self._optimizer_depth = 0  # an optimizer that raised never said that it was done
        if self._backwards >= self._max_backwards:
            self._sizes.begin_step(None, 0)
            self._count(0)
            self._begin_step()
            return
        self._sizes.before_backward(root)
        if self._microbatches:
            if self.current != "forward":
                self.begin("forward", 0, self._backwards)
            self.begin("backward", 0, self._backwards)

    def after_backward(self) -> None:
        self._backwards += 1
        if self._backwards < self._microbatches and self._backwards < self._max_backwards:
            self.begin("forward", 0, self._backwards)
            return
        self.end()
        if self._optimizer_depth:
            self._begin_optimizer()

    def before_optimizer(self, optimizer: Any, has_closure: bool) -> None:
        """An optimizer whose closure runs the step's last backward pass begins after that."""
        self._optimizer_depth += 1
        if self._is_starting:
            self._setup.before_optimizer(optimizer)
        if self._optimizer_depth > 1:
            return
        self._has_closure = has_closure
        if self._device is None:
            self._device = _device_of(optimizer)
        self._begin_optimizer()

    def after_optimizer(self, optimizer: Any) -> None:
        self._optimizer_depth = max(self._optimizer_depth - 1, 0)
        if self._optimizer_depth or not self._order.ends_step(optimizer):
            return
        # A sharded optimizer may update each shard in a call of its own. The first ends the step.
        self._extra_calls += self._backwards == 0
        if self._backwards or not self._microbatches or self._extra_calls > MAX_OPTIMIZER_CALLS:
            self._end_step(at_optimizer=True)


def _device_of(optimizer: Any) -> Any:
    return next((each.device for group in optimizer.param_groups for each in group["params"]), None)
