"""Where a process's GPU and stream come from: torch.cuda, or else the simulator."""

from __future__ import annotations

import os
import sys
from contextlib import nullcontext
from typing import Any, Protocol


class Provider(Protocol):
    """Provides a GPU and its stream. It is entered for every mark, so it must be quick."""

    uuid: str

    def __enter__(self) -> int:
        """Makes the GPU current, and returns the handle of its current stream."""

    def __exit__(self, *error: object) -> None: ...


def _stream_of(native: Any, index: int) -> int:
    """Avoids torch.cuda.current_stream, which builds an object each time."""
    stream: int = native._cuda_getCurrentRawStream(index)
    return stream


class TorchCuda:
    """Only a real GPU can test this, so it stays as small as it can be."""

    def __init__(self, torch: Any, device: Any) -> None:
        self._native = torch._C
        self._device = torch.cuda.device(device)
        self._index = self._device.idx
        self.uuid = str(torch.cuda.get_device_properties(self._index).uuid)

    def __enter__(self) -> int:
        self._device.__enter__()
        # A thread that has not used CUDA counts as on device 0, and still needs a context there.
        self._native._cuda_setDevice(self._index)
        return _stream_of(self._native, self._index)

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


def current_stream() -> int:
    """Returns this thread's stream or the default one, without starting CUDA or making a context.

    A script that names its GPU in every call is still on device 0, which it may never have used.
    """
    if os.environ.get("WATTSHED_SIMULATION"):
        with find(None) or nullcontext(0) as stream:
            return stream
    torch: Any = sys.modules.get("torch")
    if not hasattr(torch, "cuda") or not torch.cuda.is_initialized():
        return 0
    index = torch.cuda.current_device()
    return _stream_of(torch._C, index) if torch._C._cuda_hasPrimaryContext(index) else 0
