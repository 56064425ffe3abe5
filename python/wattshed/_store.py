"""The C API's all-gather, through the store of the job's torch.distributed group.

It runs on a thread of the library's, over a connection of its own. It never waits inside PyTorch:
a thread that returns from there while the interpreter shuts down aborts the process.
"""

from __future__ import annotations

import ctypes
import math
import sys
import time
from collections.abc import Callable
from typing import Any, ClassVar

from . import _library

# A job that turns out to be under one `wattshed run` makes only this many calls.
HANDSHAKE_CALLS = 2

FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.005, 0.2

# How long a closing job waits for the other ranks, within the two seconds that the library allows.
CLOSE_TIMEOUT_S = 1.5


class StoreGather:
    """Each rank overwrites one key with its part, and two counters say when those can be read.

    The others answer rank 0's part with their own. So once rank 0 has finished a call, nobody needs
    the store for it any more, and a store that lives in rank 0's process is free to end.
    """

    # The library may still be in a call when its job has gone.
    _callbacks: ClassVar[list[Any]] = []

    def __init__(self, store: Any, rank: int, ranks: int) -> None:
        self._store, self._rank, self._ranks = store, rank, ranks
        self._prefix = ""
        self._calls = 0
        self._deadline = math.inf
        self.callback = _library.AllGather(self._call)
        self._callbacks.append(self.callback)

    def is_in_use(self) -> bool:
        return self._calls != HANDSHAKE_CALLS

    def start_closing(self) -> None:
        self._deadline = time.monotonic() + CLOSE_TIMEOUT_S

    def _connect(self) -> None:
        # A blocked call would hold up the job's own use of the connection.
        self._store = self._store.clone()
        # A store can outlast a job and its processes, so each job's keys are numbered.
        self._prefix = f"wattshed/{self._store.add(f'wattshed/jobs/{self._rank}', 1)}/"

    def _post(self, part: bytes, counter: str) -> None:
        self._store.set(f"{self._prefix}{self._rank}", part)
        self._store.add(self._prefix + counter, 1)

    def _fetch(self, ranks: range, counter: str) -> list[bytes]:
        pause_s = FIRST_PAUSE_S
        while self._store.add(self._prefix + counter, 0) < len(ranks) * (self._calls + 1):
            if time.monotonic() + pause_s > self._deadline:
                raise TimeoutError
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, LONGEST_PAUSE_S)
        return list(self._store.multi_get([f"{self._prefix}{rank}" for rank in ranks]))

    def _exchange(self, part: bytes) -> list[bytes]:
        if self._calls == 0:
            self._connect()
        if self._rank == 0:
            self._post(part, "asked")
            return [part, *self._fetch(range(1, self._ranks), "answered")]
        parts = self._fetch(range(1), "asked")
        self._post(part, "answered")
        return parts

    def _call(self, context: int | None, part: int, parts: int, size: int) -> int:
        try:
            # Most of a part is padding, which need not travel.
            gathered = self._exchange(ctypes.string_at(part, size).rstrip(b"\0"))
            ctypes.memset(parts, 0, len(gathered) * size)
            places = (ctypes.c_char * size * len(gathered)).from_address(parts)
            for rank, each in enumerate(gathered):
                places[rank].raw = each
        except Exception:
            return 1
        self._calls += 1
        return 0


def _before_group_ends(c10d: Any, action: Callable[[], None]) -> None:
    update = c10d._update_default_pg

    def act_and_update(group: Any) -> None:
        c10d._update_default_pg = update
        action()
        update(group)

    c10d._update_default_pg = act_and_update


def find(rank: int, ranks: int, close: Callable[[], None]) -> StoreGather | None:
    """The gather for a job that has the default group's ranks, if that group has a TCP store.

    A file store is left alone, since every call would add to its file. The store may end with its
    group, so a job that needs it is closed just before.
    """
    c10d = sys.modules.get("torch.distributed.distributed_c10d")
    if c10d is None or not c10d.is_initialized() or not 1 < ranks == c10d.get_world_size():
        return None
    store = base = c10d._get_default_store()
    while isinstance(base, c10d.PrefixStore):
        base = base.underlying_store
    if not isinstance(base, sys.modules["torch.distributed"].TCPStore):
        return None
    gather = StoreGather(store, rank, ranks)
    _before_group_ends(c10d, lambda: close() if gather.is_in_use() else None)
    return gather
