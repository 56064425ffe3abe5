"""What the hooks of every framework share: marking steps and passes, and wrapping functions.

A mark tells Wattshed where a step or a pass begins or ends in the GPU's stream. A process has one
job, so only one framework's hooks may mark it.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, ClassVar, Optional

from ._compiler import is_traced, swap_compiler, uncompiled
from ._job import Job, Pass, warn_disabled

# Takes a call's `args` and `kwargs` if it runs before the call, or its `args` and result if after.
Hook = Optional[Callable[[Any, Any], None]]


def shapes(value: Any) -> Any:
    """The shapes and types of the tensors in nested lists and dictionaries."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [shapes(item) for item in value]
    return (tuple(value.shape), str(value.dtype)) if hasattr(value, "dtype") else None


def _rank_and_world_size() -> tuple[int, int]:
    distributed = sys.modules["torch"].distributed
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


class _HookedJob(Job):
    """A job that the script did not open itself."""


class StepMarker:
    """Marks one framework's steps and passes, once `open` has been called. Passes cannot nest."""

    # Set while a CUDA graph is being captured, when launched work does not run.
    capturing: ClassVar[bool] = False
    _exclusive: ClassVar[StepMarker | None] = None

    def __init__(self) -> None:
        self.job: Job | None = None
        self.ranks = 1
        self.current: Pass | None = None
        self._failed = False

    def disable_other_markers(self) -> None:
        StepMarker._exclusive = self
        if self.job is not Job._newest:
            self.job = None

    @uncompiled
    def guarded(self, hook: Callable[..., None], *arguments: Any) -> None:
        """Runs a hook and catches its errors, unless the script or another framework is marking."""
        exclusive, newest = StepMarker._exclusive, Job._newest
        if self._failed or (exclusive is not None and exclusive is not self):
            return
        if newest is not self.job and newest is not None and not isinstance(newest, _HookedJob):
            return
        if StepMarker.capturing:
            StepMarker._exclusive = None  # a replay will not call the framework's hooks
            return
        compiler = swap_compiler(None)
        try:
            hook(*arguments)
        except Exception as error:
            self._failed = True
            if self.job is not None:
                self.job.close()
            warn_disabled("marking steps", error)
        finally:
            swap_compiler(compiler)

    def open(self, workload: object, device: Any) -> None:
        rank, self.ranks = _rank_and_world_size()
        self.job = _HookedJob(rank, self.ranks, workload=repr(workload), device=device)
        self.current = None

    def step(self) -> None:
        if self.job is not None:
            if self.current is None:
                self.job.step()
            else:
                self.job._next_step()
        self.current = None

    def begin(self, kind: Pass, stage: int, microbatch: int) -> None:
        if self.job is not None:
            if self.current is None:
                self.job.pass_begin(kind, stage, microbatch)
            else:
                self.job._next_pass(kind, stage, microbatch)
            self.current = kind

    def end(self, *_: Any) -> None:
        if self.job is not None and self.current is not None:
            self.job.pass_end()
        self.current = None


def argument(function: Any, name: str) -> Callable[[Any, Any], Any]:
    """Makes a quick way to pick one argument out of a function's `args` and `kwargs`."""
    parameters = inspect.signature(function).parameters
    position, default = list(parameters).index(name), parameters[name].default
    return lambda args, kwargs: (
        args[position] if position < len(args) else kwargs.get(name, default)
    )


def _wrap(function: Any, marker: StepMarker, before: Hook, after: Hook) -> Any:
    @uncompiled
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if is_traced():
            return function(*args, **kwargs)
        if before:
            marker.guarded(before, args, kwargs)
        result = function(*args, **kwargs)
        if after:
            marker.guarded(after, args, result)
        return result

    return wrapper


def wrap_all(marker: StepMarker, *targets: tuple[Any, str, Hook, Hook]) -> None:
    """Wraps each (owner, name, before, after), or none of them if one is missing."""
    wrappers = [
        (owner, name, _wrap(getattr(owner, name), marker, before, after))
        for owner, name, before, after in targets
    ]
    for owner, name, wrapper in wrappers:
        setattr(owner, name, wrapper)
