"""Hooks for CUDA graphs. A capture runs every hook but no work, and a replay the reverse."""

from __future__ import annotations

import functools
import os
from typing import Any

import torch

from . import _setup
from ._compiler import uncompiled
from ._job import Job
from ._loop import Loop
from ._marking import StepMarker, wrap_all


def _optimizers_in(graph: Any) -> list[Any]:
    return getattr(graph, "_wattshed_optimizers", [])


def _tell_filler() -> None:
    """No mark is made during a capture, so a filler would not see that it must stop."""
    if os.environ.get("WATTSHED_FILLER") and Job._newest is not None:
        Job._newest.pause_point()


class Graphs:
    """Passes the optimizer steps that a graph has captured on to the loop, at each replay."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._captured: list[Any] = []

    def add_optimizer(self, optimizer: Any) -> None:
        if optimizer not in self._captured:
            self._captured.append(optimizer)

    def before_replay(self, args: Any, _: Any) -> None:
        for optimizer in _optimizers_in(args[0])[:1]:
            self._loop.before_optimizer(optimizer, has_closure=False)

    def after_replay(self, args: Any, _: Any) -> None:
        for optimizer in _optimizers_in(args[0]):
            self._loop.after_optimizer(optimizer)

    def _follow(self, graph: Any) -> None:
        # Where it exists, this is what ends a capture, and all that ends one that has failed.
        ending = "capture_end_pre" if hasattr(graph, "capture_end_pre") else "capture_end"
        begin, end = graph.capture_begin, getattr(graph, ending)

        @uncompiled
        @functools.wraps(begin)
        def begin_capture(*args: Any, **kwargs: Any) -> None:
            begin(*args, **kwargs)
            StepMarker.capturing = True
            _tell_filler()

        @uncompiled
        @functools.wraps(end)
        def end_capture(*args: Any, **kwargs: Any) -> None:
            StepMarker.capturing = False
            args[0]._wattshed_optimizers, self._captured = self._captured, []
            end(*args, **kwargs)
            _tell_filler()
            self._loop.guarded(_setup.note_cuda_graph)

        wrap_all(self._loop, (graph, "replay", self.before_replay, self.after_replay))
        graph.capture_begin = begin_capture
        setattr(graph, ending, end_capture)

    def install(self) -> None:
        self._follow(torch.cuda.CUDAGraph)
        if hasattr(getattr(torch, "accelerator", None), "Graph"):
            self._follow(torch.accelerator.Graph)
