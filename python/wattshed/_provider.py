"""Where a process's GPU and stream come from: torch.cuda, or else the simulator."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, Protocol


class Provider(Protocol):
    """Entered for every mark, so it must be quick."""

    uuid: str

    def __enter__(self) -> int:
        """Makes the GPU current, and gives the handle of its current stream."""

    def __exit__(self, *error: object) -> None: ...


class TorchCuda:
    """Only a real GPU can test this, so it stays as small as it can be."""

    def __init__(self, torch: Any, device: Any) -> None:
        self._device = torch.cuda.device(device)
        # What compiled kernels call, since torch.cuda.current_stream builds an object each time.
        self._stream_of: Callable[[int], int] = torch._C._cuda_getCurrentRawStream
        self.uuid = str(torch.cuda.get_device_properties(self._device.idx).uuid)

    def __enter__(self) -> int:
        self._device.__enter__()
        return self._stream_of(self._device.idx)

    def __exit__(self, *error: object) -> None:
        self._device.__exit__(*error)


def may_be_gpu(device: Any) -> bool:
    """Under the simulator, work on the CPU stands for work on a GPU."""
    return device is None or device.type != "cpu" or bool(os.environ.get("WATTSHED_SIMULATION"))


def find(device: Any) -> Provider | None:
    """The provider for a torch device, or for the current one. None if that is not a GPU."""
    if os.environ.get("WATTSHED_SIMULATION"):
        from . import sim

        return sim._gpu()

    import torch

    if device is not None and torch.device(device).type != "cuda":
        return None
    return TorchCuda(torch, device) if torch.cuda.is_available() else None
