"""Splits a batch into waves and joins their results in order. All ranks use the same waves."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Sequence
from typing import Any

from ._watcher import say

WHOLE = 0  # the wave size that a rank proposes if it cannot split the batch

_JOIN_TIMEOUT_S, _POLL_S = 20, 0.01


def split(count: int, waves: int) -> list[slice]:
    """Slices that are as even as can be, and none of them empty."""
    waves = max(min(waves, count), 1)
    return [slice(wave * count // waves, (wave + 1) * count // waves) for wave in range(waves)]


def join(results: Sequence[Any]) -> Any:
    """Joins the waves' results: lists end to end, and tuples or dictionaries item by item."""
    first = results[0]
    if all(type(result) is type(first) for result in results):
        if first is None:
            return None
        if isinstance(first, list):
            return [item for result in results for item in result]
        if type(first) is tuple:
            return tuple(join(column) for column in zip(*results))
        if type(first) is dict:
            return {key: join([result.get(key) for result in results]) for key in first}
    raise TypeError(f"waves that give {type(first).__name__} cannot be joined")


def _all_ranks_join(c10d: Any) -> bool:
    """Whether every rank will take part. One that is not hooked would leave a collective hanging.

    The first rank to have an answer sets it for all, so a late one cannot make them differ.
    """
    store = c10d._get_default_store()
    key = f"wattshed/waves/{store.add(f'wattshed/meetings/{c10d.get_rank()}', 1)}"
    deadline = time.monotonic() + _JOIN_TIMEOUT_S
    present = store.add(key, 1)
    while present < c10d.get_world_size() and time.monotonic() < deadline:
        time.sleep(_POLL_S)
        present = store.add(key, 0)
    answer = "all" if present == c10d.get_world_size() else "some"
    return bool(store.compare_set(f"{key}/answer", "", answer) == b"all")


class Agreement:
    def __init__(self) -> None:
        self._all_present: bool | None = None

    def reach(self, size: int, sequences: int) -> tuple[int, int]:
        """Returns the wave size and the number of waves, which are the same on every rank.

        This rank proposes waves of `size` for a batch of `sequences`.
        """
        proposals: list[Any] = [(size, sequences)]
        c10d = sys.modules.get("torch.distributed.distributed_c10d")
        if c10d is not None and c10d.is_initialized() and c10d.get_world_size() > 1:
            if self._all_present is None:
                self._all_present = _all_ranks_join(c10d)
                if not self._all_present:
                    say("batches stay whole, since not every rank is under --steer")
            if not self._all_present:
                return sequences, 1
            proposals = [None] * c10d.get_world_size()
            c10d.all_gather_object(proposals, (size, sequences))

        sizes, batches = zip(*proposals)
        if WHOLE in sizes:
            return sequences, 1
        return min(sizes), max(min(math.ceil(max(batches) / min(sizes)), *batches), 1)
