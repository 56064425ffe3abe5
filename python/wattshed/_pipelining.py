"""Hooks for torch.distributed.pipelining.

They wrap the schedule's and the stage's own methods and never touch the model, so they are outside
anything that torch.compile sees. Those methods are not PyTorch's public API: if one has gone,
nothing is hooked.
"""

from __future__ import annotations

from typing import Any

from . import _setup
from ._job import Pass
from ._marking import StepMarker, argument, shapes, wrap_all


class Pipeline(StepMarker):
    """The first training step only identifies the workload. Marks begin with the second."""

    def __init__(self) -> None:
        super().__init__()
        self._workload: dict[int, str] = {}
        self._device: Any = None

    def begin_step(self, schedule: Any) -> None:
        # An evaluation is not a step. It runs between two steps, with the GPU's own settings.
        if not schedule._has_backward:
            return
        _setup.name_framework("pytorch")
        self.disable_other_markers()
        if self.job is None and self._workload:
            self.open(sorted(self._workload.items()), self._device)
        self.step()

    def begin_pass(self, kind: Pass, stage: Any, microbatch: int) -> None:
        if stage.has_backward:
            self.begin(kind, stage.stage_index, microbatch)

    def end_forward(self, stage: Any, arguments: Any, output: Any) -> None:
        if self.job is None and stage.has_backward and stage.stage_index not in self._workload:
            model = stage.submod
            tensors = shapes([list(model.parameters()), arguments, output])
            self._workload[stage.stage_index] = repr((type(model).__name__, *tensors))
            self._device = stage.device
        # The last stage's pass goes on through the loss, which the schedule computes next.
        if not stage.is_last:
            self.end()


def install(pipelining: Any) -> None:
    pipeline = Pipeline()
    schedules, stage = pipelining.schedules, pipelining.stage._PipelineStageBase
    forward_chunk = argument(stage.forward_one_chunk, "fwd_chunk_id")
    backward_chunk = argument(stage.backward_one_chunk, "bwd_chunk_id")
    is_full = argument(stage.backward_one_chunk, "full_backward")
    weight_chunk = argument(stage.backward_weight_one_chunk, "bwd_chunk_id")

    def step(args: Any, kwargs: Any) -> None:
        pipeline.begin_step(args[0])

    def forward(args: Any, kwargs: Any) -> None:
        pipeline.begin_pass("forward", args[0], forward_chunk(args, kwargs))

    def end_forward(args: Any, output: Any) -> None:
        pipeline.end_forward(args[0], args[2:], output)

    def backward(args: Any, kwargs: Any) -> None:
        kind: Pass = "backward" if is_full(args, kwargs) else "backward_input"
        pipeline.begin_pass(kind, args[0], backward_chunk(args, kwargs))

    def backward_weight(args: Any, kwargs: Any) -> None:
        pipeline.begin_pass("backward_weight", args[0], weight_chunk(args, kwargs))

    wrap_all(
        pipeline,
        (schedules.PipelineScheduleSingle, "step", step, None),
        (schedules.PipelineScheduleMulti, "step", step, None),
        (schedules._PipelineSchedule, "_maybe_compute_loss", None, pipeline.end),
        (stage, "forward_one_chunk", forward, end_forward),
        (stage, "backward_one_chunk", backward, pipeline.end),
        (stage, "backward_weight_one_chunk", backward_weight, pipeline.end),
    )
