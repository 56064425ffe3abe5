"""Where a process's GPU and stream come from: torch.cuda, or else the simulator."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol


class Provider(Protocol):
    uuid: str

    def stream(self) -> AbstractContextManager[int]:
        """Makes the GPU current, and gives the handle of its current stream."""


class TorchCuda:
    """Only a real GPU can test this, so it stays as small as it can be."""

    def __init__(self, cuda: Any, device: Any) -> None:
        self._cuda = cuda
        self._device = cuda.current_device() if device is None else device
        self.uuid = str(cuda.get_device_properties(self._device).uuid)

    @contextmanager
    def stream(self) -> Iterator[int]:
        with self._cuda.device(self._device):
            yield self._cuda.current_stream().cuda_stream


def find(device: Any) -> Provider | None:
    """The provider for a torch device, or for the current one. None if that is not a GPU."""
    if os.environ.get("WATTSHED_SIMULATION"):
        from . import sim

        return sim._gpu()

    import torch

    if device is not None and torch.device(device).type != "cuda":
        return None
    return TorchCuda(torch.cuda, device) if torch.cuda.is_available() else None
