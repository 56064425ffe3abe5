"""What the hooks of every framework share: the process's one job, and who may mark it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, ClassVar

from ._compiler import swap_compiler, uncompiled
from ._job import Job, Pass, stand_aside


def shapes(value: Any) -> Any:
    """The shapes and types of the tensors in a nest of lists and dictionaries."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return [shapes(item) for item in value]
    return (tuple(value.shape), str(value.dtype)) if hasattr(value, "dtype") else None


def _place_in_job() -> tuple[int, int]:
    distributed = sys.modules["torch"].distributed
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


class _HookedJob(Job):
    """A job that the script did not open itself."""


class Marker:
    """Marks for one framework. Marks do nothing before `open`, and passes cannot nest."""

    capturing: ClassVar[bool] = False  # a CUDA graph, so that nothing that is launched runs yet
    _chosen: ClassVar[Marker | None] = None

    def __init__(self) -> None:
        self.job: Job | None = None
        self.ranks = 1
        self.current: Pass | None = None
        self._failed = False

    def take_over(self) -> None:
        """Silences every other framework's hooks."""
        Marker._chosen = self
        if self.job is not Job._newest:
            self.job = None

    @uncompiled
    def guarded(self, hook: Callable[..., None], *arguments: Any) -> None:
        """Runs a hook, unless somebody else is marking. Training goes on whatever happens in it."""
        if self._failed or Marker._chosen not in (None, self):
            return
        if Job._newest is not None and not isinstance(Job._newest, _HookedJob):
            return
        if Marker.capturing:
            Marker._chosen = None  # its passes will be replayed without it
            return
        compiler = swap_compiler(None)
        try:
            hook(*arguments)
        except Exception as error:
            self._failed = True
            if self.job is not None:
                self.job.close()
            stand_aside(error)
        finally:
            swap_compiler(compiler)

    def open(self, workload: object, device: Any) -> None:
        rank, self.ranks = _place_in_job()
        self.job = _HookedJob(rank, self.ranks, workload=repr(workload), device=device)
        self.current = None

    def step(self) -> None:
        self.end()
        if self.job is not None:
            self.job.step()

    def begin(self, kind: Pass, stage: int, microbatch: int) -> None:
        if self.job is not None:
            if self.current is not None:
                self.job.pass_end()
            self.job.pass_begin(kind, stage, microbatch)
            self.current = kind

    def end(self, *_: Any) -> None:
        if self.job is not None and self.current is not None:
            self.job.pass_end()
        self.current = None
