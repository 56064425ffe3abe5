"""Marks a job without a pipeline, knowing only when its backward passes and optimizers run.

A step ends with its last optimizer. Whatever runs from there, or from one backward pass, to the
next backward pass is a forward pass. None is begun after the step's last backward pass, so that
waiting for other ranks' gradients lies in no pass; which is the last is learnt from earlier steps.
"""

from __future__ import annotations

from typing import Any

from . import _provider
from ._cycle import MOST_TURNS, Cycle
from ._marker import Marker, shapes

# These show what the workload is, and marks begin after them.
UNMARKED_STEPS = 2

# So many backward passes without an optimizer mean that it is hidden from the hooks.
PATIENCE = 128


class Loop(Marker):
    def __init__(self) -> None:
        super().__init__()
        self.stepped_unseen = False  # set by compiled code that holds an optimizer
        self._cycle = Cycle()
        self._steps = 0
        self._backwards = 0  # in this step so far
        self._last_backwards = 0  # in the step before
        self._patience = PATIENCE
        self._microbatches = 0  # backward passes in a usual step; none if they are hidden
        self._idle_turns = 0  # of the last optimizer, with no backward pass before them
        self._optimizer_depth = 0
        self._has_closure = False
        self._device: Any = None

    def _marks_passes(self) -> bool:
        return self._microbatches > 0 and self._backwards < self._patience

    def _workload(self) -> list[str]:
        return sorted(
            repr((type(each).__name__, shapes([group["params"] for group in each.param_groups])))
            for each in self._cycle.optimizers
        )

    def _begin_step(self) -> None:
        # A job may fit something small on the CPU first, or in another process.
        if self.job is None and _provider.may_be_gpu(self._device):
            self.open(self._workload(), self._device)
        self.step()

    def _begin_optimizer(self) -> None:
        if self._marks_passes() and self._backwards >= self._microbatches and not self.current:
            self.begin("optimizer", 0, 0)

    def _end_step(self, *, on_time: bool) -> None:
        # A step that is cut short must still end as one that trained, or it would not be counted.
        if self.current == "forward" and self._backwards:
            self.begin("optimizer", 0, 0)
        # One odd step, such as an epoch's last or the one after an overflow, changes nothing.
        if self._steps == 0 or self._backwards == self._last_backwards:
            self._microbatches = self._backwards if on_time else 0
        self._last_backwards, self._backwards = self._backwards, 0
        self._patience = max(PATIENCE, 4 * self._last_backwards)
        self._steps += 1
        if self._steps >= UNMARKED_STEPS:
            self._begin_step()
        if self._marks_passes():
            self.begin("forward", 0, 0)

    def before_backward(self, root: Any) -> None:
        if self.job is None:
            self._device = getattr(root, "device", None)
        self._cycle.note_backward()
        if self.stepped_unseen and self._backwards:
            self._end_step(on_time=False)
        self.stepped_unseen = False
        self._idle_turns = 0
        if not self._has_closure:
            self._optimizer_depth = 0  # an optimizer that raised never said that it was done
        if self._backwards >= self._patience:
            self._begin_step()
        elif self._marks_passes():
            if self.current != "forward":
                self.begin("forward", 0, self._backwards)
            self.begin("backward", 0, self._backwards)

    def after_backward(self) -> None:
        self.end()
        self._backwards += 1
        if self._marks_passes() and self._backwards < self._microbatches:
            self.begin("forward", 0, self._backwards)
        elif self._optimizer_depth:
            self._begin_optimizer()

    def before_optimizer(self, optimizer: Any, has_closure: bool) -> None:
        """An optimizer with a closure runs the other passes itself, and begins after them."""
        self._optimizer_depth += 1
        if self._optimizer_depth > 1:
            return
        self._has_closure = has_closure
        if self._device is None:
            self._device = _device_of(optimizer)
        if not has_closure:
            self._begin_optimizer()

    def after_optimizer(self, optimizer: Any) -> None:
        self._optimizer_depth = max(self._optimizer_depth - 1, 0)
        if self._optimizer_depth or not self._cycle.ends_step(optimizer):
            return
        # A sharded optimizer may update each shard in a turn of its own. The first ends the step.
        self._idle_turns += self._backwards == 0
        if self._backwards or not self._microbatches or self._idle_turns > MOST_TURNS:
            self._end_step(on_time=True)


def _device_of(optimizer: Any) -> Any:
    return next((each.device for group in optimizer.param_groups for each in group["params"]), None)
