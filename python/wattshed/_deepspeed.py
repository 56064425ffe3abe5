"""Hooks for DeepSpeed's engines, installed when deepspeed.runtime.pipe.engine is imported.

In a pipeline, a step is one call of `train_batch`, and its passes are the schedule's forward and
backward instructions. Any other job is a loop, and PyTorch's hooks are told where its update is.
"""

from __future__ import annotations

import functools
import weakref
from collections import Counter
from types import SimpleNamespace
from typing import Any

from . import _setup, _torch
from ._compiler import is_traced, uncompiled
from ._job import Pass
from ._marking import StepMarker, argument, shapes, wrap_all


def _stage_of(engine: Any) -> int:
    """Under DualPipeV a rank also has a second stage, on the way back to the first rank."""
    is_second = getattr(engine.module, "active_phase", 0) == 1
    return int(2 * engine.num_stages - 1 - engine.stage_id if is_second else engine.stage_id)


class Pipeline(StepMarker):
    """The first training step only identifies the workload. Marks begin with the second."""

    def __init__(self) -> None:
        super().__init__()
        self._workload: object = None
        self._passes: Counter[tuple[Pass, int]] = Counter()  # of each kind and stage, in this step

    def begin_step(self, args: Any, _: Any) -> None:
        _setup.name_framework("deepspeed")
        engine = args[0]
        if engine.module.num_stages == 1:
            return
        self.disable_other_markers()
        self._passes.clear()
        if self.job is None and self._workload:
            self.open(self._workload, engine.device)
        self.step()

    def begin_pass(self, kind: Pass, engine: Any, buffer: int) -> None:
        """DeepSpeed names only a buffer, but a stage takes its microbatches in order."""
        # An evaluation is not a step. It runs between two steps, with the GPU's own settings.
        if not engine.module.training:
            return
        if self._workload is None:
            inputs = engine.pipe_buffers["inputs"][buffer]
            self._workload = shapes([list(engine.module.parameters()), inputs])
        stage = _stage_of(engine)
        self.begin(kind, stage, self._passes[kind, stage])
        self._passes[kind, stage] += 1


class Update:
    """Stands for an engine's optimizer in the loop's hooks.

    ZeRO steps the real one for each group or shard in turn, with only that part in it, and then
    gathers the weights from the other ranks. All of that is one optimizer pass.
    """

    def __init__(self, engine: Any) -> None:
        self._engine = weakref.proxy(engine)

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        """ZeRO 3 empties a parameter while it is not in use, and keeps its shape beside it."""
        parameters = [
            SimpleNamespace(
                shape=getattr(each, "ds_shape", each.shape), dtype=each.dtype, device=each.device
            )
            for each in self._engine.module.parameters()
            if each.requires_grad
        ]
        return [{"params": parameters}]


def _as_optimizer(function: Any) -> Any:
    updates: weakref.WeakKeyDictionary[Any, Update] = weakref.WeakKeyDictionary()

    @uncompiled
    @functools.wraps(function)
    def wrapper(engine: Any, *args: Any, **kwargs: Any) -> Any:
        if is_traced():
            return function(engine, *args, **kwargs)
        if engine not in updates:
            updates[engine] = Update(engine)
            _torch._loop.guarded(_setup.name_framework, "deepspeed")
        _torch._before_optimizer(updates[engine], (), {})
        result = function(engine, *args, **kwargs)
        _torch._after_optimizer(updates[engine], (), {})
        return result

    return wrapper


def install(engines: Any) -> None:
    pipeline, engine = Pipeline(), engines.PipelineEngine
    instructions = engine._INSTRUCTION_MAP
    update = _as_optimizer(engines.DeepSpeedEngine._take_model_step)
    buffer = argument(engine._exec_forward_pass, "buffer_id")

    def forward(args: Any, kwargs: Any) -> None:
        pipeline.begin_pass("forward", args[0], buffer(args, kwargs))

    def backward(args: Any, kwargs: Any) -> None:
        pipeline.begin_pass("backward", args[0], buffer(args, kwargs))

    wrap_all(
        pipeline,
        (engine, "train_batch", pipeline.begin_step, None),
        (engine, "_exec_forward_pass", forward, pipeline.end),
        (engine, "_exec_backward_pass", backward, pipeline.end),
    )
    # The engine runs its schedule through this table, which holds the functions as they were.
    instructions[engines.schedule.ForwardPass] = engine._exec_forward_pass
    instructions[engines.schedule.BackwardPass] = engine._exec_backward_pass
    engines.DeepSpeedEngine._take_model_step = update
