"""Hooks for Megatron-LM's schedules, in megatron.core.pipeline_parallel.schedules.

A step is one call of a schedule that trains, and its passes are the calls of `forward_step` and
`backward_step`. A job without pipelining is a loop like any other, and is left to PyTorch's hooks.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

from . import _setup
from ._marking import StepMarker, argument, shapes, wrap_all
from ._torch import as_backward


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


class Megatron(StepMarker):
    """The first training step only identifies the workload. Marks begin with the second."""

    def __init__(self, schedules: Any) -> None:
        super().__init__()
        self._schedules = schedules
        self._workload: object = None
        self._stages: dict[int, int] = {}  # by the id of a model chunk, during a training step
        self._forwards: Counter[int] = Counter()  # of each stage, in this step
        self._forward = (0, 0)  # the stage and microbatch of the latest
        self._outputs: dict[int, tuple[int, int]] = {}  # the same, by the id of its output

    def begin_pipeline(self, _: Any, options: dict[str, Any]) -> None:
        _setup.name_framework("megatron")
        self._stages.clear()
        if options.get("forward_only"):
            return
        communicator = options.get("p2p_communicator")
        if communicator is None:
            group = self._schedules.parallel_state.get_pipeline_model_parallel_group()
        else:  # a pipeline of several modules has no single order of stages, so it gets only steps
            group = getattr(communicator, "pp_group", None)
        for index, chunk in enumerate([] if group is None else _listed(options["model"])):
            self._stages[id(chunk)] = index * group.size() + group.rank()
        self._begin_step(options)

    def begin_loop(self, _: Any, options: dict[str, Any]) -> None:
        """MoE overlap interleaves forward and backward passes, so only its steps are marked."""
        _setup.name_framework("megatron")
        self._stages.clear()
        config = self._schedules.get_model_config(_listed(options["model"])[0])
        overlaps = getattr(config, "overlap_moe_expert_parallel_comm", False)
        if overlaps and not options.get("forward_only"):
            self._begin_step(options)

    def _begin_step(self, options: dict[str, Any]) -> None:
        self.disable_other_markers()
        self._forwards.clear()
        self._outputs.clear()
        if self._workload is None:
            parameters = [list(chunk.parameters()) for chunk in _listed(options["model"])]
            self._workload = shapes(parameters), options["seq_length"], options["micro_batch_size"]
        elif self.job is None:
            self.open(self._workload, None)
        self.step()

    def begin_forward(self, chunk: Any) -> None:
        stage = self._stages.get(id(chunk))
        if stage is not None:
            self._forward = stage, self._forwards[stage]
            self._forwards[stage] += 1
            self.begin("forward", *self._forward)

    def end_forward(self, _: Any, result: Any) -> None:
        if self.current:
            self.end()
            self._outputs[id(_listed(result[0])[0])] = self._forward

    def begin_backward(self, output: Any) -> None:
        """Megatron does not say which pass this is, but hands back its forward pass's output."""
        forward = self._outputs.pop(id(_listed(output)[0]), None)
        if forward is not None:
            self.begin("backward", *forward)


def install(schedules: Any) -> None:
    megatron = Megatron(schedules)
    step = megatron.begin_pipeline
    chunk = argument(schedules.forward_step, "model")
    output = argument(schedules.backward_step, "output_tensor")

    def forward(args: Any, kwargs: Any) -> None:
        megatron.begin_forward(chunk(args, kwargs))

    def backward(args: Any, kwargs: Any) -> None:
        megatron.begin_backward(output(args, kwargs))

    # This calls the engine directly, so it bypasses the wrapper of a loop's backward passes.
    schedules.custom_backward = as_backward(schedules.custom_backward)
    wrap_all(
        megatron,
        (schedules, "forward_backward_no_pipelining", megatron.begin_loop, None),
        (schedules, "forward_backward_pipelining_with_interleaving", step, None),
        (schedules, "forward_backward_pipelining_without_interleaving", step, None),
        (schedules, "forward_step", forward, megatron.end_forward),
        (schedules, "backward_step", backward, megatron.end),
    )
