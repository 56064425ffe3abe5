"""More places to pause a loop, for a session that holds its budget by pausing.

A loop marks no passes in its first steps, in steps whose passes it cannot count, or in an
evaluation. Those get pause points: around each backward pass, and at each batch of an evaluation.
"""

from __future__ import annotations

import functools
import os
import threading
from typing import Any

from torch.utils.data import dataloader

from . import _provider
from ._compiler import is_traced, uncompiled
from ._loop import Loop
from ._sizes import Sizes


def holds_budget() -> bool:
    """Whether the session has put its table of pauses beside its socket."""
    socket = os.environ.get("WATTSHED_SESSION")
    return bool(socket) and os.path.exists(f"{socket}.pauses")


class PausedLoop(Loop):
    """Any data set but the one that fed the latest backward pass is taken to be an evaluation's.

    The first training batch after an evaluation is a pause point too.
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self._thread: tuple[int, int] | None = None  # that trains, and its process
        self._latest_data = self._training_data = 0  # each the identity of a data set
        self._unfed_backwards = 0  # since the latest fetch

    def _offer_pause(self) -> None:
        if self.job is not None:
            self.job.pause_point()

    def before_backward(self, root: Any) -> None:
        super().before_backward(root)
        self._thread = threading.get_ident(), os.getpid()
        self._unfed_backwards += 1
        if self._unfed_backwards > max(self._microbatches, 1):  # it trains without a loader
            self._latest_data = 0
        self._training_data = self._latest_data
        # The workload is not known yet, but it only names a profile, and none is stored.
        if self.job is None and _provider.may_be_gpu(self._device):
            self.open(None, self._device)
        if self.current is None:
            self._offer_pause()

    def after_backward(self) -> None:
        is_marked = self.current is not None or self._microbatches
        super().after_backward()
        if not is_marked:
            self._offer_pause()

    def _after_fetch(self, data: int) -> None:
        is_evaluating = self._training_data != data or self._training_data != self._latest_data
        self._latest_data, self._unfed_backwards = data, 0
        if is_evaluating and self._thread == (threading.get_ident(), os.getpid()):
            self._offer_pause()

    def install(self) -> None:
        base: Any = dataloader._BaseDataLoaderIter
        advance = base.__next__

        @uncompiled
        @functools.wraps(advance)
        def advance_and_pause(iterator: Any) -> Any:
            batch = advance(iterator)
            if not is_traced():
                self.guarded(self._after_fetch, id(getattr(iterator, "_dataset", None)))
            return batch

        base.__next__ = advance_and_pause
