"""Sends the work that the hooks have counted, unless the script counts for itself.

A script shows that it does only after its first step. So that step's count is held back until the
next batch is fetched, or the next step is counted.
"""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Iterable
from typing import Any

from torch import distributed

from . import _annotations
from ._annotations import Session
from ._batches import NO_WORK, Work, total

# The dimensions of a device mesh along which ranks are given the same batch.
_SHARED_DIMENSIONS = ("tp", "cp")


class Counter:
    def __init__(self) -> None:
        self.by_trainer = False  # which then knows best what was trained on
        self.held: Work | None = None
        self._first_step: int | None = None
        self._thread = 0  # that trains
        self._started = self._counting = False

    def add(self, work: Work, step: int) -> None:
        """Call once the work has been launched."""
        if self._started:
            self._send(work)
        elif work != NO_WORK:
            self.held = total((self.held or NO_WORK, work))
            if self._first_step is None:
                self._first_step, self._thread = step, threading.get_ident()
                atexit.register(self.release)
            elif step != self._first_step:
                self.release()

    def release(self) -> None:
        """A thread that prefetches says nothing of how far the script has come."""
        held = self.held
        if held and threading.get_ident() == self._thread:
            self.held, self._started = None, True
            self._send(held)

    def _send(self, work: Work) -> None:
        if self._counting == Session.script_counts_tokens:
            self._counting = not self._counting
            _annotations.label("tokens", "local" if self._counting else "")
        if self._counting:
            _annotations.count_tokens(*work)


counter = Counter()
os.register_at_fork(after_in_child=lambda: Counter.__init__(counter))


def _ranks_sharing(mesh: Any) -> int:
    ranks = 1
    for at, name in enumerate(getattr(mesh, "mesh_dim_names", None) or ()):
        ranks *= mesh.size(at) if name in _SHARED_DIMENSIONS else 1
    return ranks


def share_of_batch(loader: Any, optimizers: Iterable[Any]) -> float:
    """Ranks that split a model or a sequence read the same batch, and each counts its part.

    The sampler may say how many different batches there are. Otherwise a device mesh may.
    """
    if not distributed.is_available() or not distributed.is_initialized():
        return 1
    ranks: int = distributed.get_world_size()
    for sampler in getattr(loader, "sampler", None), getattr(loader, "batch_sampler", None):
        replicas = getattr(getattr(sampler, "sampler", sampler), "num_replicas", 0)
        if isinstance(replicas, int) and 0 < replicas <= ranks:
            return replicas / ranks
    groups = (group for optimizer in optimizers for group in optimizer.param_groups)
    meshes = {getattr(each, "device_mesh", None) for group in groups for each in group["params"]}
    return 1 / max(map(_ranks_sharing, [getattr(loader, "torch_device_mesh", None), *meshes]))
