"""Hooks for torch.distributed.pipelining.

They wrap the schedule's and the stage's own methods and never touch the model, so they are outside
anything that torch.compile sees. Those methods are not PyTorch's public API: if one has gone,
nothing is hooked.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from ._job import Job, Pass, stand_aside

Hook = Callable[..., None]


def _shapes(value: Any) -> Any:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [_shapes(item) for item in value]
    return (tuple(value.shape), str(value.dtype)) if hasattr(value, "dtype") else None


class Hooks:
    """The first training step only shows what the workload is. Marks begin with the second."""

    def __init__(self, distributed: Any) -> None:
        self._distributed = distributed
        self._job: Job | None = None
        self._workload: dict[int, str] = {}
        self._device: Any = None
        self._in_pass = False
        self._failed = False

    def step(self) -> None:
        if self._job is None and self._workload:
            self._job = Job(
                self._distributed.get_rank(),
                self._distributed.get_world_size(),
                repr(sorted(self._workload.items())),
                self._device,
            )
        if self._job is not None:
            self._job.step()

    def begin(self, kind: Pass, stage: Any, microbatch: int) -> None:
        self.end()
        if self._job is not None and stage.has_backward:
            self._job.begin_pass(kind, stage.stage_index, microbatch)
            self._in_pass = True

    def end(self, *_: Any) -> None:
        if self._job is not None and self._in_pass:
            self._job.end_pass()
        self._in_pass = False

    def end_forward(self, stage: Any, arguments: Any, output: Any) -> None:
        if self._job is None and stage.has_backward and stage.stage_index not in self._workload:
            model = stage.submod
            parameters = _shapes(list(model.parameters()))
            shapes = (type(model).__name__, parameters, _shapes(arguments), _shapes(output))
            self._workload[stage.stage_index] = repr(shapes)
            self._device = stage.device
        # The last stage's pass goes on through the loss, which the schedule computes next.
        if not stage.is_last:
            self.end()

    def guarded(self, hook: Hook, *arguments: Any) -> None:
        """Training must go on whatever happens in a hook."""
        if self._failed:
            return
        try:
            hook(*arguments)
        except Exception as error:
            self._failed = True
            if self._job is not None:
                self._job.close()
            stand_aside(error)


def _argument(method: Any, name: str) -> Callable[[Any, Any], Any]:
    """Makes a quick way to pick one argument out of a method's `args` and `kwargs`."""
    parameters = inspect.signature(method).parameters
    position, default = list(parameters).index(name), parameters[name].default
    return lambda args, kwargs: (
        args[position] if position < len(args) else kwargs.get(name, default)
    )


def _wrap(method: Any, hooks: Hooks, before: Hook | None, after: Hook | None) -> Any:
    @functools.wraps(method)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if before:
            hooks.guarded(before, args, kwargs)
        result = method(*args, **kwargs)
        if after:
            hooks.guarded(after, args, result)
        return result

    return wrapper


def install(pipelining: Any) -> None:
    """Hooks the module torch.distributed.pipelining, wholly or not at all."""
    hooks = Hooks(sys.modules["torch.distributed"])
    schedules, stage = pipelining.schedules, pipelining.stage._PipelineStageBase
    forward_chunk = _argument(stage.forward_one_chunk, "fwd_chunk_id")
    backward_chunk = _argument(stage.backward_one_chunk, "bwd_chunk_id")
    is_full = _argument(stage.backward_one_chunk, "full_backward")
    weight_chunk = _argument(stage.backward_weight_one_chunk, "bwd_chunk_id")

    def step(args: Any, kwargs: Any) -> None:
        # An evaluation is no step: it runs between two, on the GPU as it was found.
        if args[0]._has_backward:
            hooks.step()

    def forward(args: Any, kwargs: Any) -> None:
        hooks.begin("forward", args[0], forward_chunk(args, kwargs))

    def end_forward(args: Any, output: Any) -> None:
        hooks.end_forward(args[0], args[2:], output)

    def backward(args: Any, kwargs: Any) -> None:
        kind: Pass = "backward" if is_full(args, kwargs) else "backward_input"
        hooks.begin(kind, args[0], backward_chunk(args, kwargs))

    def backward_weight(args: Any, kwargs: Any) -> None:
        hooks.begin("backward_weight", args[0], weight_chunk(args, kwargs))

    wrapped = [
        (owner, name, _wrap(getattr(owner, name), hooks, before, after))
        for owner, name, before, after in (
            (schedules.PipelineScheduleSingle, "step", step, None),
            (schedules.PipelineScheduleMulti, "step", step, None),
            (schedules._PipelineSchedule, "_maybe_compute_loss", None, hooks.end),
            (stage, "forward_one_chunk", forward, end_forward),
            (stage, "backward_one_chunk", backward, hooks.end),
            (stage, "backward_weight_one_chunk", backward_weight, hooks.end),
        )
    ]
    for owner, name, wrapper in wrapped:
        setattr(owner, name, wrapper)
